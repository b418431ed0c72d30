"""VGCN: sample graphs, run a network on each, and weigh the fit against the KL."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from inspect import signature
from typing import Any

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.checks import (
    check_edge_weight,
    check_feature_shape,
    check_features,
    check_single_graph,
    check_streaming,
)
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import once_per_array, remembered
from dgl_gsl.errors import DataError, SettingError, require_known, require_setting
from dgl_gsl.nn.arguments import check_counts, check_takes_edge_weight, dropout_rates, layer_widths
from dgl_gsl.nn.consistency import consistency_penalty, consistency_strength
from dgl_gsl.nn.elbo import Elbo, score_function_term
from dgl_gsl.nn.label_encoder import labels_for
from dgl_gsl.nn.modes import evaluating, reset
from dgl_gsl.nn.networks import NETWORKS, Residual
from dgl_gsl.nn.node_batch import GraphPart, NodeBatch, nodes_of
from dgl_gsl.nn.sampled_logits import sampled_logits
from dgl_gsl.nn.typed_messages import check_typed_edges
from dgl_gsl.ops.propagation import steps_to_spread
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.ops.typed_edges import TypedEdges
from dgl_gsl.structure import EdgeDistribution
from dgl_gsl.structure.sampling import (
    log_probability,
    logistic_noise,
    relaxed_weights,
    sample_edges,
)
from dgl_gsl.tasks import Categorical, Classification, MultiLabel, Task

_MOST_PROPAGATION_STEPS = 8
_TELEPORT = 0.15
_PAIRS_FOR_THE_KL = 1 << 15
_TAKES_NO_GRAPH = (
    "VGCN holds the graph that it was built on, with its edge_weight, so its calls take neither: "
    "write model(feat), model.loss(feat, labels, train_mask) or model.predict(feat)."
)

_strengths_at = once_per_array(lambda keys, strengths: strengths.at(keys))


class VGCN(nn.Module):
    """A posterior q over the edges of one graph, and a network that predicts its nodes' labels.

        ELBO = E_q log p(Y | X, A) − β KL(q ‖ p)

    After Elinas, Bonilla and Tiao, "Variational Inference for Graph Convolutional Networks in the
    Absence of Graph Data and Adversarial Settings" (NeurIPS 2020), on a sparse support. The support
    is one DGLGraph, and a sample of A is a weight for each of its edges.

    Shapes: `feat` [N, F] to logits [N, S, out_feats] on S sampled graphs, or by `predict` to
    probabilities [N, out_feats]. A step takes O((N + P) S F) time for P pairs.

    Args:
        graph: the observed graph, or None. Direction, duplicates and self-loops are ignored.
        feat: node features [N, F]. They size the first layer and suggest candidate edges.
        posterior: "free" (a parameter per pair), "shared" (two for all pairs), "smooth"
            (σ(zᵢ·zⱼ + bᵢ + bⱼ + s)) or "amortised" (a small network on the ends' rows of `feat`).
        network: "gcn", "pagerank" (APPNP), "separate", "residual" or "mlp"; or your own module.
            That is called for each sample as `module(graph, feat, edge_weight)`, with weights [E]
            on the support with self-loops of weight 1, and returns logits [N, out_feats]. A pair
            that did not come up weighs about 1e-14, since some of DGL's layers refuse 0.
            `hidden_feats`, `num_layers`, `bias` and the dropouts are for the named networks.
        known_labels: the training labels [N], with −1 for all other nodes, or rows with NaN. The
            "residual" network then takes them as input, and hides a random share in training.
        typed_edges: `TypedEdges`, through which the network hears direction and relation. Each
            comes up with its pair, and a candidate has no type. Your own module gets them as
            `typed_edges=`, with the sample's weights.
        propagation_steps, teleport: APPNP's depth and α. By default up to 8, fewer on dense
            graphs, and 0.15.
        consistency: weight of the penalty that pulls each sample's predictions toward their
            sharpened mean. By default 1 for "pagerank", and 0 for the others.
        bias: whether layers add one. By default all networks but "gcn" do.
        num_samples: graphs drawn for each loss.
        beta: weight of the KL; 1 is the true bound.
        gradient: "reparameterised" on relaxed samples, or "score" on hard ones.
        importance_weighted: whether the bound is log mean exp(log p(Y | X, A) − β log(q / p)) over
            the samples. It needs the relaxed KL, reparameterised gradients and the whole graph.
        refresh_every: training calls of `loss` between refreshes of the candidates; 0 is never.
        multilabel: whether each output is a yes-or-no task of its own.
        task: in its place, any of `dgl_gsl.tasks`. With `Regression().fitted_to(training_labels)`,
            labels are numbers [N, out_feats] with NaN for unknown, and `predict` gives numbers.
        edge_weight: [E], for the edges of `graph`. A pair that comes up has its edges' mean weight,
            and a candidate the weight 1.
        prior: an `EdgePrior`, such as the one that `fit_prior` returns.
        candidates: unobserved pairs that each node adds to the support. By default 2, or 0
            if the prior lists pairs of its own.
        kl: "discrete" or "relaxed". The first is nearly flat at logits as low as −20.
        temperature, prior_temperature: τ and τ°. By default τ° = τ.
        rank, start_logit: the width of z, and s at the start (by default the unobserved prior).
        start_at_prior: whether z is first fitted to the prior's graph. If not it is noise, which
            saves time before `load_state_dict`.

    >>> graph, feat = dgl.graph(([0, 1, 2], [1, 2, 3])), torch.randn(4, 5)
    >>> model = VGCN(graph, feat, 16, 2)
    >>> model.loss(feat, torch.tensor([0, 0, 1, 1]), torch.tensor([0, 3])).backward()
    >>> model.predict(feat).shape
    torch.Size([4, 2])
    """

    def __init__(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        hidden_feats: int,
        out_feats: int,
        posterior: str = "free",
        *,
        network: str | nn.Module = "gcn",
        propagation_steps: int | None = None,
        teleport: float | None = None,
        consistency: float | None = None,
        bias: bool | None = None,
        num_layers: int = 2,
        dropout: float = 0.5,
        input_dropout: float | None = None,
        num_samples: int = 3,
        beta: float = 1.0,
        gradient: str = "reparameterised",
        importance_weighted: bool = False,
        refresh_every: int = 50,
        multilabel: bool = False,
        task: Task | None = None,
        edge_weight: Tensor | None = None,
        known_labels: Tensor | None = None,
        typed_edges: TypedEdges | None = None,
        **distribution: Any,
    ) -> None:
        super().__init__()
        if graph is not None:
            check_single_graph(graph)
        check_features(feat, None if graph is None else graph.num_nodes())
        check_edge_weight(edge_weight, graph)
        if graph is None:
            graph = dgl.graph(([], []), num_nodes=len(feat))
        check_counts(num_samples=num_samples)
        _check_network(network, propagation_steps, teleport)
        task = _task_of(task, multilabel)
        if known_labels is not None:
            require_setting(network == "residual", "network", network, "residual for known_labels")
        if typed_edges is not None:
            check_typed_edges(typed_edges, len(feat))
            require_setting(network != "mlp", "network", network, "another, for typed_edges")
        for name in distribution:
            require_known("argument", name, _ARGUMENTS)
        if consistency is None:
            consistency = float(network == "pagerank" and task.is_exclusive)
        require_setting(consistency >= 0, "consistency", consistency, "0 or more")
        is_allowed = task.is_exclusive or not consistency
        require_setting(is_allowed, "consistency", consistency, f"0 for {task.name}")
        require_known("gradient", gradient, ("reparameterised", "score"))
        has_baseline = gradient != "score" or num_samples > 1
        require_setting(has_baseline, "num_samples", num_samples, "2 or more for score gradients")
        require_setting(beta >= 0, "beta", beta, "0 or more")
        require_setting(refresh_every >= 0, "refresh_every", refresh_every, "0 or more")

        self.in_feats, self.out_feats, self.task = feat.shape[1], out_feats, task
        self.num_samples, self.beta, self.gradient = num_samples, beta, gradient
        self.refresh_every, self.consistency, self._strengths = refresh_every, consistency, None
        self._steps, self._steps_since_refresh = (torch.tensor(0, device="cpu") for _ in range(2))
        if edge_weight is not None:
            source, target, weight = (
                x.detach().cpu() for x in (*graph.edges(), edge_weight.flatten())
            )
            self._strengths = Strengths.of_edges(source, target, weight, mean=True)
        rates = dropout_rates(dropout, input_dropout)
        edges = EdgeDistribution(graph, feat, posterior, input_dropout=rates[1], **distribution)
        self.importance_weighted = importance_weighted
        if importance_weighted and (edges.kl_form, gradient) != ("relaxed", "reparameterised"):
            raise SettingError(
                "importance_weighted weighs relaxed samples by their densities. "
                "Set kl=relaxed and gradient=reparameterised, or leave it out."
            )
        types = 0 if typed_edges is None else typed_edges.num_types
        self._typed = None if typed_edges is None else typed_edges.along(edges.support.fixed_keys)
        if network == "residual":
            check_counts(hidden_feats=hidden_feats, out_feats=out_feats, num_layers=num_layers)
            shape = self.in_feats, hidden_feats, out_feats, num_layers
            network = Residual(
                *shape, bias is not False, rates, known_labels is not None, types, task
            )
        elif isinstance(network, str):
            pairs = float(edges.support.fixed_logits.sigmoid().sum())
            network = NETWORKS[network](
                layer_widths(self.in_feats, hidden_feats, out_feats, num_layers),
                network != "gcn" if bias is None else bias,
                *rates,
                propagation_steps or steps_to_spread(len(feat), pairs, _MOST_PROPAGATION_STEPS),
                teleport or _TELEPORT,
                types,
            )
        self.network, self.edges, self._known_labels = network, edges, None
        if isinstance(network, Residual) and known_labels is not None:
            self._known_labels = labels_for(network.label_encoder, known_labels, len(feat))

    @property
    def fixed_state(self) -> list[str]:
        """The entries of `state_dict` that training never changes."""
        names = ["fixed_logits", *["slot_keys"] * (not self.edges.support.has_candidates)]
        return [f"edges.support.{name}" for name in names]

    @property
    def counters(self) -> dict[str, Tensor]:
        """For a checkpoint. As buffers they would move to a GPU, and each step would wait."""
        return {"_steps": self._steps, "_steps_since_refresh": self._steps_since_refresh}

    def reset_parameters(self) -> None:
        reset(self.network, self.edges)
        self._steps.zero_()
        self._steps_since_refresh.zero_()

    def forward(
        self, feat: Tensor, batch: NodeBatch | None = None, edge_weight: None = None
    ) -> Tensor:
        """The logits [N, S, C] on S fresh graphs; with a `batch`, those of its targets.

        `edge_weight` is here only so that a call in the manner of DGL's layers gets an answer.
        """
        if edge_weight is not None:
            raise DataError(_TAKES_NO_GRAPH)
        part = self._part(feat, batch)
        weights = self._sample(part.logits, self.num_samples)
        return sampled_logits(self.network, part, weights, self.out_feats)[: part.targets]

    def _sample(
        self, logits: Tensor, count: int, generator: torch.Generator | None = None
    ) -> Tensor:
        """The pairs' weights [P, S]."""
        temperature = None if self.gradient == "score" else self.edges.temperature
        return sample_edges(logits, count, temperature, generator)

    def elbo(
        self,
        feat: Tensor,
        labels: Tensor,
        train_mask: Tensor,
        *,
        batch: NodeBatch | None = None,
        share: float | None = None,
        class_weight: Tensor | None = None,
    ) -> Elbo:
        """The bound's terms. `train_mask` is a mask or node ids; unlabelled nodes are left out.

        `class_weight` [C] acts as the `weight` of torch's cross-entropy, or with `multilabel` as
        the `pos_weight` of its binary one.

        With a `batch` (node ids, a sampled subgraph, or blocks), the other arguments still cover
        all nodes. The network sees the support's pairs among the batch's nodes, and both terms are
        scaled to estimate those of the whole graph. `share` is a training node's chance to be a
        target of the batch; by default, the share of them that are.
        """
        part, task = self._part(feat, batch), self.task
        given = labels, train_mask, len(feat), self.out_feats
        labelled, their_labels = remembered(task.labelled_nodes, *given)
        nodes, known = part.among_targets(labelled, their_labels, len(feat))
        if not self.importance_weighted:
            weights = self._sample(part.logits, self.num_samples)
        elif batch is None:
            noise = logistic_noise(part.logits, self.num_samples)
            weights = relaxed_weights(part.logits[:, None] + noise, self.edges.temperature)
        else:
            raise SettingError(
                "importance_weighted weighs whole graphs, so a batch cannot estimate its bound. "
                "Train on the whole graph, or leave it out."
            )
        logits = sampled_logits(self.network, part, weights, self.out_feats)
        fits = task.log_likelihood(
            logits, nodes.to(logits.device), known.to(logits.device), class_weight
        )
        if self.gradient == "score":
            fits = fits + score_function_term(fits, log_probability(part.logits, weights))
        if self.importance_weighted:
            ratios = self.edges.log_density_ratios(part.logits, noise)
            kl = ratios.mean()
            fit = (fits - self.beta * (ratios - kl)).logsumexp(dim=0) - math.log(len(fits))
        elif batch is None:
            fit, kl = fits.mean(), self.edges.kl(part.logits, self.num_samples)
        else:
            fit = fits.mean() / (share or max(len(nodes), 1) / len(labelled))
            kl = self.edges.estimated_kl(_PAIRS_FOR_THE_KL, self.num_samples)
        strength = consistency_strength(
            self.consistency, int(self._steps), len(labelled) / len(feat)
        )
        agreeing = logits if part.targets == len(logits) else logits[: part.targets]
        penalty = strength * consistency_penalty(agreeing) if strength > 0 else 0.0
        return Elbo(fit, kl, self.beta, task.total_weight(their_labels, class_weight), penalty)

    def loss(
        self,
        feat: Tensor,
        labels: Tensor,
        train_mask: Tensor,
        optimizer: torch.optim.Optimizer | None = None,
        *,
        batch: NodeBatch | None = None,
        share: float | None = None,
        class_weight: Tensor | None = None,
    ) -> Tensor:
        """The negative ELBO for each training label. In training it also refreshes the support.

        Given the `optimizer`, a refresh clears the momentum that replaced pairs leave behind.
        `elbo` explains the other options.
        """
        if self.training and torch.is_grad_enabled():
            self.count_step(optimizer)
        options: dict[str, Any] = {"batch": batch, "share": share, "class_weight": class_weight}
        return self.elbo(feat, labels, train_mask, **options).loss

    @eager
    def count_step(self, optimizer: torch.optim.Optimizer | None = None) -> None:
        """What `loss` does before `elbo`: refresh when it is due, and warm up the penalty."""
        if 0 < self.refresh_every <= self._steps_since_refresh:
            self.refresh(optimizer)
        self._steps_since_refresh += 1
        self._steps += 1

    def refresh(self, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Choose the candidates again. Pairs that stay keep their parameter and its state."""
        self.edges.refresh(optimizer)
        self._steps_since_refresh.zero_()

    @torch.no_grad()
    def predict(
        self,
        feat: Tensor,
        num_samples: int = 16,
        generator: torch.Generator | None = None,
        *,
        batch_size: int | None = None,
    ) -> Tensor:
        """Probabilities or numbers [N, C], averaged over sampled graphs, always without dropout.

        With a `batch_size`, it draws one graph at a time, and on the CPU a named network's layers
        pass over that many nodes' pairs at a time. That takes far less memory, and loses no pair.
        """
        draws = self._draw(self._whole(feat, batch_size), num_samples, generator)
        return _mean_of(draws, num_samples)

    @torch.no_grad()
    def predict_on_mean_graph(self, feat: Tensor, *, batch_size: int | None = None) -> Tensor:
        """A quick stand-in for `predict` with no noise: one pass, weighted by the probabilities."""
        part = self._whole(feat, batch_size)
        return self._probabilities(part, part.logits.sigmoid_()[:, None])[:, 0]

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
        A regression models no other doubt than the graph's. Both are then the standard deviation
        of its numbers over the sampled graphs, in their own unit.
        """
        given = feat, num_samples, generator
        return self.predict_with_uncertainty(*given, batch_size=batch_size)[1:]

    @torch.no_grad()
    def predict_with_uncertainty(
        self,
        feat: Tensor,
        num_samples: int = 16,
        generator: torch.Generator | None = None,
        *,
        batch_size: int | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`predict`, then the two of `uncertainty`, from the same sampled graphs."""
        draws = self._draw(self._whole(feat, batch_size), num_samples, generator)
        if not isinstance(self.task, Categorical):
            variance, mean = torch.var_mean(torch.stack(list(draws)), dim=0, correction=0)
            spread = variance.mean(dim=1).sqrt()
            return mean, spread, spread
        entropy, within_graphs = self.task.entropy, feat.new_zeros(len(feat))
        mean = _mean_of(
            draws, num_samples, lambda x: within_graphs.add_(entropy(x), alpha=1 / num_samples)
        )
        total = entropy(mean)
        return mean, total, (total - within_graphs).clamp(min=0)

    def posterior_graph(self) -> dgl.DGLGraph:
        """The support in both directions, with `edata["probability"]` and `edata["observed"]`.

        It is on the CPU, as is the graph of `sample`.
        """
        return self.edges.posterior_graph()

    def sample(
        self, relaxed: bool = False, generator: torch.Generator | None = None
    ) -> dgl.DGLGraph:
        """The edges that came up in one draw, with `edata["weight"]`: 1, unless `relaxed`."""
        return self.edges.sample(relaxed, generator)

    def _draw(
        self, part: GraphPart, num_samples: int, generator: torch.Generator | None
    ) -> Iterator[Tensor]:
        check_counts(num_samples=num_samples)
        # As many graphs at a time as in training, so that predicting needs no more memory.
        at_once = self.num_samples if part.pairs.batch_size is None else 1
        for done in range(0, num_samples, at_once):
            count = min(at_once, num_samples - done)
            weights = self._sample(part.logits, count, generator)
            yield from self._probabilities(part, weights).unbind(dim=1)

    def _probabilities(self, part: GraphPart, weights: Tensor) -> Tensor:
        with evaluating(self.network):
            return self.task.link(sampled_logits(self.network, part, weights, self.out_feats))

    def _whole(self, feat: Tensor, batch_size: int | None) -> GraphPart:
        part = self._part(feat, None)
        if batch_size is not None:
            check_streaming(batch_size)
        return replace(part, pairs=replace(part.pairs, batch_size=batch_size))

    @eager
    def _part(self, feat: Tensor, batch: NodeBatch | None) -> GraphPart:
        if isinstance(feat, dgl.DGLGraph):
            raise DataError(_TAKES_NO_GRAPH)
        support, count, known = self.edges.support, self.edges.support.num_nodes, self._known_labels
        strengths = (
            None if self._strengths is None else _strengths_at(support.keys, self._strengths)
        )
        if batch is None:
            check_feature_shape(feat, count, self.in_feats)
            logits = self.edges.logits()
            return GraphPart(
                support.pairs, logits, strengths, feat, known, None, count, self._typed
            )
        if len(feat) != count:
            raise DataError(f"feat has {len(feat)} rows. Give those of all {count} nodes.")
        nodes, targets = nodes_of(batch, count)
        pairs, chosen = support.pairs.among(nodes)
        logits = self.edges.logits(chosen)
        feat = feat[nodes.to(feat.device)].to(logits.device)
        check_feature_shape(feat, None, self.in_feats)
        strengths = None if strengths is None else strengths[chosen]
        known = None if known is None else known[nodes.to(known.device)]
        typed = None if self._typed is None else self._typed[0].among(nodes).along(pairs.keys)
        return GraphPart(pairs, logits, strengths, feat, known, nodes, targets, typed)


_ARGUMENTS = sorted(
    {*signature(VGCN).parameters, *signature(EdgeDistribution).parameters} - {"distribution"}
)


def _mean_of(
    draws: Iterator[Tensor], count: int, visit: Callable[[Tensor], object] = lambda draw: None
) -> Tensor:
    """In place, since a huge graph has no room for all the draws. `visit` sees each one."""
    visit(total := next(draws))
    for draw in draws:
        visit(draw)
        total.add_(draw)
        del draw  # before the next is drawn
    return total.div_(count).contiguous()


def _task_of(task: Task | None, multilabel: bool) -> Task:
    if task is None:
        return MultiLabel() if multilabel else Classification()
    require_setting(isinstance(task, Task), "task", task, "an instance of dgl_gsl.tasks.Task")
    agrees = not multilabel or isinstance(task, MultiLabel)
    require_setting(agrees, "multilabel", multilabel, f"left out, as the task is {task.name}")
    return task


def _check_network(network: object, steps: int | None, teleport: float | None) -> None:
    is_network = isinstance(network, str | nn.Module)
    require_setting(is_network, "network", network, "a name or an instance of torch.nn.Module")
    if isinstance(network, str):
        require_known("network", network, NETWORKS)
    elif isinstance(network, nn.Module):
        check_takes_edge_weight(network)
    for name, value in (("propagation_steps", steps), ("teleport", teleport)):
        is_used = value is None or network == "pagerank"
        require_setting(is_used, name, value, 'left out, unless the network is "pagerank"')
    if steps is not None:
        check_counts(propagation_steps=steps)
    require_setting(teleport is None or 0 < teleport < 1, "teleport", teleport, "above 0, below 1")
