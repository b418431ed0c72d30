"""VGCN: a GCN whose graph is a random variable, learned by variational inference.

    ELBO = E_q log p(Y | X, A) − β KL(q ‖ p)

After Elinas, Bonilla and Tiao (NeurIPS 2020), on a sparse support: a step takes
O((N + P) S F) time for P pairs and S sampled graphs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl.errors import DataError, require_known, require_setting
from dgl_gsl.nn.arguments import check_counts, dropout_rates, layer_widths
from dgl_gsl.nn.networks import NETWORKS
from dgl_gsl.ops.checks import check_features, check_graph
from dgl_gsl.ops.likelihood import (
    class_probabilities,
    consistency_penalty,
    entropy,
    labelled_nodes,
    log_likelihood,
)
from dgl_gsl.ops.pairs import ends_of
from dgl_gsl.ops.propagation import steps_to_spread
from dgl_gsl.structure import EdgeDistribution, EdgePrior
from dgl_gsl.structure.sampling import log_probability, sample_edges

_MOST_PAGERANK_STEPS = 8
_WARM_UP_STEPS = 50
_SPARSE_DEGREE = 10


@dataclass(frozen=True)
class Elbo:
    """One estimate of the bound. Its two terms are sums, in nats: over labels, and over pairs.

    `penalty` is the weighted consistency penalty, a mean over nodes, and no part of the bound.
    """

    log_likelihood: Tensor
    kl: Tensor
    beta: float
    num_labels: int
    penalty: Tensor | float = 0.0

    @property
    def loss(self) -> Tensor:
        """The negative ELBO for each labelled node, so that weight decay has its usual scale."""
        return (self.beta * self.kl - self.log_likelihood) / self.num_labels + self.penalty


class VGCN(nn.Module):
    """A posterior over the edges of one graph, and a GCN that classifies its nodes.

    Args:
        graph: the observed graph, or None. Direction, duplicates and self-loops are ignored.
        feat: node features [N, F]. They size the first layer and suggest candidate edges.
        posterior: "free" (a parameter per pair) or "smooth" (σ(zᵢ·zⱼ + bᵢ + bⱼ + s)).
        network: the likelihood network: "gcn", "pagerank", "separate" or "mlp".
        consistency: weight of the penalty that pulls each sample's predictions toward their
            sharpened mean. By default 0, but for "pagerank" 1, or 10 / the mean degree if less.
        bias: whether layers add one. By default all networks but "gcn" do.
        num_samples: graphs drawn for each loss.
        beta: weight of the KL; 1 is the true bound.
        gradient: "reparameterised" on relaxed samples, or "score" on hard ones.
        refresh_every: training calls of `loss` between refreshes of the candidates; 0 is never.
        multilabel: whether each output is a yes-or-no task of its own.
        prior: an `EdgePrior`, such as the one that `fit_prior` returns.
        candidates: unobserved pairs that each node adds to the support. By default 2, or 0
            if the prior lists pairs of its own.
        kl: "discrete" or "relaxed". The first is nearly flat at logits as low as −20.
        temperature, prior_temperature: τ and τ°. By default τ° = τ.
        rank, start_logit: the width of z, and s at the start (by default the unobserved prior).
    """

    def __init__(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        hidden_feats: int,
        out_feats: int,
        posterior: str = "free",
        *,
        network: str = "gcn",
        consistency: float | None = None,
        bias: bool | None = None,
        num_layers: int = 2,
        dropout: float = 0.5,
        input_dropout: float | None = None,
        num_samples: int = 3,
        beta: float = 1.0,
        gradient: str = "reparameterised",
        refresh_every: int = 50,
        multilabel: bool = False,
        **distribution: Any,
    ) -> None:
        super().__init__()
        if graph is not None:
            check_graph(graph)
        check_features(feat, None if graph is None else graph.num_nodes())
        if graph is None:
            graph = dgl.graph(([], []), num_nodes=len(feat))
        if graph.batch_size > 1:
            raise DataError("VGCN would link the graphs of a batch. Give it one graph.")
        check_counts(num_samples=num_samples)
        require_known("network", network, NETWORKS)
        for name in distribution:
            require_known("argument", name, _ARGUMENTS)
        require_setting((consistency or 0) >= 0, "consistency", consistency, "0 or more")
        require_setting(
            not (consistency and multilabel), "consistency", consistency, "0 for multi-label data"
        )
        require_known("gradient", gradient, ("reparameterised", "score"))
        has_baseline = gradient != "score" or num_samples > 1
        require_setting(has_baseline, "num_samples", num_samples, "2 or more for score gradients")
        require_setting(beta >= 0, "beta", beta, "0 or more")
        require_setting(refresh_every >= 0, "refresh_every", refresh_every, "0 or more")

        self.in_feats, self.out_feats, self.multilabel = feat.shape[1], out_feats, multilabel
        self.num_samples, self.beta, self.gradient = num_samples, beta, gradient
        self.refresh_every, self._steps_since_refresh = refresh_every, 0
        widths = layer_widths(self.in_feats, hidden_feats, out_feats, num_layers)
        bias = network != "gcn" if bias is None else bias
        edges = EdgeDistribution(graph, feat, posterior, **distribution)
        expected_pairs = float(edges.support.fixed_logits.sigmoid().sum())
        if consistency is None:
            # On a dense graph, agreement spreads so well that one class can swallow another.
            sparseness = _SPARSE_DEGREE * len(feat) / max(2 * expected_pairs, 1)
            consistency = min(sparseness, 1.0) if network == "pagerank" and not multilabel else 0.0
        self.consistency, self._steps = consistency, 0
        steps = steps_to_spread(len(feat), expected_pairs, _MOST_PAGERANK_STEPS)
        self.network = NETWORKS[network](
            widths, steps, bias, *dropout_rates(dropout, input_dropout)
        )
        self.edges = edges

    def reset_parameters(self) -> None:
        self.network.reset_parameters()
        self.edges.reset_parameters()
        self._steps = self._steps_since_refresh = 0

    def forward(self, feat: Tensor) -> Tensor:
        """The logits [N, S, C] on S freshly sampled graphs."""
        self._check(feat)
        weights = self._sample_weights(self.edges.logits(), self.num_samples)
        return self._classify(feat, weights, self.training)

    def loss(
        self,
        feat: Tensor,
        labels: Tensor,
        train_mask: Tensor,
        optimizer: torch.optim.Optimizer | None = None,
    ) -> Tensor:
        """The negative ELBO for each training label. In training it also refreshes the support.

        Given the `optimizer`, a refresh clears the momentum that replaced pairs leave behind.
        """
        if self.training and torch.is_grad_enabled():
            if 0 < self.refresh_every <= self._steps_since_refresh:
                self.refresh(optimizer)
            self._steps_since_refresh += 1
            self._steps += 1
        return self.elbo(feat, labels, train_mask).loss

    def elbo(self, feat: Tensor, labels: Tensor, train_mask: Tensor) -> Elbo:
        """The bound's terms. `train_mask` is a mask or node ids; unlabelled nodes are left out."""
        self._check(feat)
        nodes, known = labelled_nodes(
            labels, train_mask, len(feat), self.out_feats, self.multilabel
        )
        logits = self.edges.logits()
        weights = self._sample_weights(logits, self.num_samples)
        scores = self._classify(feat, weights, self.training)
        fits = log_likelihood(scores, nodes.to(scores.device), known.to(scores.device))
        if self.gradient == "score":
            fits = fits + _score_function_term(fits, log_probability(logits, weights))
        # Early predictions are not worth agreeing with, and labelled nodes need no such help.
        strength = (
            self.consistency * min(self._steps / _WARM_UP_STEPS, 1) * (1 - len(nodes) / len(feat))
        )
        penalty = strength * consistency_penalty(scores) if strength > 0 else 0.0
        kl = self.edges.kl(logits, self.num_samples)
        return Elbo(fits.mean(), kl, self.beta, len(nodes), penalty)

    @torch.no_grad()
    def predict(
        self, feat: Tensor, num_samples: int = 16, generator: torch.Generator | None = None
    ) -> Tensor:
        """Class probabilities [N, C], averaged over sampled graphs, always without dropout."""
        return (
            sum(self._draw_probabilities(feat, num_samples, generator), feat.new_zeros(()))
            / num_samples
        )

    @torch.no_grad()
    def predict_on_mean_graph(self, feat: Tensor) -> Tensor:
        """A quick stand-in for `predict` with no noise: one pass, weighted by the probabilities."""
        self._check(feat)
        scores = self._classify(feat, self.edges.logits().sigmoid()[:, None], False)
        return class_probabilities(scores[:, 0], self.multilabel)

    @torch.no_grad()
    def uncertainty(
        self, feat: Tensor, num_samples: int = 16, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each node's predictive entropy in nats, and the part of it that is due to the graph.

        That part is the mutual information between the node's label and the sampled graph.
        """
        mean = within_graphs = feat.new_zeros(())
        for probabilities in self._draw_probabilities(feat, num_samples, generator):
            mean = mean + probabilities / num_samples
            within_graphs = within_graphs + entropy(probabilities, self.multilabel) / num_samples
        total = entropy(mean, self.multilabel)
        return total, (total - within_graphs).clamp(min=0)

    def refresh(self, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Choose the candidates again. Pairs that stay keep their parameter and its state."""
        self.edges.refresh(optimizer)
        self._steps_since_refresh = 0

    def posterior_graph(self) -> dgl.DGLGraph:
        """The support in both directions, with `edata["probability"]` and `edata["observed"]`."""
        return self.edges.posterior_graph()

    def sample(
        self, relaxed: bool = False, generator: torch.Generator | None = None
    ) -> dgl.DGLGraph:
        """The edges that came up in one draw, with `edata["weight"]`: 1, unless `relaxed`."""
        return self.edges.sample(relaxed, generator)

    def _check(self, feat: Tensor) -> None:
        check_features(feat, self.edges.support.num_nodes, self.in_feats)

    def _draw_probabilities(
        self, feat: Tensor, num_samples: int, generator: torch.Generator | None
    ) -> Iterator[Tensor]:
        self._check(feat)
        check_counts(num_samples=num_samples)
        logits = self.edges.logits()
        # As many graphs at a time as in training, so that predicting needs no more memory.
        for done in range(0, num_samples, self.num_samples):
            count = min(self.num_samples, num_samples - done)
            scores = self._classify(feat, self._sample_weights(logits, count, generator), False)
            yield from class_probabilities(scores, self.multilabel).unbind(dim=1)

    def _sample_weights(
        self, logits: Tensor, count: int, generator: torch.Generator | None = None
    ) -> Tensor:
        temperature = None if self.gradient == "score" else self.edges.temperature
        return sample_edges(logits, count, temperature, generator)

    def _classify(self, feat: Tensor, pair_weights: Tensor, with_dropout: bool) -> Tensor:
        return self.network(self.edges.support.pairs, pair_weights, feat, with_dropout)


def stored_prior(state_dict: Mapping[str, Tensor]) -> EdgePrior:
    """The prior of a saved VGCN. A model that is built with it can load that `state_dict`."""
    probabilities = state_dict["edges.support.fixed_logits"].cpu().double().sigmoid()
    keys = state_dict["edges.support.slot_keys"][: len(probabilities) - 1].cpu().numpy()
    pairs = torch.from_numpy(ends_of(keys))
    return EdgePrior(
        unobserved=float(probabilities[-1]), pairs=pairs, probabilities=probabilities[:-1]
    )


_ARGUMENTS = sorted(
    {*signature(VGCN).parameters, *signature(EdgeDistribution).parameters} - {"distribution"}
)


def _score_function_term(fits: Tensor, log_q: Tensor) -> Tensor:
    """Zero, with the gradient (f − b) ∇ log q. Each b is the mean f of the other samples."""
    baselines = (fits.sum() - fits) / (len(fits) - 1)
    return (fits - baselines).detach() * (log_q - log_q.detach())
