"""Objectives: all that the trainer knows about a model, namely its loss and its predictions."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.workers import attention_across_workers
from dgl_gsl.nn import VGCN
from dgl_gsl.nn.consistency import consistency_penalty, consistency_strength
from dgl_gsl.ops.propagation import lacks_self_loop, with_self_loops
from dgl_gsl.ops.streaming import rows_of
from dgl_gsl.ops.subgraphs import pairs_among
from dgl_gsl.training.batches import Batch
from dgl_gsl.training.devices import seeded
from dgl_gsl.training.problem import Problem, graph_on


def matrices_of(model: nn.Module) -> list[nn.Parameter]:
    """Decay would drag gates and layer norms away from their deliberate starts."""
    return [parameter for parameter in model.parameters() if parameter.ndim > 1]


def needs_dgl(model: nn.Module) -> bool:
    """Whether its graph must be on its device, as for DGL's layers. A module may say otherwise."""
    return getattr(model, "needs_dgl", True)


class Objective(Protocol):
    @property
    def model(self) -> nn.Module: ...

    def decayed_parameters(self) -> list[nn.Parameter]:
        """The parameters that weight decay acts on."""

    def loss(self, optimizer: torch.optim.Optimizer) -> Tensor: ...

    def batch_loss(self, batch: Batch, optimizer: torch.optim.Optimizer) -> Tensor:
        """An estimate of `loss`, for training in batches. Draws that differ between workers must
        come from the batch's seed.
        """

    def predict(self, final: bool) -> Tensor:
        """Probabilities [N, C]. Unless `final`, a cheaper estimate will do."""


@dataclass(frozen=True)
class SupervisedObjective:
    """Cross-entropy, for any module that maps `(graph, features)` to logits.

    The module also gets `node_inputs` by name, each with a row for each node. `consistency` weighs
    the penalty that pulls all nodes toward the module's own prediction without dropout, and
    `balance` moves that prediction toward the training labels' class shares.
    """

    model: nn.Module
    graph: dgl.DGLGraph | None
    problem: Problem
    node_inputs: Mapping[str, Tensor] = field(default_factory=dict)
    consistency: float = 0.0
    balance: bool = False
    # Validation follows each step on the whole graph, and its logits can teach the next one.
    _validated: list[Tensor] = field(default_factory=list, init=False, repr=False)

    def decayed_parameters(self) -> list[nn.Parameter]:
        return matrices_of(self.model)

    def loss(self, optimizer: torch.optim.Optimizer) -> Tensor:
        features, nodes = self.problem.for_a_step()
        forward = partial(self.model, self.graph, features, *self._weights, **self.node_inputs)
        logits = forward()
        total = self.problem.task.log_likelihood(
            logits[:, None], nodes, self.problem.labels[nodes]
        ).sum()
        return -total / len(nodes) + self._penalty(logits, forward, optimizer)

    def batch_loss(self, batch: Batch, optimizer: torch.optim.Optimizer) -> Tensor:
        problem, device = self.problem, next(self.model.parameters()).device
        features, train_nodes = problem.for_a_step()
        features, labels = (x[batch.members].to(device) for x in (features, problem.labels))
        inputs = {name: x[batch.members].to(device) for name, x in self.node_inputs.items()}
        graph, weights = self._graph_among(batch.members, device), []
        if graph is not None and problem.strengths is not None:
            weights = [
                problem.strengths.between(*(batch.members[ids.cpu()] for ids in graph.edges()))
            ]
        forward = partial(self.model, graph, features, *(w.to(device) for w in weights), **inputs)
        with attention_across_workers(), seeded(batch.seed, device):
            logits = forward()
            penalty = self._penalty(logits, forward, optimizer)
        nodes = torch.isin(batch.members, train_nodes).nonzero().flatten().to(device)
        total = self.problem.task.log_likelihood(logits[:, None], nodes, labels[nodes]).sum()
        return -total / (batch.share * len(train_nodes)) + penalty

    def predict(self, final: bool) -> Tensor:
        problem, forward = self.problem, self.model
        if problem.batch_size is not None and hasattr(self.model, "inference"):
            forward = partial(self.model.inference, batch_size=problem.batch_size)  # type: ignore
        with _beside(self.model, problem.features):
            logits = forward(self.graph, problem.features, *self._weights, **self.node_inputs)
        if self.consistency and not (final or problem.batch_size or problem.folds):
            self._validated[:] = [logits]
        return problem.task.link(logits)

    def _penalty(
        self, logits: Tensor, forward: Callable[[], Tensor], optimizer: torch.optim.Optimizer
    ) -> Tensor | float:
        if not self.consistency:
            return 0.0
        problem = self.problem
        # A checkpoint keeps the optimiser's count.
        steps = max((int(state.get("step", 0)) for state in optimizer.state.values()), default=0)
        labelled = len(problem.train_nodes) / len(problem.features)
        teacher = self._validated.pop() if self._validated else self._without_dropout(forward)
        shares = problem.class_shares().to(logits.device) if self.balance else None
        strength = consistency_strength(self.consistency, steps, labelled)
        return strength * consistency_penalty(logits, teacher, shares)

    @torch.no_grad()
    def _without_dropout(self, forward: Callable[[], Tensor]) -> Tensor:
        was_training = self.model.training
        with torch.autocast(next(self.model.eval().parameters()).device.type, enabled=False):
            logits = forward()
        self.model.train(was_training)
        return logits

    @cached_property
    def _weights(self) -> tuple[Tensor, ...]:
        """Empty for unweighted data, so that a module need not take edge weights."""
        weights = self.problem.weights_on(self.graph)
        return () if weights is None else (weights,)

    def _graph_among(self, nodes: Tensor, device: torch.device) -> dgl.DGLGraph | None:
        if self.graph is None:
            return None
        high, low, _ = pairs_among(rows_of(self.graph), nodes)
        graph = dgl.graph((torch.cat([low, high]), torch.cat([high, low])), num_nodes=len(nodes))
        graph = graph if lacks_self_loop(self.graph).any() else with_self_loops(graph)[0]
        return graph_on(graph, device) if needs_dgl(self.model) else graph


