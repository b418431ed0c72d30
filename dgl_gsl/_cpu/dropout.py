"""Dropout that stores no mask, alone or fused with the linear map after it.

Each entry's fate is a hash of its position and one draw from torch's generator, so the backward
pass recomputes it and `torch.manual_seed` governs it. A ReLU may come first, in the same pass.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like, output_buffer
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel, row_blocks
from dgl_gsl._cpu.nonzeros import as_sparse
from dgl_gsl._cpu.sparse import SparseMatrix
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import remembered


@dataclass(frozen=True)
class _Mask:
    rate: float
    seed: int
    relu: bool

    @classmethod
    def draw(cls, rate: float, relu: bool) -> "_Mask":
        return cls(rate, int(torch.randint(2**62, ())), relu) if rate > 0 else cls(0, 0, relu)

    @property
    def keeps_all(self) -> bool:
        return self.rate == 0 and not self.relu

    def apply(self, x: Tensor, gate: Tensor, out: Tensor, first_entry: int = 0) -> Tensor:
        """Mask x, which starts at `first_entry` of the whole. The ReLU looks at `gate`."""
        x, gate, threshold = x.reshape(-1), gate.reshape(-1), np.uint64(int(self.rate * 2**64))
        start, scale = np.uint64(self.seed + first_entry), 1 / (1 - self.rate)
        _drop(x, gate, self.relu, out.view(-1), start, threshold, scale)
        return out

    def apply_to_rows(self, x: Tensor, rows: slice) -> Tensor:
        block = x[rows]
        if self.keeps_all:
            return block
        return self.apply(block, block, buffer_like(block), rows.start * x.shape[1])


@eager
def dropout(x: Tensor, rate: float, relu: bool) -> Tensor:
    return _masked(x, _Mask.draw(rate, relu))


@eager
def dropout_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, rate: float, relu: bool
) -> Tensor:
    """dropout(x) is never stored. When x is mostly zeros, as words are, only the rest is used."""
    is_input = x.ndim == 2 and not (x.requires_grad or relu)
    matrix = remembered(as_sparse, x) if is_input else None
    if matrix is None:
        flat = _linear(x.flatten(0, -2), weight, bias, _Mask.draw(rate, relu))
        return flat.unflatten(0, x.shape[:-1])
    if rate > 0:
        matrix = SparseMatrix(matrix.coo, dropout(matrix.values, rate, False))
    plus = None if bias is None else bias.expand(len(x), 1, -1)
    return matrix.spmm(weight.T[:, None], plus).squeeze(1)


def _masked(x: Tensor, mask: _Mask) -> Tensor:
    if mask.keeps_all:
        return x
    gate = x.detach() if mask.relu else None
    if gate is not None and x.requires_grad:  # the backward pass keeps it, so a byte an entry
        gate = (gate > 0).view(torch.uint8)
    return _Dropout.apply(x, gate, mask)


class _Dropout(torch.autograd.Function):
    """Linear in x for a given gate, so it is its own gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor | None, mask: _Mask) -> Tensor:
        ctx.mask = mask
        ctx.save_for_backward(gate)
        x = x.contiguous()
        return mask.apply(x, x if gate is None else gate, buffer_like(x))

    @staticmethod
    @eager
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, *ctx.saved_tensors, ctx.mask), None, None


def _linear_forward(x: Tensor, weight: Tensor, bias: Tensor | None, mask: _Mask) -> Tensor:
    out = output_buffer((len(x), len(weight)), x.dtype)
    for rows in row_blocks(*x.shape):
        torch.mm(mask.apply_to_rows(x, rows), weight.T, out=out[rows])
        if bias is not None:
            out[rows].add_(bias)
    return out


def _linear_backward(
    grad: Tensor, needed: Any, x: Tensor, weight: Tensor, bias: Tensor | None, mask: _Mask
) -> tuple[Tensor | None, ...]:
    grad_x, grad_weight = buffer_like(x) if needed[0] else None, torch.zeros_like(weight)
    for rows in row_blocks(*x.shape):
        if needed[1]:
            grad_weight.addmm_(grad[rows].T, mask.apply_to_rows(x, rows))
        if grad_x is not None:
            mask.apply(grad[rows] @ weight, x[rows], grad_x[rows], rows.start * x.shape[1])
    return grad_x, grad_weight, grad.sum(dim=0) if needed[2] else None


@Passes(_linear_forward, _linear_backward).stand_in_for
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, mask: _Mask) -> Tensor:
    return F.linear(_masked(x, mask), weight, bias)


@cpu_kernel
def _drop(
    x: np.ndarray,
    gate: np.ndarray,
    relu: bool,
    out: np.ndarray,
    start: np.uint64,
    threshold: np.uint64,
    scale: float,
) -> None:
    kept, dropped = out.dtype.type(scale), out.dtype.type(0)
    for i in prange(len(x)):
        # The SplitMix64 generator, entered at step start + i.
        bits = (start + np.uint64(i)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        is_dropped = (bits < threshold) | (relu & (gate[i] <= 0))
        out[i] = x[i] * (dropped if is_dropped else kept)
