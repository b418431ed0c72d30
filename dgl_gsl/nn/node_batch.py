"""The part of the graph that a step of VGCN sees, however a user's loader names its nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import dgl
import torch
from torch import Tensor

from dgl_gsl._runtime.checks import check_node_ids
from dgl_gsl._runtime.eager import eager
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.typed_edges import TypedEdges


@dataclass(frozen=True, eq=False)
class WithContext:
    """Node ids. The first are `targets`, and the others serve only to predict those."""

    nodes: Tensor
    targets: int


# Node ids, a sampled subgraph, or a list of DGL's blocks.
NodeBatch: TypeAlias = Tensor | WithContext | dgl.DGLGraph | Sequence[Any]


@dataclass(frozen=True, eq=False)
class GraphPart:
    """What one step sees: the whole graph, or some `nodes`, of which the first are `targets`.

    `typed` has the typed edges, and the index of each one's pair.
    """

    pairs: PairGraph
    logits: Tensor
    strengths: Tensor | None
    feat: Tensor
    known_labels: Tensor | None
    nodes: Tensor | None
    targets: int
    typed: tuple[TypedEdges, Tensor] | None

    @eager
    def among_targets(self, nodes: Tensor, labels: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
        """Those of `nodes` that are targets, by their indices in this part, and their labels."""
        if self.nodes is None:
            return nodes, labels
        index = torch.full((num_nodes,), -1)
        index[self.nodes[: self.targets]] = torch.arange(self.targets)
        indices = index[nodes.cpu()].to(labels.device)
        return indices[indices >= 0], labels[indices >= 0]


def nodes_of(batch: NodeBatch, num_nodes: int) -> tuple[Tensor, int]:
    """The batch's ids in the whole graph, and how many of the first ones are to be predicted."""
    graphs = [batch] if isinstance(batch, dgl.DGLGraph) else batch
    if isinstance(batch, WithContext):
        nodes, targets = batch.nodes, batch.targets
    elif isinstance(graphs, Sequence) and graphs and isinstance(graphs[0], dgl.DGLGraph):
        if dgl.NID not in graphs[0].srcdata:
            raise DataError("batch has no dgl.NID. Give a sampled subgraph or blocks, or node ids.")
        nodes, targets = graphs[0].srcdata[dgl.NID], graphs[-1].num_dst_nodes()
    else:
        nodes = torch.as_tensor(batch)
        targets = nodes.numel()
    check_node_ids(nodes, num_nodes, "batch")
    if nodes.ndim != 1 or len(nodes) == 0 or len(nodes.unique()) < len(nodes):
        raise DataError("batch must list one or more nodes, each once.")
    return nodes.cpu().long(), targets