@dataclass(frozen=True)
class ElboObjective:
    """VGCN's negative ELBO. The final prediction averages `prediction_samples` graphs."""

    model: VGCN
    problem: Problem
    prediction_samples: int

    def decayed_parameters(self) -> list[nn.Parameter]:
        return list(self.model.network.parameters())  # the KL already regularises the posterior

    def loss(self, optimizer: torch.optim.Optimizer) -> Tensor:
        features, nodes = self.problem.for_a_step()
        return self.model.loss(features, self.problem.labels, nodes, optimizer)

    def batch_loss(self, batch: Batch, optimizer: torch.optim.Optimizer) -> Tensor:
        features, nodes = self.problem.for_a_step()
        given = features, self.problem.labels, nodes
        self.model.count_step(optimizer)  # all workers must refresh to the same support
        with seeded(batch.seed, next(self.model.parameters()).device):
            return self.model.elbo(*given, batch=batch.members, share=batch.share).loss

    def predict(self, final: bool) -> Tensor:
        features, size = self.problem.features, self.problem.batch_size
        with _beside(self.model, features):
            if not final:  # free of noise, so that no epoch is selected for its lucky graphs
                return self.model.predict_on_mean_graph(features, batch_size=size)
            return self.model.predict(
                features, self.prediction_samples, self._generator(), batch_size=size
            )

    def uncertainty(self) -> tuple[Tensor, Tensor]:
        """On the same sampled graphs as the final prediction."""
        features, size = self.problem.features, self.problem.batch_size
        with _beside(self.model, features):
            return self.model.uncertainty(
                features, self.prediction_samples, self._generator(), batch_size=size
            )

    def _generator(self) -> torch.Generator:
        return torch.Generator(self.problem.features.device).manual_seed(0)


@contextmanager
def _beside(model: nn.Module, features: Tensor) -> Iterator[None]:
    """Features that did not fit on the GPU are met on the CPU."""
    device = next(model.parameters()).device
    if device == features.device:
        yield
        return
    model.to(features.device)
    try:
        yield
    finally:
        model.to(device)
