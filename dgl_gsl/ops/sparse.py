"""Sparse matrices with S sets of values, and the two passes over their entries.

    times:       out[i, s] = initial[i, s] + Σ over entries e = (i, j) of values[e, s] x[j, s]
    entry_dots:  out[e, s] = x[j, s] · y[i, s]

Shapes: x and y are (N, S, F), and values is (E, S); an S of 1 is shared by all sets. Each pass is
the other's gradient. Time is O(E S F), and nothing of that size is stored. The plain twins serve
every device but the CPU.
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl._cpu import sparse_loops
from dgl_gsl._cpu.buffers import buffer_like, output_buffer
from dgl_gsl._cpu.formats import COO, CSR
from dgl_gsl._cpu.jit import has_compiled_loops
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.ops.pairs import Keys

_GATHERED_AT_ONCE = 1 << 25


class SparseMatrix:
    """Keeps its values in the order of the rows and of the columns, so reuse is cheap."""

    def __init__(self, pattern: COO, values: Tensor) -> None:
        self.pattern, self.values = pattern, at_least_float32(values)

    def times(self, x: Tensor, initial: Tensor | None = None) -> Tensor:
        samples = max(self.values.shape[1], x.shape[1])
        initial = None if initial is None else initial.to(self.values.dtype)
        wide = x.to(self.values.dtype)
        return _Product.apply(self, self.values, wide, initial, samples).to(x.dtype)

    @property
    def transposed(self) -> "SparseMatrix":
        return self if self.pattern.mirrored else self._transposed

    @cached_property
    def _transposed(self) -> "SparseMatrix":
        return SparseMatrix(self.pattern.transposed, self.values)

    @cached_property
    @torch.inference_mode(False)
    def values_by_row(self) -> Tensor:
        return self.pattern.by_row.take(self.values.detach())


def entry_dots(pattern: COO, x: Tensor, y: Tensor) -> Tensor:
    """In a mirrored pattern, an entry has the sum of both its directions."""
    wide = at_least_float32(x)
    return _Dots.apply(pattern, wide, y.to(wide.dtype)).to(x.dtype)


def pair_dots(x: Tensor, keys: Keys) -> Tensor:
    """x[u] · x[v] for each pair; x is (N, F)."""
    return entry_dots(COO.of_pairs(keys, len(x), x.device), x[:, None], x[:, None])[:, 0]


def plain_product(matrix: SparseMatrix, x: Tensor, initial: Tensor | None, samples: int) -> Tensor:
    rows, values = matrix.pattern.by_row, matrix.values_by_row
    count = max(values.shape[1], x.shape[1])
    sets = zip(x.expand(-1, count, -1).unbind(1), values.expand(-1, count).unbind(1), strict=True)
    bags: dict[str, Any] = {"offsets": rows.starts[:-1].to(rows.columns), "mode": "sum"}
    parts = [
        F.embedding_bag(rows.columns, h.contiguous(), per_sample_weights=w.contiguous(), **bags)
        for h, w in sets
    ]
    out = torch.stack(parts, dim=1).sum_to_size(len(parts[0]), samples, x.shape[2])
    return out if initial is None else out + initial


def plain_dots(pattern: COO, x: Tensor, y: Tensor) -> Tensor:
    def dots(rows: Tensor, columns: Tensor) -> Tensor:
        return (x.index_select(0, columns) * y.index_select(0, rows)).sum(dim=-1)

    step = max(_GATHERED_AT_ONCE // (max(x.shape[1], y.shape[1]) * x.shape[2]), 1)
    runs = zip(pattern.rows.split(step), pattern.columns.split(step), strict=True)
    return torch.cat([dots(i, j) + dots(j, i) if pattern.mirrored else dots(i, j) for i, j in runs])


def compiled_product(
    matrix: SparseMatrix, x: Tensor, initial: Tensor | None, samples: int
) -> Tensor:
    pattern = matrix.pattern
    if x.shape[2] > 1:
        return sum_rows(pattern.by_row, matrix.values_by_row, x, initial, samples)
    # Degrees and their gradients are not worth a sort.
    out = output_buffer((pattern.shape[0], samples, 1), x.dtype)
    out = out.zero_() if initial is None else out.copy_(initial)
    sparse_loops.scatter(pattern.rows, pattern.columns, pattern.mirrored, matrix.values, x, out)
    return out


def sum_rows(rows: CSR, values: Tensor, x: Tensor, initial: Tensor | None, samples: int) -> Tensor:
    """The product on the CPU, for `values` in the order of the rows."""
    out = output_buffer((len(rows.starts) - 1, samples, x.shape[2]), x.dtype)
    initial, threads = x[:0] if initial is None else initial, torch.get_num_threads()
    sparse_loops.sum_rows(rows.starts, rows.columns, values, x, initial, out, threads)
    return out


def compiled_dots(pattern: COO, x: Tensor, y: Tensor) -> Tensor:
    out = output_buffer((len(pattern), max(x.shape[1], y.shape[1])), x.dtype)
    sparse_loops.dot_entries(pattern.rows, pattern.columns, pattern.mirrored, x, y, out)
    return out


def compiled_gradients(matrix: SparseMatrix, x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    """Those of the values and of x in a mirrored product, from one pass over the rows of `grad`."""
    rows, values = matrix.pattern.by_row, matrix.values_by_row
    of_x, by_place = buffer_like(x), buffer_like(values)
    given = rows.starts, rows.columns, values, grad, x
    sparse_loops.sum_and_dot_rows(*given, of_x, by_place, torch.get_num_threads())
    of_values = buffer_like(matrix.values).zero_()
    sparse_loops.add_to_rows(by_place, rows.entries, of_values)
    return of_values, of_x


def _has_joint_gradients(matrix: SparseMatrix, x: Tensor, grad: Tensor) -> bool:
    is_in_each_set = matrix.values.shape[1] == grad.shape[1] >= x.shape[1]
    is_wide_and_mirrored = x.shape[2] > 1 and matrix.pattern.mirrored
    is_first_order = not torch.is_grad_enabled()
    return is_in_each_set and is_wide_and_mirrored and is_first_order and has_compiled_loops(x)


def _passes(x: Tensor) -> tuple[Any, Any]:
    return (
        (compiled_product, compiled_dots) if has_compiled_loops(x) else (plain_product, plain_dots)
    )


class _Product(torch.autograd.Function):
    """With `samples` = 1, the sets' products are added up."""

    @staticmethod
    def forward(
        ctx: Any,
        matrix: SparseMatrix,
        values: Tensor,
        x: Tensor,
        initial: Tensor | None,
        samples: int,
    ) -> Tensor:
        ctx.matrix, ctx.samples = matrix, x.shape[1]
        ctx.save_for_backward(values, x if ctx.needs_input_grad[1] else None)
        return _passes(x)[0](matrix, x, initial, samples)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values, x = ctx.saved_tensors
        _, needs_values, needs_x, needs_initial, _ = ctx.needs_input_grad
        grad = grad.contiguous()
        if needs_values and needs_x and _has_joint_gradients(ctx.matrix, x, grad):
            both = compiled_gradients(ctx.matrix, x, grad)
            return None, *both, grad if needs_initial else None, None
        return (
            None,
            _Dots.apply(ctx.matrix.pattern, x, grad) if needs_values else None,
            _Product.apply(ctx.matrix.transposed, values, grad, None, ctx.samples)
            if needs_x
            else None,
            grad if needs_initial else None,
            None,
        )


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: COO, x: Tensor, y: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(x, y)
        return _passes(x)[1](pattern, x, y)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y = ctx.saved_tensors
        _, needs_x, needs_y = ctx.needs_input_grad
        matrix = SparseMatrix(ctx.pattern, grad)
        return (
            None,
            _Product.apply(matrix.transposed, grad, y, None, x.shape[1]) if needs_x else None,
            _Product.apply(matrix, grad, x, None, y.shape[1]) if needs_y else None,
        )
