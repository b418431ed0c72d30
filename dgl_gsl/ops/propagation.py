"""Graph convolution over weighted edges.

    Ã = A + I,    D̃ᵢᵢ = Σⱼ Ãᵢⱼ,    Â = D̃^-½ Ã D̃^-½

The edge j → i holds Aᵢⱼ ≥ 0, and duplicate edges add up. A node that has a self-loop keeps it in
place of its entry of I, so adding loops beforehand changes nothing. Gradients reach the weights
through D̃ too. Time is O((N + E) F).
"""

import math

import dgl
import torch
from torch import Tensor

from dgl_gsl.ops.compiled import at_least_float32
from dgl_gsl.ops.pairs import Keys, graph_of
from dgl_gsl.ops.sparse import edge_dots, weighted_sum

_LOG_REACH = 14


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
        ones = edge_weight.new_ones(len(nodes), *edge_weight.shape[1:])
        edge_weight = torch.cat([edge_weight, ones])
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
        self._has_every_loop = not self._identity.any()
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
        if self._has_every_loop:
            return from_neighbours
        return torch.addcmul(from_neighbours, self._identity, x)

    def propagate(self, x: Tensor) -> Tensor:
        """Â x. An x of shape (N, 1, F) is shared by all S sets of weights."""
        scale = self.inverse_root_degree
        return (scale * self.multiply(scale * x)).to(x.dtype)

    def neighbour_mean(self, x: Tensor) -> Tensor:
        """A x over the degree in A, for loops of weight 1. Degrees below 1 fade the mean out."""
        x = x.expand(-1, self.degree.shape[1], -1)
        return ((self.multiply(x) - x) / (self.degree - 1).clamp(min=1)).to(x.dtype)


def pagerank(graph: dgl.DGLGraph, weight: Tensor, x: Tensor, steps: int, teleport: float) -> Tensor:
    """Personalised PageRank: Z ← (1 − α) Â Z + α X from Z = X, with α the `teleport`.

    `weight` is (E, S), and x is (N, S, F). With Â on the edges, each step is one sparse pass.
    """
    graph, looped = with_self_loops(graph, weight)
    assert looped is not None
    scale = Adjacency(graph, looped, like=x).inverse_root_degree
    normalised = edge_dots(graph, (1 - teleport) * scale, scale) * looped
    z, home = x, teleport * x
    for _ in range(steps):
        z = weighted_sum(graph, z, normalised, home)
    return z


class PairGraph:
    """Unordered pairs as a graph with all its self-loops, for many different weightings."""

    def __init__(self, keys: Keys, num_nodes: int) -> None:
        self.keys, self.num_nodes = keys, num_nodes
        self.graph = with_self_loops(graph_of(keys, num_nodes))[0]

    def edge_weights(self, pair_weights: Tensor) -> Tensor:
        """(P,) or (P, S) to (E, S): both directions of each pair, then loops of weight 1."""
        weights = pair_weights if pair_weights.ndim == 2 else pair_weights[:, None]
        return torch.cat([weights, weights, weights.new_ones(self.num_nodes, weights.shape[1])])

    def adjacency(self, pair_weights: Tensor) -> Adjacency:
        return Adjacency(self.graph, self.edge_weights(pair_weights), like=pair_weights)

    def pagerank(self, pair_weights: Tensor, x: Tensor, steps: int, teleport: float) -> Tensor:
        return pagerank(self.graph, self.edge_weights(pair_weights), x, steps, teleport)


def steps_to_spread(num_nodes: int, num_pairs: float, most: int) -> int:
    """How many steps of propagation a graph needs: the denser it is, the fewer."""
    mean_degree = max(2 * num_pairs / max(num_nodes, 1), 2)
    return min(max(round(_LOG_REACH / math.log(mean_degree)), 2), most)
