"""LayerNorm(x + shift) over the rows of x, which keeps nothing but x for the backward pass."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit, prange
from torch import Tensor, nn

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Fused
from dgl_gsl._cpu.jit import cpu_kernel


def layer_norm(x: Tensor, norm: nn.LayerNorm, shift: Tensor | None = None) -> Tensor:
    shift = torch.zeros_like(norm.bias) if shift is None else shift
    return _layer_norm(x, shift, norm.weight, norm.bias, norm.eps)


def _plain(x: Tensor, shift: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x + shift, weight.shape, weight, bias, eps)


def _forward(x: Tensor, shift: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    out = buffer_like(x)
    _normalise(x, shift, weight, bias, eps, out)
    return out


def _backward(
    grad: Tensor, needed: Any, x: Tensor, shift: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, ...]:
    grad_x, by_thread = buffer_like(x), x.new_zeros(torch.get_num_threads(), 3, x.shape[1])
    _gradients(grad, x, shift, weight, eps, grad_x, by_thread)
    return grad_x, *by_thread.sum(dim=0)


_layer_norm = Fused(_plain, _forward, _backward)


@njit(inline="always")
def _mean_and_scale(x: np.ndarray, i: int, shift: np.ndarray, eps: float) -> tuple[Any, Any]:
    number, width = x.dtype.type, x.shape[1]
    total = squares = number(0)
    for f in range(width):
        total += x[i, f] + shift[f]
    mean = total / number(width)
    for f in range(width):
        gap = x[i, f] + shift[f] - mean
        squares += gap * gap
    return mean, number(1) / np.sqrt(squares / number(width) + number(eps))


@cpu_kernel
def _normalise(
    x: np.ndarray,
    shift: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    eps: float,
    out: np.ndarray,
) -> None:
    for i in prange(len(x)):
        mean, scale = _mean_and_scale(x, i, shift, eps)
        for f in range(x.shape[1]):
            out[i, f] = (x[i, f] + shift[f] - mean) * scale * weight[f] + bias[f]


@cpu_kernel
def _gradients(
    grad: np.ndarray,
    x: np.ndarray,
    shift: np.ndarray,
    weight: np.ndarray,
    eps: float,
    grad_x: np.ndarray,
    by_thread: np.ndarray,
) -> None:
    """`by_thread` gathers the gradients of the shift, the weight and the bias."""
    threads, width, number = len(by_thread), x.shape[1], x.dtype.type
    for thread in prange(threads):
        for i in range(len(x) * thread // threads, len(x) * (thread + 1) // threads):
            mean, scale = _mean_and_scale(x, i, shift, eps)
            level = tilt = number(0)
            for f in range(width):
                level += grad[i, f] * weight[f]
                tilt += grad[i, f] * weight[f] * (x[i, f] + shift[f] - mean)
            level, tilt = level / number(width), tilt * scale / number(width)
            for f in range(width):
                unit = (x[i, f] + shift[f] - mean) * scale
                of_x = (grad[i, f] * weight[f] - level - unit * tilt) * scale
                grad_x[i, f] = of_x
                by_thread[thread, 0, f] += of_x
                by_thread[thread, 1, f] += grad[i, f] * unit
                by_thread[thread, 2, f] += grad[i, f]
