"""Ω V and the row sums of Ω for any kernel, within each graph of a batch, in linear memory.

Only the order of the sums is chosen here. What Ω is comes from the kernel's `weights` alone.

Shapes: query, key and value are (N, H, F). Queries and keys are scaled to unit length per row.
`graph_sizes` lists the node count of each graph, as `batch_num_nodes()` does; None is one graph.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import dgl
import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.sigmoid_product import sigmoid_product
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl._runtime.stand_ins import count_nodes, mean_over_nodes, sum_over_nodes, weighted_rows
from dgl_gsl._runtime.workers import over_workers, require_own_nodes_only
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.sparse import sddmm, spmm

# A module with `weights(dots)`, as in `ops.kernels`.
Kernel: TypeAlias = Any
# With two types of node, the sizes of the sources and those of the destinations.
GraphSizes: TypeAlias = Tensor | tuple[Tensor, Tensor] | None
# Ω v and the row sums, for G groups (G, n, F) of q, k and v. The last argument, `present`
# (G, n, 1), is how many nodes a row stands for, and v is multiplied by it. It is 0 for padding.
Sums: TypeAlias = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]

_MOST_PAIRS_A_NODE = 96
_LEAST_VARIANCE = 1e-3
_TILE_ENTRIES = {"cpu": 1 << 20, "other": 1 << 24}
_FEWEST_TILE_ROWS = 32
_PROBES = np.linspace(-1, 1, 129)
_known_lines: dict[tuple[object, float], tuple[float, float] | None] = {}


def attention_sums(
    kernel: Kernel, query: Tensor, key: Tensor, value: Tensor, graph_sizes: GraphSizes = None
) -> tuple[Tensor, Tensor]:
    """Ω V of shape (N, H, F), and the row sums D of shape (N, H, 1)."""
    if isinstance(graph_sizes, tuple):
        require_own_nodes_only("a batch of graphs")
        of_keys, of_queries = (sizes.tolist() for sizes in graph_sizes)
        parts = zip(query.split(of_queries), key.split(of_keys), value.split(of_keys), strict=True)
        weighted, total = map(
            torch.cat, zip(*(attention_sums(kernel, *x) for x in parts), strict=True)
        )
        return weighted, total
    with torch.autocast(value.device.type, enabled=False):
        q, v = l2_normalize(at_least_float32(query)), at_least_float32(value)
        k = q if key is query else l2_normalize(at_least_float32(key))
        inputs = q, k, weighted_rows(v), weighted_rows(v.new_ones(*v.shape[:2], 1))
        if graph_sizes is not None and len(graph_sizes) > 1:
            return _sums_in_a_batch(kernel, inputs, graph_sizes)
        weighted, total = _sums_for(kernel, q, k)(*(x.transpose(0, 1) for x in inputs))
        return weighted.transpose(0, 1), total.transpose(0, 1)


def attention_rows(
    kernel: Kernel, query: Tensor, key: Tensor, nodes: Tensor, graph_sizes: Tensor | None = None
) -> Tensor:
    """The rows of D⁻¹ Ω for `nodes`, of shape (len(nodes), H, N)."""
    dots = torch.einsum("ihf,jhf->ihj", l2_normalize(query[nodes]), l2_normalize(key))
    omega = kernel.weights(dots)
    if graph_sizes is not None:
        graph_of_node = torch.repeat_interleave(graph_sizes.to(omega.device))
        omega = omega * (graph_of_node[nodes, None, None] == graph_of_node)
    return divide_by_row_sums(omega, omega.sum(dim=-1, keepdim=True))


def divide_by_row_sums(weighted: Tensor, total: Tensor) -> Tensor:
    """D⁻¹ Ω V, whatever the kernel's scale. A row of Ω that is all zeros gives zeros."""
    return (
        weighted
        * torch.where(total > 2 * torch.finfo(total.dtype).tiny ** 0.5, total, 1).reciprocal()
    )


def least_row_sum(dtype: torch.dtype) -> float:
    """Summed in linear time, a row whose keys all point away from its query is only rounding."""
    return torch.finfo(dtype).eps ** 0.5


class Positions(NamedTuple):
    """Fixed queries and keys (N, 1, P), and the variance λ along their first principal axis.

    On centred values, D⁻¹ Ω has eigenvalues of up to about slope · λ, which is often below 0.1.
    """

    rows: Tensor
    variance: Tensor

    @classmethod
    def of(cls, positions: Tensor) -> "Positions":
        with torch.autocast(positions.device.type, enabled=False):
            unit = l2_normalize(at_least_float32(positions))
            centred = unit - mean_over_nodes(unit)
            covariance = sum_over_nodes(lambda x: x.T @ x, centred) / count_nodes(unit)
            variance = torch.linalg.eigvalsh(covariance)[-1]
        return cls(unit[:, None], variance.clamp(min=_LEAST_VARIANCE))


@eager
def straight_line(kernel: Kernel) -> tuple[float, float] | None:
    """(a, b) if the kernel's weights are a + b x, whatever its class."""
    weights = kernel.weights
    if getattr(weights, "__module__", None) != "dgl_gsl.ops.kernels" or isinstance(
        kernel.slope, Tensor
    ):
        return _line_through(_probed(kernel))
    key = weights.__func__, kernel.slope  # all that our own kernels depend on
    if key not in _known_lines:
        _known_lines[key] = _line_through(_probed(kernel))
    return _known_lines[key]


def _line_through(found: np.ndarray | None) -> tuple[float, float] | None:
    if found is None:
        return None
    a, b = float(found[0] + found[-1]) / 2, float(found[-1] - found[0]) / 2
    return (a, b) if _are_equal(found, a + b * _PROBES) else None


