"""`spmm` for inference on graphs of any size: a batch of rows at a time, and without gradients.

Beside its input and output, a pass stores one batch of values, where a `SparseMatrix` stores
several copies of them all.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like, output_buffer
from dgl_gsl._cpu.formats import CSR, rows_at
from dgl_gsl._cpu.sparse import sum_rows
from dgl_gsl._runtime.chunks import chunks


@dataclass(frozen=True)
class RowBatches:
    """A square matrix's entries, to be read `batch_size` rows at a time."""

    csr: CSR
    batch_size: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.csr.indptr) - 1, len(self.csr.indptr) - 1


@dataclass(frozen=True)
class StreamedMatrix:
    """As `SparseMatrix`. With no `values`, they are ones."""

    batches: RowBatches
    values: Tensor | None
    diagonal: Tensor | None
    left: Tensor | None = None
    right: Tensor | None = None

    def scaled(self, left: Tensor, right: Tensor) -> "StreamedMatrix":
        diagonal = None if self.diagonal is None else self.diagonal * right
        return replace(self, diagonal=diagonal, left=left, right=right)

    def spmm(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        x = x if x.is_contiguous() else buffer_like(x).copy_(x)
        samples = max(x.shape[1], 1 if self.values is None else self.values.shape[1])
        out = output_buffer((len(x), samples, x.shape[2]), x.dtype)
        for rows in chunks(len(x), self.batches.batch_size):
            part = self.batches.csr.part(rows)
            own = None if self.diagonal is None else self.diagonal[rows, :, None] * x[rows]
            summed = sum_rows(part, self._values_of(part, x), None, x, own, samples)
            left = x.new_ones(()) if self.left is None else self.left[rows, :, None]
            start = x.new_zeros(()) if plus is None else plus[rows]
            torch.addcmul(start.detach(), left.detach(), summed, out=out[rows])
        return out

    def _values_of(self, part: CSR, like: Tensor) -> Tensor:
        values = None if self.values is None else part.take(self.values)
        if self.right is None:
            return like.new_ones(len(part.indices), 1) if values is None else values
        scales = rows_at(self.right, part.indices)
        return scales if values is None else scales.mul_(values)
