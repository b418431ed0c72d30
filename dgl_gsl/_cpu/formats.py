"""Where a sparse matrix has its entries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import output_buffer
from dgl_gsl._cpu.jit import cpu_kernel, has_compiled_loops
from dgl_gsl._cpu.sparse_loops import take_rows
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, decode

_MOST_ENTRIES = 2**31 - 1


@dataclass(frozen=True)
class CSR:
    """Row i has the `columns` from `starts[i]` to `starts[i + 1]`.

    `entries` says which entries these are, or is None if they were in this order already.
    """

    starts: Tensor
    columns: Tensor
    entries: Tensor | None

    def part(self, first: int, end: int) -> "CSR":
        assert self.entries is not None
        starts = self.starts[first : end + 1]
        span = slice(int(starts[0]), int(starts[-1]))
        return CSR(starts - starts[0], self.columns[span], self.entries[span])

    def take(self, values: Tensor) -> Tensor:
        """The entries' `values` (E, S) in the order of the rows."""
        if self.entries is None:
            return values
        if not has_compiled_loops(values):
            return values.index_select(0, self.entries)
        out = output_buffer((len(self.entries), values.shape[1]), values.dtype)
        take_rows(values, self.entries, out)
        return out


class COO:
    """Entry e lies in row `rows[e]` and column `columns[e]`. Entries may repeat, in any order.

    If `mirrored`, the matrix is M + Mᵀ, where M holds the entries.
    """

    @torch.inference_mode(False)
    def __init__(
        self, rows: Tensor, columns: Tensor, shape: tuple[int, int], mirrored: bool = False
    ) -> None:
        if max(len(rows), *shape) > _MOST_ENTRIES:
            raise DataError(f"A graph may have at most {_MOST_ENTRIES:,} nodes plus edges.")
        self.rows, self.columns = (
            ids.to(torch.int32, copy=ids.is_inference()) for ids in (rows, columns)
        )
        self.shape, self.mirrored = shape, mirrored

    @classmethod
    def of_pairs(
        cls, keys: Keys, num_nodes: int, device: torch.device | str = "cpu", mirrored: bool = False
    ) -> "COO":
        """Entry e lies in the row of pair e's higher end, and the column of its lower one."""
        low, high = (torch.from_numpy(end).to(device) for end in decode(keys, np.int32))
        return cls(high, low, (num_nodes, num_nodes), mirrored)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def transposed(self) -> "COO":
        """For a pattern that is not `mirrored`; one that is, is its own transpose."""
        return COO(self.columns, self.rows, (self.shape[1], self.shape[0]))

    @cached_property
    @torch.inference_mode(False)
    def by_row(self) -> CSR:
        if not has_compiled_loops(self.rows):
            return self._plain_by_row()
        starts = torch.zeros(self.shape[0] + 2, dtype=torch.int64, device="cpu")
        size = (len(self) * (1 + self.mirrored),)
        columns, entries = (output_buffer(size, torch.int32) for _ in range(2))
        _sort_by_row(self.rows, self.columns, self.mirrored, starts, columns, entries)
        return CSR(starts[:-1], columns, entries)

    def _plain_by_row(self) -> CSR:
        rows, columns = self.rows, self.columns
        if self.mirrored:
            rows, columns = (
                torch.stack(ends, 1).flatten() for ends in ((rows, columns), (columns, rows))
            )
        rows, order = rows.sort(stable=True)
        starts = torch.searchsorted(rows, torch.arange(self.shape[0] + 1).to(rows))
        return CSR(starts, columns[order], (order // (1 + self.mirrored)).int())


@cpu_kernel
def _sort_by_row(
    rows: np.ndarray,
    columns: np.ndarray,
    mirrored: bool,
    starts: np.ndarray,
    sorted_columns: np.ndarray,
    entries: np.ndarray,
) -> None:
    """A counting sort. `starts[i + 1]` is row i's cursor, so it ends where row i + 1 starts."""
    for entry in range(len(rows)):
        starts[rows[entry] + 2] += 1
        if mirrored:
            starts[columns[entry] + 2] += 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    for entry in range(len(rows)):
        i, j = rows[entry], columns[entry]
        for _ in range(1 + mirrored):
            place = starts[i + 1]
            sorted_columns[place], entries[place] = j, entry
            starts[i + 1] = place + 1
            i, j = j, i
