"""The passes of `l2_normalize`."""

from typing import Any

import numpy as np
from numba import njit, prange
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel


def _forward(x: Tensor) -> Tensor:
    out = buffer_like(x)
    _scale(_as_matrix(x), _as_matrix(out))
    return out


def _backward(grad: Tensor, needed: Any, x: Tensor) -> tuple[Tensor]:
    out = buffer_like(x)
    _project(*map(_as_matrix, (x, grad, out)))
    return (out,)


L2_NORMALIZE = Passes(_forward, _backward)


def _as_matrix(x: Tensor) -> Tensor:
    return x.reshape(x.shape[:-1].numel(), x.shape[-1])


@njit(inline="always")
def inverse_length(squares: Any, like: np.ndarray) -> Any:
    one = like.dtype.type(1)
    return one / np.sqrt(squares) if squares > 0 else one


@cpu_kernel
def _scale(x: np.ndarray, out: np.ndarray) -> None:
    for i in prange(len(x)):
        squares = x.dtype.type(0)
        for f in range(x.shape[1]):
            squares += x[i, f] * x[i, f]
        scale = inverse_length(squares, x)
        for f in range(x.shape[1]):
            out[i, f] = scale * x[i, f]


@cpu_kernel
def _project(x: np.ndarray, grad: np.ndarray, out: np.ndarray) -> None:
    """The part of `grad` across the row, over the row's length."""
    for i in prange(len(x)):
        squares = along = x.dtype.type(0)
        for f in range(x.shape[1]):
            squares += x[i, f] * x[i, f]
            along += x[i, f] * grad[i, f]
        scale = inverse_length(squares, x)
        for f in range(x.shape[1]):
            out[i, f] = scale * (grad[i, f] - (along * scale) * (scale * x[i, f]))
