"""Where a sparse matrix has its entries. A graph's edge j → i is the entry (i, j)."""

from dataclasses import dataclass
from functools import cached_property

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import output_buffer
from dgl_gsl._cpu.jit import cpu_kernel
from dgl_gsl._cpu.sparse_loops import take_rows
from dgl_gsl._runtime.memo import once_per_graph
from dgl_gsl.errors import DataError

_MOST_ENTRIES = 2**31 - 1


@dataclass(frozen=True)
class CSR:
    """Row i has the columns `indices[indptr[i] : indptr[i + 1]]`.

    `entries` says which entries these are, or is None if they were in this order already.
    """

    indptr: Tensor
    indices: Tensor
    entries: Tensor | None

    def part(self, rows: slice) -> "CSR":
        assert self.entries is not None
        indptr = self.indptr[rows.start : rows.stop + 1]
        span = slice(int(indptr[0]), int(indptr[-1]))
        return CSR(indptr - indptr[0], self.indices[span], self.entries[span])

    def take(self, values: Tensor) -> Tensor:
        """The entries' `values` (E, S) in the order of the rows."""
        return values if self.entries is None else rows_at(values, self.entries)


class COO:
    """Entry e lies in row `rows[e]` and column `columns[e]`. Entries may repeat, in any order.

    If `symmetric`, the matrix is M + Mᵀ, where M holds the entries.
    """

    @torch.inference_mode(False)
    def __init__(
        self, rows: Tensor, columns: Tensor, shape: tuple[int, int], symmetric: bool = False
    ) -> None:
        if max(len(rows), *shape) > _MOST_ENTRIES:
            raise DataError(f"A graph may have at most {_MOST_ENTRIES:,} nodes or edges.")
        self.rows, self.columns = (
            ids.to("cpu", torch.int32, copy=ids.is_inference()) for ids in (rows, columns)
        )
        self.shape, self.symmetric = shape, symmetric

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def transposed(self) -> "COO":
        """For one that is not `symmetric`; one that is, is its own transpose."""
        return COO(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    @torch.inference_mode(False)
    def csr(self) -> CSR:
        indptr = torch.zeros(self.shape[0] + 2, dtype=torch.int64, device="cpu")
        size = (len(self) * (1 + self.symmetric),)
        indices, entries = (output_buffer(size, torch.int32) for _ in range(2))
        _sort_by_row(self.rows, self.columns, self.symmetric, indptr, indices, entries)
        return CSR(indptr[:-1], indices, entries)


@once_per_graph
def coo_of(graph: dgl.DGLGraph) -> COO:
    source, target = graph.edges()
    return COO(target, source, (graph.num_dst_nodes(), graph.num_src_nodes()))


@once_per_graph
def csr_of(graph: dgl.DGLGraph) -> CSR:
    """DGL's own compressed form of the incoming edges, which has no limit of size."""
    indptr, indices, entries = (x.cpu() for x in graph.adj_tensors("csc"))
    # No ids is DGL's way to say that the edges are in order already.
    entries = entries if len(entries) else torch.arange(len(indices), dtype=indices.dtype)
    return CSR(indptr.long(), indices, entries)


def rows_at(values: Tensor, chosen: Tensor) -> Tensor:
    """`values[chosen]`, without autograd."""
    out = output_buffer((len(chosen), values.shape[1]), values.dtype)
    take_rows(values, chosen, out)
    return out


@cpu_kernel
def _sort_by_row(
    rows: np.ndarray,
    columns: np.ndarray,
    symmetric: bool,
    indptr: np.ndarray,
    indices: np.ndarray,
    entries: np.ndarray,
) -> None:
    """A counting sort. `indptr[i + 1]` is row i's cursor, so it ends where row i + 1 starts."""
    for entry in range(len(rows)):
        indptr[rows[entry] + 2] += 1
        if symmetric:
            indptr[columns[entry] + 2] += 1
    for i in range(1, len(indptr)):
        indptr[i] += indptr[i - 1]
    for entry in range(len(rows)):
        i, j = rows[entry], columns[entry]
        for _ in range(1 + symmetric):
            cursor = indptr[i + 1]
            indices[cursor], entries[cursor] = j, entry
            indptr[i + 1] = cursor + 1
            i, j = j, i
