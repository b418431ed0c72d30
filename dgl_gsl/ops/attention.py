"""All-pair attention within each graph of a batch, for H heads.

Shapes: query, key and value are (N, H, F). Queries and keys are scaled to unit length per row.
`graph_sizes` lists the node count of each graph, as `batch_num_nodes()` does; None is one graph.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.formats import COO
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.ops.kernels import Kernel
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.sparse import SparseMatrix, entry_dots

_MOST_PAIRS_A_NODE = 96
_LEAST_VARIANCE = 1e-3


def attention_sums(
    kernel: Kernel, query: Tensor, key: Tensor, value: Tensor, graph_sizes: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Ω V of shape (N, H, F), and the row sums D of shape (N, H, 1)."""
    # Sums over all nodes overflow or lose their terms in half precision.
    with torch.autocast(value.device.type, enabled=False):
        q, k, v = (at_least_float32(x) for x in (query, key, value))
        inputs = (l2_normalize(q), l2_normalize(k), v, v.new_ones(*v.shape[:2], 1))
        if graph_sizes is not None and len(graph_sizes) > 1:
            sizes = graph_sizes.tolist()
            if sum(size * size for size in sizes) <= _MOST_PAIRS_A_NODE * len(v):
                return _sums_by_pair(kernel, inputs, _pairs_within(tuple(sizes), v.device))
            return _sums_by_graph(kernel, inputs, graph_sizes.to(v.device, torch.int64))
        weighted, total = kernel.sums(*(x.transpose(0, 1) for x in inputs))
        return weighted.transpose(0, 1), total.transpose(0, 1)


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
            centred = unit - unit.mean(dim=0)
            variance = torch.linalg.eigvalsh(centred.T @ centred / max(len(unit), 1))[-1]
        return cls(unit[:, None], variance.clamp(min=_LEAST_VARIANCE))


def divide_by_row_sums(weighted: Tensor, total: Tensor) -> Tensor:
    """D⁻¹ Ω V."""
    return weighted * total.clamp(min=least_row_sum(total.dtype)).reciprocal()


def least_row_sum(dtype: torch.dtype) -> float:
    """A row of Ω is all zeros only if every key points away from its query."""
    return torch.finfo(dtype).eps ** 0.5


def attention_rows(
    kernel: Kernel, query: Tensor, key: Tensor, nodes: Tensor, graph_sizes: Tensor | None = None
) -> Tensor:
    """The rows of D⁻¹ Ω for `nodes`, of shape (len(nodes), H, N)."""
    omega = kernel.weights(
        torch.einsum("ihf,jhf->ihj", l2_normalize(query[nodes]), l2_normalize(key))
    )
    if graph_sizes is not None:
        graph_of_node = torch.repeat_interleave(graph_sizes.to(omega.device))
        omega = omega * (graph_of_node[nodes, None, None] == graph_of_node)
    return divide_by_row_sums(omega, omega.sum(dim=-1, keepdim=True))


def _sums_by_pair(kernel: Kernel, inputs: tuple[Tensor, ...], pairs: COO) -> tuple[Tensor, Tensor]:
    """In small graphs Ω itself is smaller than the sums that would stand for it."""
    q, k, v, ones = inputs
    omega = SparseMatrix(pairs, kernel.weights(entry_dots(pairs, k, q)))
    return omega.times(v), omega.times(ones)


@lru_cache(maxsize=1)  # for the next layer
def _pairs_within(sizes: tuple[int, ...], device: torch.device) -> COO:
    counts = np.array(sizes)
    lengths, firsts = counts.repeat(counts), (counts.cumsum() - counts).repeat(counts)
    rows = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    columns = np.arange(len(rows)) - (lengths.cumsum() - lengths - firsts).repeat(lengths)
    shape = len(lengths), len(lengths)
    return COO(torch.from_numpy(rows).to(device), torch.from_numpy(columns).to(device), shape)


def _sums_by_graph(
    kernel: Kernel, inputs: tuple[Tensor, ...], sizes: Tensor
) -> tuple[Tensor, Tensor]:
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
        sums = torch.cat(kernel.sums(*(x.flatten(0, 1) for x in groups)), dim=-1)
        results.append(sums.unflatten(0, (len(nodes), heads)).transpose(1, 2)[present])
        node_lists.append(nodes[present])
    both = torch.cat(results)[torch.cat(node_lists).argsort()]
    return both[..., :-1], both[..., -1:]
