"""Objectives: all that the trainer knows about a model, namely its loss and its predictions."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.stand_ins import mean_over_nodes, standing_in
from dgl_gsl.nn import VGCN, TypedEdges
from dgl_gsl.nn.arguments import edge_weight_argument
from dgl_gsl.nn.consistency import consistency_penalty, consistency_strength
from dgl_gsl.structure.distribution import EdgeDistribution
from dgl_gsl.training.batches import Batch
from dgl_gsl.training.devices import device_of, inferred, seeded
from dgl_gsl.training.problem import Problem
from dgl_gsl.training.views import MoleculeViews, NodeViews, View


class Objective(Protocol):
    """One may also say that it `takes_edge_weights`, or have an `edge_posterior`, as below."""

    @property
    def model(self) -> nn.Module: ...

    def decayed_parameters(self) -> list[nn.Parameter]:
        """The parameters that weight decay acts on."""

    def loss(self, optimizer: torch.optim.Optimizer, batch: Batch | None = None) -> Tensor:
        """The loss on all the data, or its estimate from a `batch`.

        The trainer passes `batch` only when it trains in batches. Draws that differ between
        workers must come from the batch's seed.
        """

    def predict(self, final: bool) -> Tensor:
        """Probabilities or numbers [N, C]. Unless `final`, a cheaper estimate will do."""


@dataclass(frozen=True)
class SupervisedObjective:
    """The task's mean loss, for any module that maps `(graph, features)` to logits.

    The module also gets `node_inputs` by name, each with a row for each node, or `TypedEdges`.
    `consistency` weighs the penalty that pulls all nodes toward the module's own prediction without
    dropout, and `balance` moves that prediction toward the training labels' class shares.
    """

    model: nn.Module
    graph: dgl.DGLGraph | None
    problem: Problem
    node_inputs: Mapping[str, Tensor | TypedEdges] = field(default_factory=dict)
    consistency: float = 0.0
    balance: bool = False
    # Validation follows each step on the whole graph, and its logits can teach the next one.
    _validated: list[Tensor] = field(default_factory=list, init=False, repr=False)

    @property
    def takes_edge_weights(self) -> bool:
        return edge_weight_argument(self.model) is not None

    def decayed_parameters(self) -> list[nn.Parameter]:
        """Decay would drag gates and layer norms away from their deliberate starts."""
        return [parameter for parameter in self.model.parameters() if parameter.ndim > 1]

    def loss(self, optimizer: torch.optim.Optimizer, batch: Batch | None = None) -> Tensor:
        view = self._views.of(batch)
        with view.scope(), _seeded_by(batch, self.model):
            logits = view.forward()
            penalty = self._penalty(logits, view, optimizer)
        total = self.problem.task.log_likelihood(logits[:, None], view.rows, view.labels).sum()
        return -total / view.divisor + penalty

    def predict(self, final: bool) -> Tensor:
        problem, logits = self.problem, self._views.all_logits(final)
        if self.consistency and not (final or problem.batch_size or problem.folds):
            self._validated[:] = [logits]
        return problem.task.link(logits)

    @cached_property
    def _views(self) -> NodeViews | MoleculeViews:
        if self.problem.molecules is None:
            return NodeViews(self.model, self.graph, self.problem, self.node_inputs)
        return MoleculeViews(self.model, self.problem.molecules, self.problem)

    @cached_property
    def _shares(self) -> Tensor:
        return self.problem.class_shares()

    def _penalty(
        self, logits: Tensor, view: View, optimizer: torch.optim.Optimizer
    ) -> Tensor | float:
        if not self.consistency:
            return 0.0
        problem = self.problem
        # A checkpoint keeps the optimiser's count. Reading it from a GPU would be a wait.
        steps = next((state.get("step", 0) for state in optimizer.state.values()), 0)
        steps = steps if logits.device.type != "cpu" else int(steps)
        labelled = len(problem.train_nodes) / len(problem.features)
        teacher = self._validated.pop() if self._validated else self._without_dropout(view.forward)
        shares = self._shares.to(logits.device) if self.balance else None
        strength = consistency_strength(self.consistency, steps, labelled)
        if view.targets is not None:
            if shares is not None:  # the whole graph should have these shares, not each cluster
                predicted = teacher.softmax(dim=-1)
                of_all = mean_over_nodes(predicted).clamp(min=torch.finfo(predicted.dtype).eps)
                shares = shares * predicted[: view.targets].mean(dim=0) / of_all
            logits, teacher = logits[: view.targets], teacher[: view.targets]
        return strength * consistency_penalty(logits, teacher, shares)

    @torch.no_grad()
    def _without_dropout(self, forward: Callable[[], Tensor]) -> Tensor:
        was_training = self.model.training
        with torch.autocast(device_of(self.model.eval()).type, enabled=False):
            logits = forward()
        self.model.train(was_training)
        return logits


@dataclass(frozen=True)
class ElboObjective:
    """VGCN's negative ELBO. The final prediction averages `prediction_samples` graphs."""

    model: VGCN
    problem: Problem
    prediction_samples: int
    # The final prediction finds it on the way, and a run saves it later.
    _uncertainty: list[Tensor] = field(default_factory=list, init=False, repr=False)

    @property
    def edge_posterior(self) -> EdgeDistribution:
        """A run saves it in `edges.csv`, and the `uncertainty` that it brings."""
        return self.model.edges

    def decayed_parameters(self) -> list[nn.Parameter]:
        return list(self.model.network.parameters())  # the KL already regularises the posterior

    def loss(self, optimizer: torch.optim.Optimizer, batch: Batch | None = None) -> Tensor:
        (features, nodes), labels = self.problem.for_a_step(), self.problem.labels
        self._uncertainty.clear()
        if self.model.training and (batch is None or batch.starts_step):
            self.model.count_step(
                optimizer
            )  # not under the batch's seed: all workers refresh alike
        if batch is None:
            return self.model.elbo(features, labels, nodes).loss
        part, stand_ins = batch.with_context(self._halo_of, len(features))
        with standing_in(stand_ins), _seeded_by(batch, self.model):
            return self.model.elbo(features, labels, nodes, batch=part, share=batch.share).loss

    def predict(self, final: bool) -> Tensor:
        if final:
            mean, *self._uncertainty[:] = inferred(self.model, self.problem.features, self._sampled)
            return mean
        # Free of noise, so that no epoch is selected for its lucky graphs.
        on_the_mean = partial(self.model.predict_on_mean_graph, batch_size=self.problem.batch_size)
        return inferred(self.model, self.problem.features, on_the_mean)

    def uncertainty(self) -> tuple[Tensor, Tensor]:
        """On the same sampled graphs as the final prediction."""
        if not self._uncertainty:
            self.predict(final=True)
        return self._uncertainty[0], self._uncertainty[1]

    def _halo_of(self, nodes: Tensor, most: int) -> Tensor:
        """On the support, where each pair weighs its prior probability."""
        support, like = self.model.edges.support, torch.empty(0)
        return support.pairs.halo_of(
            lambda at: support.prior_logits(like, at).sigmoid(), nodes, most
        )

    def _sampled(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The CPU draws the graphs, so that a saved run predicts the same on any device."""
        given = features, self.prediction_samples, torch.Generator().manual_seed(0)
        return self.model.predict_with_uncertainty(*given, batch_size=self.problem.batch_size)


def _seeded_by(batch: Batch | None, model: nn.Module) -> AbstractContextManager[None]:
    return nullcontext() if batch is None else seeded(batch.seed, device_of(model))
