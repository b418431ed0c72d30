"""Graph convolution over weighted edges.

    Ã = A + I,    D̃ᵢᵢ = Σⱼ Ãᵢⱼ,    Â = D̃^-½ Ã D̃^-½

The edge j → i holds Aᵢⱼ ≥ 0, and duplicate edges add up. A node that has a self-loop keeps it in
place of its entry of I, so adding loops beforehand changes nothing. Gradients reach the weights
through D̃ too. Time is O((N + E) F). The graph may stay on the CPU while the features are on a GPU.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias
from weakref import ref

import dgl
import torch
from torch import Tensor

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.formats import COO, coo_of, csr_of
from dgl_gsl._cpu.sparse import SparseMatrix
from dgl_gsl._cpu.streaming import RowBatches, StreamedMatrix
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.held import can_be_held
from dgl_gsl._runtime.memo import is_constant, once_per_graph, remembered
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.ops.devices import with_edges
from dgl_gsl.ops.sparse import spmm

# A DGLGraph, or one of the accelerator's two forms of its edges.
Edges: TypeAlias = dgl.DGLGraph | COO | RowBatches
# (x, plus) ↦ M x + plus
Product: TypeAlias = Callable[[Tensor, Tensor | None], Tensor]

_LOG_REACH = 14


class Adjacency:
    """Ã = A + diag(`loops`) for S weightings, ready to multiply tensors (N, S, F) or (N, 1, F).

    `weight` is (E, S), or None for ones. `loops` is (N, 1), or (0, 1) between two types of node.
    It gives the dtype and the device.
    """

    def __init__(self, edges: Edges, weight: Tensor | None, loops: Tensor) -> None:
        self.edges, self.weight, self.loops = edges, weight, loops
        is_graph = isinstance(edges, dgl.DGLGraph)
        self.shape = (edges.num_dst_nodes(), edges.num_src_nodes()) if is_graph else edges.shape  # type: ignore[union-attr]

    @cached_property
    def degree(self) -> Tensor:
        return self.multiply(self.loops.new_ones(self.shape[1], 1, 1))

    @cached_property
    def inverse_root_degree(self) -> Tensor:
        # A degree is 0 only where a node's own loop weighs 0.
        return torch.where(self.degree > 0, self.degree, 1).rsqrt()

    def scales(self) -> tuple[Tensor, Tensor]:
        """The two diagonals of Â = diag(left) Ã diag(right)."""
        return self.inverse_root_degree, self.inverse_root_degree

    @eager
    def multiply(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        """Ã x + `plus`."""
        return self._apply(self._unscaled, x, plus)

    @eager
    def propagate(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        """Â x + `plus`."""
        return self._apply(self._normalised, x, plus)

    @eager
    def neighbour_mean(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        """A x over the degree in A, for loops of weight 1. Degrees below 1 fade the mean out."""
        mean = self._apply(self._without_identity, x, None)
        mean = mean.mul_((self.degree - 1).clamp(min=1).reciprocal())
        return mean if plus is None else mean.add_(plus)

    @eager
    def pagerank(self, x: Tensor, steps: int, teleport: float) -> Tensor:
        """Personalised PageRank: Z ← (1 − α) Â Z + α X from Z = X, with α the `teleport`."""
        left, right = self.scales()
        spread, x = self._product(self.loops, ((1 - teleport) * left, right)), x.contiguous()
        z = x / teleport  # in units of α, so that α X need not be stored beside X
        for _ in range(steps):
            z = self._apply(spread, z, x)
        return teleport * z

    @cached_property
    def _unscaled(self) -> Product:
        return self._product(self.loops)

    @cached_property
    def _normalised(self) -> Product:
        return self._product(self.loops, self.scales())

    @cached_property
    @torch.inference_mode(False)
    def _without_identity(self) -> Product:
        return self._product(self.loops - 1)

    def _product(self, diagonal: Tensor, scales: tuple[Tensor, Tensor] | None = None) -> Product:
        """With diag(left) (A + diag(`diagonal`)) diag(right)."""
        edges, weight = self.edges, self.weight
        if not isinstance(edges, dgl.DGLGraph):
            return _accelerated_product(edges, weight, diagonal, scales)

        def product(x: Tensor, plus: Tensor | None) -> Tensor:
            x = x if scales is None else scales[1] * x
            out = spmm(edges, x, weight)
            if len(diagonal):
                out = out.addcmul(diagonal[..., None], x[: len(diagonal)])
            out = out if scales is None else scales[0] * out
            return out if plus is None else out + plus

        return product

    def _apply(self, product: Product, x: Tensor, plus: Tensor | None) -> Tensor:
        dtype = self.loops.dtype
        return product(x.to(dtype), None if plus is None else plus.to(dtype)).to(x.dtype)


def _accelerated_product(
    edges: COO | RowBatches,
    weight: Tensor | None,
    diagonal: Tensor,
    scales: tuple[Tensor, Tensor] | None,
) -> Product:
    matrix: SparseMatrix | StreamedMatrix
    if isinstance(edges, RowBatches):
        matrix = StreamedMatrix(edges, weight, diagonal)
    else:
        values = diagonal.new_ones(len(edges), 1) if weight is None else weight
        matrix = SparseMatrix(edges, values, diagonal)
    return (matrix if scales is None else matrix.scaled(*(x[..., 0] for x in scales))).spmm


@eager
def adjacency_of(
    graph: Edges, weight: Tensor | None, like: Tensor, batch_size: int | None = None
) -> Adjacency:
    """`weight` is (E,) or (E, S), or None for ones. `like` gives the dtype and the device.

    The accelerator keeps copies of the weights. With a `batch_size`, which is for inference, it
    keeps only those of so many nodes at a time. DGL's kernels keep none.
    """
    like = at_least_float32(like.new_empty(0))
    is_whole = isinstance(graph, dgl.DGLGraph) and batch_size is None
    if weight is not None and is_whole and takes(like) and is_constant(weight):
        return remembered(_of_a_copy, ref(graph), weight, like.dtype)
    return _adjacency(graph, weight, like, batch_size)


def _of_a_copy(graph: Callable[[], Edges], weight: Tensor, dtype: torch.dtype) -> Adjacency:
    """What is remembered must hold neither the weights nor their graph, which may hold them."""
    adjacency = _adjacency(graph(), weight.clone(), torch.empty(0, dtype=dtype, device="cpu"), None)
    _ = adjacency._normalised
    return adjacency


def _adjacency(
    graph: Edges, weight: Tensor | None, like: Tensor, batch_size: int | None
) -> Adjacency:
    if weight is not None:
        weight = (weight if weight.ndim == 2 else weight[:, None]).to(like)
    if not isinstance(graph, dgl.DGLGraph):  # from a `PairGraph`, which leaves the loops to us
        return Adjacency(graph, weight, like.new_ones(graph.shape[0], 1))
    if takes(like) and weight is None and batch_size is None:
        return _unweighted(graph, like.dtype)
    loops = _missing_loops(graph, like.device, like.dtype)
    return Adjacency(edges_for(graph, like, batch_size), weight, loops)


def edges_for(graph: dgl.DGLGraph, like: Tensor, batch_size: int | None = None) -> Edges:
    if not takes(like):
        return graph
    return coo_of(graph) if batch_size is None else RowBatches(csr_of(graph), batch_size)


@once_per_graph
def _unweighted(graph: dgl.DGLGraph, dtype: torch.dtype) -> Adjacency:
    adjacency = Adjacency(coo_of(graph), None, _missing_loops(graph, torch.device("cpu"), dtype))
    _ = adjacency._normalised  # now, since what inference mode makes cannot serve in training
    return adjacency


@once_per_graph
def _missing_loops(graph: dgl.DGLGraph, device: torch.device, dtype: torch.dtype) -> Tensor:
    return lacks_self_loop(graph)[:, None].to(device, dtype)


@once_per_graph
def lacks_self_loop(graph: dgl.DGLGraph) -> Tensor:
    """For each destination."""
    source, target = graph.edges()
    lacks = torch.ones(graph.num_dst_nodes(), dtype=torch.bool, device=graph.device)
    lacks[source[source == target]] = False
    return lacks


@eager
def with_self_loops(
    graph: dgl.DGLGraph, edge_weight: Tensor | None = None
) -> tuple[dgl.DGLGraph, Tensor | None]:
    """Ã as a graph or block and its weights, for DGL's own layers."""
    looped = _looped_graph(graph) or graph
    if edge_weight is not None:
        ones = edge_weight.new_ones(looped.num_edges() - len(edge_weight), *edge_weight.shape[1:])
        edge_weight = torch.cat([edge_weight, ones])
    return looped, edge_weight


@once_per_graph
def _looped_graph(graph: dgl.DGLGraph) -> dgl.DGLGraph | None:
    """None if the graph has all its loops."""
    nodes = lacks_self_loop(graph).nonzero().flatten().to(graph.idtype)
    if len(nodes) == 0:
        return None
    return with_edges(graph, *(torch.cat([ids, nodes]) for ids in graph.edges()))


@can_be_held
def steps_to_spread(num_nodes: int, num_pairs: float, most: int) -> int:
    """How many steps of propagation a graph needs: the denser it is, the fewer."""
    mean_degree = max(2 * num_pairs / max(num_nodes, 1), 2)
    return min(max(round(_LOG_REACH / math.log(mean_degree)), 2), most)
