"""What a module sees of a batch: the whole graph, the subgraph of some nodes, or some molecules."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.stand_ins import standing_in
from dgl_gsl.data.molecules import Molecules
from dgl_gsl.nn.arguments import with_edge_weight
from dgl_gsl.ops.propagation import lacks_self_loop, with_self_loops
from dgl_gsl.ops.subgraphs import halo_of, node_subgraph
from dgl_gsl.ops.typed_edges import TypedEdges
from dgl_gsl.training.batches import Batch
from dgl_gsl.training.devices import device_of, inferred
from dgl_gsl.training.problem import Problem, graph_on

_GRAPHS_PREDICTED_AT_ONCE = 512


@dataclass(frozen=True)
class View:
    """`forward` gives logits, whose `rows` have these `labels`. It must run within `scope`.

    Their log-likelihood over `divisor` estimates the mean over all training labels. Rows beyond
    the first `targets` serve only to predict those.
    """

    forward: Callable[[], Tensor]
    rows: Tensor
    labels: Tensor
    divisor: float | Tensor
    scope: Callable[[], AbstractContextManager[object]] = nullcontext
    targets: int | None = None


@dataclass(frozen=True)
class NodeViews:
    """One graph with labelled nodes. A batch is the subgraph of its members and their context."""

    model: nn.Module
    graph: dgl.DGLGraph | None
    problem: Problem
    node_inputs: Mapping[str, Tensor | TypedEdges]

    def of(self, batch: Batch | None) -> View:
        problem = self.problem
        features, nodes = problem.for_a_step()
        if batch is None:
            forward = self._call(self.graph, features, self._weights, self.node_inputs)
            return View(forward, nodes, problem.labels[nodes], len(nodes))
        halo = None if self.graph is None else partial(halo_of, self.graph, self._weights)
        part, stand_ins = batch.with_context(halo, len(features))
        device = device_of(self.model)
        features, labels = (x[part.nodes].to(device) for x in (features, problem.labels))
        inputs = {
            name: x.among(part.nodes) if isinstance(x, TypedEdges) else x[part.nodes].to(device)
            for name, x in self.node_inputs.items()
        }
        graph = self._subgraph(part.nodes, device)
        weights = problem.weights_on(graph, part.nodes)
        forward = self._call(
            graph, features, None if weights is None else weights.to(device), inputs
        )
        rows = torch.isin(batch.members, nodes).nonzero().flatten().to(device)
        scope = partial(standing_in, stand_ins)
        return View(forward, rows, labels[rows], batch.share * len(nodes), scope, part.targets)

    def all_logits(self, final: bool) -> Tensor:
        return inferred(self.model, self.problem.features, self._infer)

    def _infer(self, features: Tensor) -> Tensor:
        problem, graph, weights, inputs = self.problem, self.graph, self._weights, self.node_inputs
        if (device := features.device) != problem.features.device:
            graph = None if graph is None else _placed_for(self.model, graph, device)
            weights = None if weights is None else weights.to(device)
            inputs = {k: x.to(device) if isinstance(x, Tensor) else x for k, x in inputs.items()}
        forward = self._call(graph, features, weights, inputs)
        if problem.batch_size is not None and hasattr(self.model, "inference"):
            options = {**forward.keywords, "batch_size": problem.batch_size}
            forward = partial(self.model.inference, *forward.args, **options)  # type: ignore
        return forward()

    @cached_property
    def _weights(self) -> Tensor | None:
        return self.problem.weights_on(self.graph)

    def _call(
        self,
        graph: dgl.DGLGraph | None,
        features: Tensor,
        weights: Tensor | None,
        inputs: Mapping[str, Tensor | TypedEdges],
    ) -> partial[Tensor]:
        """Without weights the module gets none, so that it need not take any."""
        call = partial(self.model, graph, features, **inputs)
        return call if weights is None else with_edge_weight(call, self.model, weights)

    def _subgraph(self, nodes: Tensor, device: torch.device) -> dgl.DGLGraph | None:
        if self.graph is None:
            return None
        graph = node_subgraph(self.graph, nodes)
        graph = graph if lacks_self_loop(self.graph).any() else with_self_loops(graph)[0]
        return _placed_for(self.model, graph, device)


@dataclass(frozen=True)
class MoleculeViews:
    """Many graphs with a row of labels each, for a `GraphPredictor`. A batch is some of them."""

    model: nn.Module
    molecules: Molecules
    problem: Problem

    def of(self, batch: Batch | None) -> View:
        graphs = self.problem.train_nodes if batch is None else batch.members
        labels = self.problem.labels[graphs].to(device_of(self.model))
        rows = torch.arange(len(graphs), device=labels.device)
        known = (~labels.isnan()).sum().clamp(min=1)  # OGB's loss is a mean over entries
        return View(partial(self._logits, graphs), rows, labels, known)

    def all_logits(self, final: bool) -> Tensor:
        """Until `final`, only those of the validation graphs are computed."""
        out = torch.zeros_like(self.problem.labels)
        wanted = torch.arange(len(out)) if final else self.problem.validation.nodes
        for graphs in wanted.split(_GRAPHS_PREDICTED_AT_ONCE) if len(wanted) else ():
            out[graphs] = self._logits(graphs).cpu()
        return out

    def _logits(self, graphs: Tensor) -> Tensor:
        graph, atoms, bonds = self.molecules.take(graphs)
        device = device_of(self.model)
        graph = _placed_for(self.model.get_submodule("body"), graph, device)
        return self.model(graph, atoms.to(device), bonds.to(device))


def _placed_for(model: nn.Module, graph: dgl.DGLGraph, device: torch.device) -> dgl.DGLGraph:
    """DGL's layers need the graph on their device. A module may set `needs_dgl` to False."""
    return graph_on(graph, device) if getattr(model, "needs_dgl", True) else graph
