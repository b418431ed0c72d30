"""What one graph, as given or repaired, says of each node without any label."""

from functools import cached_property

import dgl
import torch
from torch import Tensor

from dgl_gsl.evidence.columns import EMBEDDING_LENGTH
from dgl_gsl.evidence.edges import Edges
from dgl_gsl.evidence.fitted import Fitted
from dgl_gsl.evidence.positions import carried_positions, graph_positions
from dgl_gsl.ops.propagation import adjacency_of
from dgl_gsl.ops.strengths import Strengths

_MOST_COLUMNS_SPREAD = 48


class Surroundings:
    """On new data, `index` has the new row of each of the run's nodes, or −1."""

    def __init__(
        self,
        graph: dgl.DGLGraph,
        strengths: Strengths | None,
        edges: Edges,
        fitted: Fitted,
        index: Tensor | None,
    ) -> None:
        self.graph, self._edges, self._fitted, self._index = graph, edges, fitted, index
        weights = None if strengths is None else strengths.on(graph)
        self.adjacency = adjacency_of(graph, weights, like=torch.empty(0, dtype=torch.float32))

    @cached_property
    def structure(self) -> Tensor:
        """Degrees, and the summaries of a node's edges."""
        degree, tokens = self.graph.in_degrees().float().log1p()[:, None], self._edges.tokens
        degrees = [degree, self.adjacency.degree[:, 0].log(), self.mean(degree)]
        found = torch.cat([*degrees, self._edges.summaries], dim=1)
        blocks = [self._fitted.standardised("structure", found)]
        return torch.cat(blocks + ([EMBEDDING_LENGTH * tokens.embedding] if tokens else []), dim=1)

    @cached_property
    def positions(self) -> Tensor:
        known = self._fitted.one("positions", lambda: graph_positions(self.adjacency).half())
        if self._index is None:
            return EMBEDDING_LENGTH * known.float()
        return EMBEDDING_LENGTH * carried_positions(known.float(), self._index, self.adjacency)

    def mean(self, x: Tensor) -> Tensor:
        """Over each node's neighbours."""
        return self.adjacency.neighbour_mean(x.contiguous()[:, None])[:, 0] if x.shape[1] else x

    def smoothed(self, x: Tensor) -> Tensor:
        """What a linear network would make of x: itself, and after one step and four."""
        hops = [x.contiguous()[:, None]]
        for _ in range(4):
            hops.append(self.adjacency.propagate(hops[-1]))
        return torch.cat([hops[0], hops[1], hops[4]], dim=2)[:, 0]

    def of_neighbours(self, x: Tensor) -> Tensor:
        """For trees, what a network would gather of x by its messages."""
        few = torch.cat([self.structure[:, :1], x], dim=1)[:, :_MOST_COLUMNS_SPREAD].contiguous()
        near = self.mean(torch.cat([x, self.structure[:, :_MOST_COLUMNS_SPREAD]], dim=1))
        blocks, by_type = [near, self.mean(self.mean(few))], self._edges.means_by_type
        if x.shape[1] < _MOST_COLUMNS_SPREAD:
            blocks += [dgl.ops.copy_u_max(self.graph, z).nan_to_num(neginf=0) for z in (few, -few)]
        if len(by_type) * few.shape[1] <= 2 * _MOST_COLUMNS_SPREAD:
            blocks += [torch.from_numpy(matrix @ few.numpy()) for matrix in by_type]
        return torch.cat(blocks, dim=1)


def with_unplaced(fitted: Fitted, node: int) -> Fitted:
    """Without the stored position of `node`, which then takes its neighbours' mean."""
    names = [name for name in fitted.tensors if name.endswith("/positions:value")]
    cleared = {name: fitted.tensors[name].index_fill(0, torch.tensor(node), 0) for name in names}
    return Fitted(fitted.tensors | cleared)
