"""VGCN: a GCN whose graph is a random variable, learned by variational inference.

    ELBO = E_q log p(Y | X, A) − β KL(q ‖ p)

After Elinas, Bonilla and Tiao (NeurIPS 2020), on a sparse support: a step takes
O((N + P) S F) time for P pairs and S sampled graphs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from inspect import signature
from typing import Any

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.checks import (
    check_features,
    check_model_input,
    check_single_graph,
    check_streaming,
)
from dgl_gsl._runtime.memo import once_per_array
from dgl_gsl.errors import DataError, require_known, require_setting
from dgl_gsl.nn.arguments import check_counts, dropout_rates, layer_widths
from dgl_gsl.nn.consistency import consistency_penalty, consistency_strength
from dgl_gsl.nn.networks import NETWORKS
from dgl_gsl.nn.node_batch import GraphPart, NodeBatch, nodes_of
from dgl_gsl.ops.pairs import ends_of
from dgl_gsl.ops.propagation import PairGraph, Pairs, steps_to_spread
from dgl_gsl.ops.streaming import StreamedPairs
from dgl_gsl.ops.strengths import Strengths, WeightedPairs
from dgl_gsl.ops.subgraphs import pairs_among
from dgl_gsl.structure import EdgeDistribution, EdgePrior
from dgl_gsl.structure.sampling import log_probability, sample_edges
from dgl_gsl.tasks import Classification, MultiLabel

_MOST_PAGERANK_STEPS = 8
_PAIRS_FOR_THE_KL = 1 << 15

_strengths_at = once_per_array(lambda keys, strengths: strengths.at(keys))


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
        posterior: "free" (a parameter per pair), "shared" (two for all pairs, which suits batches)
            or "smooth" (σ(zᵢ·zⱼ + bᵢ + bⱼ + s)).
        network: the likelihood network: "gcn", "pagerank", "separate" or "mlp".
        consistency: weight of the penalty that pulls each sample's predictions toward their
            sharpened mean. By default 1 for "pagerank", and 0 for the others.
        bias: whether layers add one. By default all networks but "gcn" do.
        num_samples: graphs drawn for each loss.
        beta: weight of the KL; 1 is the true bound.
        gradient: "reparameterised" on relaxed samples, or "score" on hard ones.
        refresh_every: training calls of `loss` between refreshes of the candidates; 0 is never.
        multilabel: whether each output is a yes-or-no task of its own.
        edge_weight: [E], for the edges of `graph`. A pair that comes up has its edges' mean weight,
            and a candidate the weight 1.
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
        edge_weight: Tensor | None = None,
        **distribution: Any,
    ) -> None:
        super().__init__()
        if graph is not None:
            check_single_graph(graph)
        check_features(feat, None if graph is None else graph.num_nodes())
        if graph is None:
            graph = dgl.graph(([], []), num_nodes=len(feat))
        check_counts(num_samples=num_samples)
        require_known("network", network, NETWORKS)
        for name in distribution:
            require_known("argument", name, _ARGUMENTS)
        if consistency is None:
            consistency = float(network == "pagerank" and not multilabel)
        require_setting(consistency >= 0, "consistency", consistency, "0 or more")
        require_setting(
            not (consistency and multilabel), "consistency", consistency, "0 for multi-label data"
        )
        require_known("gradient", gradient, ("reparameterised", "score"))
        has_baseline = gradient != "score" or num_samples > 1
        require_setting(has_baseline, "num_samples", num_samples, "2 or more for score gradients")
        require_setting(beta >= 0, "beta", beta, "0 or more")
        require_setting(refresh_every >= 0, "refresh_every", refresh_every, "0 or more")

        self.in_feats, self.out_feats, self.multilabel = feat.shape[1], out_feats, multilabel
        self.task = MultiLabel() if multilabel else Classification()
        self.num_samples, self.beta, self.gradient = num_samples, beta, gradient
        self.refresh_every = refresh_every
        self._steps: Tensor
        self._steps_since_refresh: Tensor
        for counter in ("_steps", "_steps_since_refresh"):  # a checkpoint keeps buffers
            self.register_buffer(counter, torch.tensor(0), persistent=False)
        widths = layer_widths(self.in_feats, hidden_feats, out_feats, num_layers)
        bias = network != "gcn" if bias is None else bias
        edges = EdgeDistribution(graph, feat, posterior, **distribution)
        expected_pairs = float(edges.support.fixed_logits.sigmoid().sum())
        self.consistency, self._strengths = consistency, None
        if edge_weight is not None:
            check_model_input(graph, feat, edge_weight, self.in_feats)
            source, target, weight = (
                x.detach().cpu() for x in (*graph.edges(), edge_weight.flatten())
            )
            self._strengths = Strengths.of_edges(source, target, weight, mean=True)
        steps = steps_to_spread(len(feat), expected_pairs, _MOST_PAGERANK_STEPS)
        self.network = NETWORKS[network](
            widths, steps, bias, *dropout_rates(dropout, input_dropout)
        )
        self.edges = edges

    @property
    def fixed_state(self) -> list[str]:
        """The entries of `state_dict` that training never changes."""
        names = ["fixed_logits", *["slot_keys"] * (not self.edges.support.has_candidates)]
        return [f"edges.support.{name}" for name in names]

    def reset_parameters(self) -> None:
        self.network.reset_parameters()
        self.edges.reset_parameters()
        self._steps.zero_()
        self._steps_since_refresh.zero_()

    def forward(self, feat: Tensor, batch: NodeBatch | None = None) -> Tensor:
        """The logits [N, S, C] on S fresh graphs; with a `batch`, those of its targets."""
        part = self._part(feat, batch)
        weights = self._sample_weights(part.logits, self.num_samples)
        return self.network(part.pairs, weights, part.feat, self.training)[: part.targets]

    def loss(
        self,
        feat: Tensor,
        labels: Tensor,
        train_mask: Tensor,
        optimizer: torch.optim.Optimizer | None = None,
        *,
        batch: NodeBatch | None = None,
        share: float | None = None,
    ) -> Tensor:
        """The negative ELBO for each training label. In training it also refreshes the support.

        Given the `optimizer`, a refresh clears the momentum that replaced pairs leave behind.
        `elbo` explains `batch` and `share`.
        """
        if self.training and torch.is_grad_enabled():
            self.count_step(optimizer)
        return self.elbo(feat, labels, train_mask, batch=batch, share=share).loss

    def count_step(self, optimizer: torch.optim.Optimizer | None = None) -> None:
        """What `loss` does before `elbo`: refresh when it is due, and warm up the penalty."""
        if 0 < self.refresh_every <= self._steps_since_refresh:
            self.refresh(optimizer)
        self._steps_since_refresh += 1
        self._steps += 1

    def elbo(
        self,
        feat: Tensor,
        labels: Tensor,
        train_mask: Tensor,
        *,
        batch: NodeBatch | None = None,
        share: float | None = None,
    ) -> Elbo:
        """The bound's terms. `train_mask` is a mask or node ids; unlabelled nodes are left out.

        With a `batch` (node ids, a sampled subgraph, or blocks), the other arguments still cover
        all nodes. The network sees the support's pairs among the batch's nodes, and both terms are
        scaled to estimate those of the whole graph. `share` is a training node's chance to be a
        target of the batch; by default, the share of them that are.
        """
        part = self._part(feat, batch)
        nodes, known = self.task.labelled_nodes(labels, train_mask, len(feat), self.out_feats)
        count = len(nodes)
        nodes, known = part.among_targets(nodes, known, len(feat))
        weights = self._sample_weights(part.logits, self.num_samples)
        scores = self.network(part.pairs, weights, part.feat, self.training)
        fits = self.task.log_likelihood(scores, nodes.to(scores.device), known.to(scores.device))
        if self.gradient == "score":
            fits = fits + _score_function_term(fits, log_probability(part.logits, weights))
        strength = consistency_strength(self.consistency, int(self._steps), count / len(feat))
        agreeing = scores if part.targets == len(scores) else scores[: part.targets]
        penalty = strength * consistency_penalty(agreeing) if strength > 0 else 0.0
        if batch is None:
            fit, kl = fits.mean(), self.edges.kl(part.logits, self.num_samples)
        else:
            fit = fits.mean() / (share or max(len(nodes), 1) / count)
            kl = self.edges.estimated_kl(_PAIRS_FOR_THE_KL, self.num_samples)
        return Elbo(fit, kl, self.beta, count, penalty)

    @torch.no_grad()
    def predict(
        self,
        feat: Tensor,
        num_samples: int = 16,
        generator: torch.Generator | None = None,
        *,
        batch_size: int | None = None,
    ) -> Tensor:
        """Class probabilities [N, C], averaged over sampled graphs, always without dropout.

        With a `batch_size`, each layer passes over that many nodes' pairs at a time, on the CPU.
        That takes far less memory, and leaves out no pair.
        """
        draws = self._draw_probabilities(feat, num_samples, generator, batch_size)
        return reduce(Tensor.add_, draws).div_(num_samples).contiguous()

    @torch.no_grad()
    def predict_on_mean_graph(self, feat: Tensor, *, batch_size: int | None = None) -> Tensor:
        """A quick stand-in for `predict` with no noise: one pass, weighted by the probabilities."""
        pairs, weights = self._all_pairs(feat, batch_size), self.edges.logits().sigmoid()[:, None]
        return self.task.link(self.network(pairs, weights, feat, False)[:, 0])

    @torch.no_grad()
    def uncertainty(
        self,
        feat: Tensor,
        num_samples: int = 16,
        generator: torch.Generator | None = None,
        *,
        batch_size: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Each node's predictive entropy in nats, and the part of it that is due to the graph.

        That part is the mutual information between the node's label and the sampled graph.
        """
        mean, within_graphs = feat.new_zeros(len(feat), self.out_feats), feat.new_zeros(len(feat))
        for probabilities in self._draw_probabilities(feat, num_samples, generator, batch_size):
            mean.add_(probabilities, alpha=1 / num_samples)
            within_graphs.add_(self.task.entropy(probabilities), alpha=1 / num_samples)
            del probabilities  # before the next is drawn
        total = self.task.entropy(mean)
        return total, (total - within_graphs).clamp(min=0)

    def refresh(self, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Choose the candidates again. Pairs that stay keep their parameter and its state."""
        self.edges.refresh(optimizer)
        self._steps_since_refresh.zero_()

    def posterior_graph(self) -> dgl.DGLGraph:
        """The support in both directions, with `edata["probability"]` and `edata["observed"]`."""
        return self.edges.posterior_graph()

    def sample(
        self, relaxed: bool = False, generator: torch.Generator | None = None
    ) -> dgl.DGLGraph:
        """The edges that came up in one draw, with `edata["weight"]`: 1, unless `relaxed`."""
        return self.edges.sample(relaxed, generator)

    def _all_pairs(self, feat: Tensor, batch_size: int | None) -> Pairs:
        support = self.edges.support
        check_features(feat, support.num_nodes, self.in_feats)
        if batch_size is None:
            return self._weighted(support.pairs)
        check_streaming(feat, batch_size)
        return self._weighted(StreamedPairs(support.rows, batch_size))

    def _weighted(self, pairs: Pairs, chosen: Tensor | None = None) -> Pairs:
        if self._strengths is None:
            return pairs
        weights = _strengths_at(self.edges.support.keys, self._strengths)
        return WeightedPairs(pairs, weights if chosen is None else weights[chosen])

    def _part(self, feat: Tensor, batch: NodeBatch | None) -> GraphPart:
        if batch is None:
            return GraphPart(
                self._all_pairs(feat, None), self.edges.logits(), feat, None, len(feat)
            )
        support = self.edges.support
        if len(feat) != support.num_nodes:
            raise DataError(
                f"feat has {len(feat)} rows. Give those of all {support.num_nodes} nodes."
            )
        nodes, targets = nodes_of(batch, support.num_nodes)
        high, low, chosen = pairs_among(support.rows, nodes)
        logits = self.edges.logits(chosen)
        feat = feat[nodes.to(feat.device)].to(logits.device)
        check_features(feat, width=self.in_feats)
        return GraphPart(
            self._weighted(PairGraph(high, low, len(nodes)), chosen), logits, feat, nodes, targets
        )

    def _draw_probabilities(
        self,
        feat: Tensor,
        num_samples: int,
        generator: torch.Generator | None,
        batch_size: int | None,
    ) -> Iterator[Tensor]:
        check_counts(num_samples=num_samples)
        pairs, logits = self._all_pairs(feat, batch_size), self.edges.logits()
        # As many graphs at a time as in training, so that predicting needs no more memory.
        at_once = self.num_samples if batch_size is None else 1
        for done in range(0, num_samples, at_once):
            count = min(at_once, num_samples - done)
            weights = self._sample_weights(logits, count, generator)
            yield from self.task.link(self.network(pairs, weights, feat, False)).unbind(dim=1)

    def _sample_weights(
        self, logits: Tensor, count: int, generator: torch.Generator | None = None
    ) -> Tensor:
        temperature = None if self.gradient == "score" else self.edges.temperature
        return sample_edges(logits, count, temperature, generator)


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
