"""Graph convolution over weighted edges.

    Ã = A + I,    D̃ᵢᵢ = Σⱼ Ãᵢⱼ,    Â = D̃^-½ Ã D̃^-½

The edge j → i holds Aᵢⱼ ≥ 0, and duplicate edges add up. A node that has a self-loop keeps it in
place of its entry of I, so adding loops beforehand changes nothing. Gradients reach the weights
through D̃ too. Time is O((N + E) F).
"""

import dgl
import torch
from torch import Tensor

from dgl_gsl.ops.compiled import at_least_float32
from dgl_gsl.ops.sparse import weighted_sum


def lacks_self_loop(graph: dgl.DGLGraph) -> Tensor:
    source, target = graph.edges()
    lacks = torch.ones(graph.num_nodes(), dtype=torch.bool, device=graph.device)
    lacks[source[source == target]] = False
    return lacks


def with_self_loops(
    graph: dgl.DGLGraph, edge_weight: Tensor | None = None
) -> tuple[dgl.DGLGraph, Tensor | None]:
    """Ã as a graph and its weights. A graph that has all its loops is returned as it is."""
    nodes = lacks_self_loop(graph).nonzero().flatten().to(graph.idtype)
    if len(nodes) == 0:
        return graph, edge_weight
    source, target = (torch.cat([ids, nodes]) for ids in graph.edges())
    if edge_weight is not None:
        edge_weight = torch.cat([edge_weight.flatten(), edge_weight.new_ones(len(nodes))])
    return dgl.graph((source, target), num_nodes=graph.num_nodes()), edge_weight


class Adjacency:
    """Ã for S sets of weights, ready to multiply tensors of shape (N, S, F).

    `weight` is (E,) or (E, S), or None for ones. `like` gives the dtype and the device.
    """

    def __init__(self, graph: dgl.DGLGraph, weight: Tensor | None, like: Tensor) -> None:
        like = at_least_float32(like.new_empty(0))
        if weight is None and graph.device != like.device:
            weight = like.new_ones(graph.num_edges())  # DGL's ops need both on one device
        if weight is not None and weight.ndim == 1:
            weight = weight[:, None]
        self._graph, self._weight = graph, weight
        self._identity = lacks_self_loop(graph).to(like)[:, None, None]
        if weight is None:
            self.degree = graph.in_degrees().to(like)[:, None, None] + self._identity
        else:
            self.degree = self.multiply(like.new_ones(graph.num_nodes(), weight.shape[1], 1))
        # A degree is 0 only where a node's own loop weighs 0.
        self.inverse_root_degree = torch.where(self.degree > 0, self.degree, 1).rsqrt()

    def multiply(self, x: Tensor) -> Tensor:
        """Ã x."""
        if self._weight is None:
            from_neighbours = dgl.ops.copy_u_sum(self._graph, x)
        else:
            from_neighbours = weighted_sum(self._graph, x, self._weight)
        return torch.addcmul(from_neighbours, self._identity, x)

    def propagate(self, x: Tensor) -> Tensor:
        """Â x. An x of shape (N, 1, F) is shared by all S sets of weights."""
        scale = self.inverse_root_degree
        return (scale * self.multiply(scale * x)).to(x.dtype)
