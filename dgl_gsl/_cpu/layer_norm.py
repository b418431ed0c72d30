"""LayerNorm over the rows of x, which keeps nothing but x for the backward pass."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit, prange
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel


def _forward(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    out = buffer_like(x)
    _normalise(x, weight, bias, eps, out)
    return out


def _backward(
    grad: Tensor, needed: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, ...]:
    grad_x, by_thread = buffer_like(x), x.new_zeros(torch.get_num_threads(), 2, x.shape[1])
    _gradients(grad, x, weight, eps, grad_x, by_thread)
    return grad_x, *by_thread.sum(dim=0)


@Passes(_forward, _backward).stand_in_for
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, eps)


@njit(inline="always")
def _mean_and_scale(x: np.ndarray, i: int, eps: float) -> tuple[Any, Any]:
    number, width = x.dtype.type, x.shape[1]
    total = squares = number(0)
    for f in range(width):
        total += x[i, f]
    mean = total / number(width)
    for f in range(width):
        gap = x[i, f] - mean
        squares += gap * gap
    return mean, number(1) / np.sqrt(squares / number(width) + number(eps))


@cpu_kernel
def _normalise(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    eps: float,
    out: np.ndarray,
) -> None:
    for i in prange(len(x)):
        mean, scale = _mean_and_scale(x, i, eps)
        for f in range(x.shape[1]):
            out[i, f] = (x[i, f] - mean) * scale * weight[f] + bias[f]


@cpu_kernel
def _gradients(
    grad: np.ndarray,
    x: np.ndarray,
    weight: np.ndarray,
    eps: float,
    grad_x: np.ndarray,
    by_thread: np.ndarray,
) -> None:
    """`by_thread` gathers the gradients of the weight and the bias."""
    threads, width, number = len(by_thread), x.shape[1], x.dtype.type
    for thread in prange(threads):
        for i in range(len(x) * thread // threads, len(x) * (thread + 1) // threads):
            mean, scale = _mean_and_scale(x, i, eps)
            level = tilt = number(0)
            for f in range(width):
                level += grad[i, f] * weight[f]
                tilt += grad[i, f] * weight[f] * (x[i, f] - mean)
            level, tilt = level / number(width), tilt * scale / number(width)
            for f in range(width):
                unit = (x[i, f] - mean) * scale
                grad_x[i, f] = (grad[i, f] * weight[f] - level - unit * tilt) * scale
                by_thread[thread, 0, f] += grad[i, f] * unit
                by_thread[thread, 1, f] += grad[i, f]