def _may_learn(kernel: Kernel) -> bool:
    return any(True for _ in chain(kernel.parameters(), kernel.buffers()))


def _probed(kernel: Kernel) -> np.ndarray | None:
    """ω across [−1, 1]. None if it learns, since a shortcut would then lose gradients."""
    if _may_learn(kernel):
        return None
    try:
        found = kernel.weights(torch.tensor(_PROBES, device="cpu")[None, None])
    except RuntimeError:  # it holds tensors of another type or device, which the general sums suit
        return None
    return None if found.requires_grad else np.array(found.flatten().tolist())


def _are_equal(found: np.ndarray, expected: np.ndarray) -> bool:
    return bool(abs(found - expected).max() <= 1e-13 * abs(expected).max())


@eager
def _sums_for(kernel: Kernel, q: Tensor, k: Tensor) -> Sums:
    if (line := straight_line(kernel)) is not None:
        return partial(_linear_sums, *line)
    require_own_nodes_only("a kernel that is no straight line, such as the advanced one")
    found = _probed(kernel) if takes(q) and len(q) == len(k) else None
    if found is not None and _are_equal(found, 1 / (1 + np.exp(-_PROBES))):
        return _sigmoid_sums
    return partial(_tiled_sums, kernel.weights)


def _linear_sums(
    a: float, b: float, q: Tensor, k: Tensor, v: Tensor, present: Tensor
) -> tuple[Tensor, Tensor]:
    """Σⱼ (a + b qᵢ · kⱼ) vⱼ = a Σⱼ vⱼ + b qᵢ (Kᵀ V), and the same with 1 for vⱼ."""
    by_key = torch.cat([k.mT @ v, k.mT @ present], dim=2)
    plain = torch.cat([x.sum(dim=1, keepdim=True) for x in (v, present)], dim=2)
    sums = over_workers(torch.cat([b * by_key, a * plain], dim=1))
    weighted, total = (
        torch.baddbmm(part[:, -1:], q, part[:, :-1]) for part in sums.split([v.shape[2], 1], dim=2)
    )
    return weighted, total.clamp(min=a * least_row_sum(total.dtype))


def _tiled_sums(
    weights: Callable[[Tensor], Tensor], q: Tensor, k: Tensor, v: Tensor, present: Tensor
) -> tuple[Tensor, Tensor]:
    """A few rows of Ω at a time. The backward pass computes them again."""
    v = torch.cat([v, present], dim=2)

    def of_rows(rows: Tensor) -> Tensor:
        return weights(rows @ k.mT) @ v

    entries = _TILE_ENTRIES["cpu" if q.is_cpu else "other"]
    tiles = q.split(max(entries // max(k.shape[:2].numel(), 1), _FEWEST_TILE_ROWS), dim=1)
    both = torch.cat([checkpoint(of_rows, rows, use_reentrant=False) for rows in tiles], dim=1)
    return both[..., :-1], both[..., -1:]


@eager
def _sigmoid_sums(q: Tensor, k: Tensor, v: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    both = sigmoid_product(q, k, v, present)
    return both[..., :-1], both[..., -1:]


@eager
def _sums_in_a_batch(
    kernel: Kernel, inputs: tuple[Tensor, ...], graph_sizes: Tensor
) -> tuple[Tensor, Tensor]:
    require_own_nodes_only("a batch of graphs")
    (q, k, v, ones), sizes = inputs, graph_sizes.tolist()
    if not are_small(graph_sizes):
        return _sums_by_graph(
            _sums_for(kernel, q, k), inputs, graph_sizes.to(v.device, torch.int64)
        )
    pairs = _complete_graphs(tuple(sizes))
    omega = kernel.weights(sddmm(pairs, k, q))
    return spmm(pairs, v, omega), spmm(pairs, ones, omega)


def are_small(graph_sizes: GraphSizes) -> bool:
    """Whether Ω itself is smaller than the sums that would stand for it."""
    if not isinstance(graph_sizes, Tensor):
        return False
    sizes = graph_sizes.tolist()
    return sum(size * size for size in sizes) <= _MOST_PAIRS_A_NODE * sum(sizes)


@lru_cache(maxsize=1)  # for the next layer
@torch.inference_mode(False)
def _complete_graphs(sizes: tuple[int, ...]) -> dgl.DGLGraph:
    counts = np.array(sizes)
    lengths, firsts = counts.repeat(counts), (counts.cumsum() - counts).repeat(counts)
    target = np.arange(len(lengths)).repeat(lengths)
    source = np.arange(len(target)) - (lengths.cumsum() - lengths - firsts).repeat(lengths)
    return dgl.graph((torch.from_numpy(source), torch.from_numpy(target)), num_nodes=len(lengths))


def _sums_by_graph(sums: Sums, inputs: tuple[Tensor, ...], sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Pad graphs of like size to one length, so that padding at most doubles the rows."""
    heads = inputs[0].shape[1]
    starts = sizes.cumsum(0) - sizes
    size_class = sizes.clamp(min=1).log2().ceil()
    node_lists, results = [], []
    for chosen in size_class == size_class.unique()[:, None]:
        offsets = torch.arange(int(sizes[chosen].max()), device=sizes.device)
        present = offsets < sizes[chosen, None]
        nodes = (starts[chosen, None] + offsets) * present
        groups = [(x[nodes] * present[..., None, None]).transpose(1, 2) for x in inputs]
        both = torch.cat(sums(*(x.flatten(0, 1) for x in groups)), dim=-1)
        results.append(both.unflatten(0, (len(nodes), heads)).transpose(1, 2)[present])
        node_lists.append(nodes[present])
    both = torch.cat(results)[torch.cat(node_lists).argsort()]
    return both[..., :-1], both[..., -1:]
