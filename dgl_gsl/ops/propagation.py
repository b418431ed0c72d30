"""Graph convolution over weighted edges.

    Ã = A + I,    D̃ᵢᵢ = Σⱼ Ãᵢⱼ,    Â = D̃^-½ Ã D̃^-½

The edge j → i holds Aᵢⱼ ≥ 0, and duplicate edges add up. A node that has a self-loop keeps it in
place of its entry of I, so adding loops beforehand changes nothing. Gradients reach the weights
through D̃ too. Time is O((N + E) F). Only DGL's edge list is read, so the graph may stay on the CPU
while the features are on a GPU.
"""

import math
from functools import cached_property
from typing import Protocol

import dgl
import torch
from torch import Tensor

from dgl_gsl._cpu.formats import COO
from dgl_gsl._cpu.live_pairs import live_pairs, rows_then, with_loops
from dgl_gsl._runtime.memo import once_per_graph
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.ops.pairs import Keys
from dgl_gsl.ops.sparse import SparseMatrix, entry_dots

_LOG_REACH = 14


class Adjacency:
    """Ã for S sets of weights, ready to multiply tensors of shape (N, S, F) or (N, 1, F)."""

    def __init__(self, looped: SparseMatrix) -> None:
        self._looped = looped

    @cached_property
    def degree(self) -> Tensor:
        return self.multiply(self._looped.values.new_ones(self._looped.pattern.shape[0], 1, 1))

    @cached_property
    def inverse_root_degree(self) -> Tensor:
        # A degree is 0 only where a node's own loop weighs 0.
        return torch.where(self.degree > 0, self.degree, 1).rsqrt()

    @cached_property
    def normalised(self) -> SparseMatrix:
        return self._scaled(1.0)

    def multiply(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        """Ã x + `plus`."""
        return self._looped.times(x, plus)

    def propagate(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        """Â x + `plus`."""
        return self.normalised.times(x, plus)

    def neighbour_mean(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        """A x over the degree in A, for loops of weight 1. Degrees below 1 fade the mean out."""
        x = x.contiguous()
        total, scale = self.multiply(x, -x), (self.degree - 1).clamp(min=1).reciprocal()
        return (total * scale if plus is None else torch.addcmul(plus, total, scale)).to(x.dtype)

    def pagerank(self, x: Tensor, steps: int, teleport: float) -> Tensor:
        """Personalised PageRank: Z ← (1 − α) Â Z + α X from Z = X, with α the `teleport`."""
        spread, z, home = self._scaled(1 - teleport), x, teleport * x
        for _ in range(steps):
            z = spread.times(z, home)
        return z

    def _scaled(self, factor: float) -> SparseMatrix:
        pattern, scale = self._looped.pattern, self.inverse_root_degree
        scales = entry_dots(pattern, factor / (1 + pattern.mirrored) * scale, scale)
        return SparseMatrix(pattern, scales * self._looped.values)


def adjacency_of(graph: dgl.DGLGraph, weight: Tensor | None, like: Tensor) -> Adjacency:
    """`weight` is (E,) or (E, S), or None for ones. `like` gives the dtype and the device."""
    like = at_least_float32(like.new_empty(0))
    if weight is None:
        return _unweighted(graph, like.device, like.dtype)
    pattern = _looped_pattern(graph, like.device)
    weight = (weight if weight.ndim == 2 else weight[:, None]).to(like)
    loops = like.new_ones(len(pattern) - len(weight), weight.shape[1])
    return Adjacency(SparseMatrix(pattern, torch.cat([weight, loops])))


@once_per_graph
def _unweighted(graph: dgl.DGLGraph, device: torch.device, dtype: torch.dtype) -> Adjacency:
    pattern = _looped_pattern(graph, device)
    ones = torch.ones(len(pattern), 1, device=device, dtype=dtype)
    adjacency = Adjacency(SparseMatrix(pattern, ones))
    _ = adjacency.normalised  # now, since what inference mode makes cannot serve in training
    return adjacency


@once_per_graph
def _looped_pattern(graph: dgl.DGLGraph, device: torch.device) -> COO:
    source, target = _looped_edges(graph)
    return COO(target.to(device), source.to(device), (graph.num_nodes(), graph.num_nodes()))


@once_per_graph
def lacks_self_loop(graph: dgl.DGLGraph) -> Tensor:
    source, target = graph.edges()
    lacks = torch.ones(graph.num_nodes(), dtype=torch.bool, device=graph.device)
    lacks[source[source == target]] = False
    return lacks


def _looped_edges(graph: dgl.DGLGraph) -> tuple[Tensor, Tensor]:
    source, target = graph.edges()
    nodes = lacks_self_loop(graph).nonzero().flatten().to(graph.idtype)
    return torch.cat([source, nodes]), torch.cat([target, nodes])


def with_self_loops(
    graph: dgl.DGLGraph, edge_weight: Tensor | None = None
) -> tuple[dgl.DGLGraph, Tensor | None]:
    """Ã as a graph and its weights, for DGL's own layers."""
    looped = _looped_graph(graph) or graph
    if edge_weight is not None:
        ones = edge_weight.new_ones(looped.num_edges() - len(edge_weight), *edge_weight.shape[1:])
        edge_weight = torch.cat([edge_weight, ones])
    return looped, edge_weight


@once_per_graph
def _looped_graph(graph: dgl.DGLGraph) -> dgl.DGLGraph | None:
    """None if the graph has all its loops."""
    edges = _looped_edges(graph)
    has_all = len(edges[0]) == graph.num_edges()
    return None if has_all else dgl.graph(edges, num_nodes=graph.num_nodes())


class Pairs(Protocol):
    def adjacency(self, pair_weights: Tensor) -> Adjacency: ...


class PairGraph:
    """Unordered pairs as a graph, for many different weightings."""

    def __init__(self, high: Tensor, low: Tensor, num_nodes: int) -> None:
        self.num_nodes, nodes = num_nodes, torch.arange(num_nodes).to(high)
        self._pattern = self._mirrored(torch.cat([high, nodes]), torch.cat([low, nodes]))

    @classmethod
    def of(cls, keys: Keys, num_nodes: int) -> "PairGraph":
        pairs = COO.of_pairs(keys, num_nodes)
        return cls(pairs.rows, pairs.columns, num_nodes)

    def adjacency(self, pair_weights: Tensor) -> Adjacency:
        """For weights (P,) or (P, S). A pair that weighs 0 in every set may get no gradient."""
        weights = pair_weights if pair_weights.ndim == 2 else pair_weights[:, None]
        pattern, count = self._pattern, len(weights)
        if pattern.rows.device != weights.device:
            ends = (ids.to(weights.device) for ids in (pattern.rows, pattern.columns))
            pattern = self._pattern = self._mirrored(*ends)
        live = live_pairs(weights)
        if live is not None:
            ends = (rows_then(ids, live, ids[count:]) for ids in (pattern.rows, pattern.columns))
            pattern = self._mirrored(*ends)
        return Adjacency(SparseMatrix(pattern, with_loops(weights, live, self.num_nodes)))

    def _mirrored(self, rows: Tensor, columns: Tensor) -> COO:
        return COO(rows, columns, (self.num_nodes, self.num_nodes), mirrored=True)


def steps_to_spread(num_nodes: int, num_pairs: float, most: int) -> int:
    """How many steps of propagation a graph needs: the denser it is, the fewer."""
    mean_degree = max(2 * num_pairs / max(num_nodes, 1), 2)
    return min(max(round(_LOG_REACH / math.log(mean_degree)), 2), most)
