"""Stand-ins for `spmm` and `sddmm`. Each is the other's gradient.

Shapes: x and y are (N, S, F), and values is (E, S); an S of 1 is shared by all samples. Time is
O(E S F), and nothing of that size is stored.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dgl_gsl._cpu import sparse_loops
from dgl_gsl._cpu.buffers import buffer_like, output_buffer
from dgl_gsl._cpu.formats import COO, CSR, rows_at
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.lanes import lanes_for
from dgl_gsl._runtime.eager import eager


class SparseMatrix:
    """The entries' `values`, plus a `diagonal` (n, S). It keeps them sorted, so reuse is cheap."""

    def __init__(self, coo: COO, values: Tensor, diagonal: Tensor | None = None) -> None:
        assert diagonal is None or len(diagonal) <= min(coo.shape)  # the loops check no bounds
        self.coo, self.values, self.diagonal = coo, values, diagonal

    def scaled(self, left: Tensor, right: Tensor) -> "SparseMatrix":
        """diag(left) M diag(right), for scales (n, S). A symmetric M must stay symmetric."""
        values = _scaled_entries(self.values, left, right, self.coo)
        diagonal = self.diagonal
        if diagonal is not None:
            diagonal = diagonal * left[: len(diagonal)] * right[: len(diagonal)]
        return SparseMatrix(self.coo, values, diagonal)

    def spmm(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        if plus is not None:  # the loops check no bounds, and this refuses another shape
            plus = plus.expand(self.coo.shape[0], -1, x.shape[2])
        return self._product(x, plus, max(self.values.shape[1], x.shape[1]))

    def _product(self, x: Tensor, plus: Tensor | None, samples: int) -> Tensor:
        in_order = None if x.shape[2] == 1 else self.sorted_values
        return _Spmm.apply(self, self.values, self.diagonal, x, plus, in_order, samples)

    @property
    def transposed(self) -> "SparseMatrix":
        return self if self.coo.symmetric else self._transposed

    @cached_property
    def _transposed(self) -> "SparseMatrix":
        return SparseMatrix(self.coo.transposed, self.values, self.diagonal)

    @cached_property
    @torch.inference_mode(False)
    def sorted_values(self) -> Tensor:
        """Where the products' gradients gather in it, they are unsorted once for all of them."""
        csr = self.coo.csr
        if self.coo.symmetric and self.values.requires_grad:
            return selected(self.values, csr.entries)
        return csr.take(self.values.detach())


def _spread(grad: Tensor, needed: Any, values: Tensor, chosen: Tensor) -> tuple[Tensor]:
    out = buffer_like(values).zero_()
    sparse_loops.add_to_rows(grad, chosen, out)
    return (out,)


@Passes(rows_at, _spread).stand_in_for
def selected(values: Tensor, chosen: Any) -> Tensor:
    return values[chosen]


def sddmm(coo: COO, x: Tensor, y: Tensor) -> Tensor:
    """x[j] · y[i] for each entry (i, j). In a symmetric matrix, the sum of both its directions."""
    return _Sddmm.apply(coo, x, y)


def sum_rows(
    csr: CSR, values: Tensor, diagonal: Tensor | None, x: Tensor, plus: Tensor | None, samples: int
) -> Tensor:
    """The product without autograd, for `values` in the order of the rows."""
    out = output_buffer((len(csr.indptr) - 1, samples, x.shape[2]), x.dtype)
    matrix = csr.indptr, csr.indices, values, values[:0] if diagonal is None else diagonal
    plus = out[:0] if plus is None else plus[:1] if plus.stride(0) == 0 else plus  # a bias
    sparse_loops.sum_rows(*matrix, x, plus, out, *_machine(x))
    return out


def _machine(x: Tensor) -> tuple[int, Any]:
    return torch.get_num_threads(), lanes_for(x.shape[2])


def _scatter(matrix: SparseMatrix, x: Tensor, plus: Tensor | None, samples: int) -> Tensor:
    """The product at a width of 1. Degrees and their gradients are not worth a sort."""
    coo, diagonal = matrix.coo, matrix.diagonal
    out = output_buffer((coo.shape[0], samples, 1), x.dtype)
    out = out.zero_() if plus is None else out.copy_(plus)
    diagonal = matrix.values[:0] if diagonal is None else diagonal
    sparse_loops.scatter(coo.rows, coo.columns, coo.symmetric, matrix.values, diagonal, x, out)
    return out


def _joint_gradients(matrix: SparseMatrix, x: Tensor, grad: Tensor) -> tuple[Tensor | None, ...]:
    """Of the diagonal, x and the sorted values in a symmetric product, in one pass."""
    csr, values = matrix.coo.csr, matrix.sorted_values
    diagonal = values[:0] if matrix.diagonal is None else matrix.diagonal
    grad_x, grad_sorted = buffer_like(x), buffer_like(values)
    grad_diagonal = output_buffer((len(diagonal), values.shape[1]), x.dtype)
    given = csr.indptr, csr.indices, values, diagonal, grad, x
    sparse_loops.sum_and_dot_rows(*given, grad_x, grad_sorted, grad_diagonal, *_machine(x))
    return None if matrix.diagonal is None else grad_diagonal, grad_x, grad_sorted


def _has_joint_gradients(matrix: SparseMatrix, x: Tensor, grad: Tensor) -> bool:
    is_in_each_sample = matrix.values.shape[1] == grad.shape[1] >= x.shape[1]
    is_first_order = not torch.is_grad_enabled()
    return is_in_each_sample and is_first_order


class _Spmm(torch.autograd.Function):
    """With `samples` = 1, the samples' products are added up."""

    @staticmethod
    def forward(
        ctx: Any,
        matrix: SparseMatrix,
        values: Tensor,
        diagonal: Tensor | None,
        x: Tensor,
        plus: Tensor | None,
        sorted_values: Tensor | None,
        samples: int,
    ) -> Tensor:
        ctx.matrix, ctx.samples = matrix, x.shape[1]
        ctx.save_for_backward(values, diagonal, x if any(ctx.needs_input_grad[1:3]) else None)
        if sorted_values is None:
            return _scatter(matrix, x, plus, samples)
        return sum_rows(matrix.coo.csr, sorted_values, diagonal, x, plus, samples)

    @staticmethod
    @eager
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        matrix, (_, diagonal, x) = ctx.matrix, ctx.saved_tensors
        _, needs_values, needs_diagonal, needs_x, needs_plus, needs_sorted, _ = ctx.needs_input_grad
        grad = grad.contiguous()
        grad_plus = grad if needs_plus else None
        if needs_sorted and needs_x and _has_joint_gradients(matrix, x, grad):
            grad_diagonal, grad_x, grad_sorted = _joint_gradients(matrix, x, grad)
            return None, None, grad_diagonal, grad_x, grad_plus, grad_sorted, None
        return (
            None,
            sddmm(matrix.coo, x, grad) if needs_values else None,
            (x[: len(diagonal)] * grad[: len(diagonal)]).sum(dim=2) if needs_diagonal else None,
            matrix.transposed._product(grad, None, ctx.samples) if needs_x else None,
            grad_plus,
            None,
            None,
        )


class _Sddmm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, coo: COO, x: Tensor, y: Tensor) -> Tensor:
        ctx.coo, ctx.is_one_tensor = coo, x is y
        ctx.save_for_backward(x, y)
        out = output_buffer((len(coo), max(x.shape[1], y.shape[1])), x.dtype)
        sparse_loops.dot_entries(
            coo.rows, coo.columns, coo.symmetric, x, y, out, lanes_for(x.shape[2])
        )
        return out

    @staticmethod
    @eager
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y = ctx.saved_tensors
        _, needs_x, needs_y = ctx.needs_input_grad
        matrix = SparseMatrix(ctx.coo, grad)
        if ctx.is_one_tensor:  # adding the two sides afterwards costs more than either
            one_side = matrix._product(x, None, x.shape[1])
            return None, matrix.transposed._product(x, one_side, x.shape[1]), None
        return (
            None,
            matrix.transposed._product(y, None, x.shape[1]) if needs_x else None,
            matrix._product(x, None, y.shape[1]) if needs_y else None,
        )


def _scale_forward(values: Tensor, left: Tensor, right: Tensor, coo: COO) -> Tensor:
    out = buffer_like(values)
    sparse_loops.scale_entries(coo.rows, coo.columns, values, left, right, out)
    return out


def _scale_backward(
    grad: Tensor, needed: Any, values: Tensor, left: Tensor, right: Tensor, coo: COO
) -> tuple[Tensor, ...]:
    gradients = buffer_like(values), buffer_like(left).zero_(), buffer_like(right).zero_()
    sparse_loops.unscale_entries(coo.rows, coo.columns, values, left, right, grad, *gradients)
    return gradients


@Passes(_scale_forward, _scale_backward).stand_in_for
def _scaled_entries(values: Tensor, left: Tensor, right: Tensor, coo: COO) -> Tensor:
    return left[coo.rows] * values * right[coo.columns]
