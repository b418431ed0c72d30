"""The passes of `euler_step`, which save a tenth of a step on a batch of small graphs."""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel


def _forward(
    z: Tensor, weighted: Tensor, scale: Tensor, neighbour_term: Tensor, share: Tensor, tau: float
) -> Tensor:
    out = buffer_like(z)
    _mix(z, weighted, scale, neighbour_term, float(share.detach()), tau, out)
    return out


def _backward(
    grad: Tensor,
    needed: Any,
    z: Tensor,
    weighted: Tensor,
    scale: Tensor,
    neighbour_term: Tensor,
    share: Tensor,
    tau: float,
) -> tuple[Tensor, ...]:
    grad_weighted, grad_scale = buffer_like(weighted), buffer_like(scale)
    _unmix(grad, weighted, scale, tau, grad_weighted, grad_scale)
    grad_share = tau * (grad.flatten() @ neighbour_term.flatten())
    return (1 - tau) * grad, grad_weighted, grad_scale, tau * share * grad, grad_share


EULER_STEP = Passes(_forward, _backward)


@cpu_kernel
def _mix(
    z: np.ndarray,
    weighted: np.ndarray,
    scale: np.ndarray,
    neighbour_term: np.ndarray,
    share: float,
    tau: float,
    out: np.ndarray,
) -> None:
    of_z, of_graph = z.dtype.type(1 - tau), z.dtype.type(tau * share)
    of_head = z.dtype.type(tau / weighted.shape[1])
    for i in prange(len(z)):
        for f in range(z.shape[1]):
            out[i, f] = of_z * z[i, f] + of_graph * neighbour_term[i, f]
        for h in range(weighted.shape[1]):
            factor = of_head * scale[i, h, 0]
            for f in range(z.shape[1]):
                out[i, f] += factor * weighted[i, h, f]


@cpu_kernel
def _unmix(
    grad: np.ndarray,
    weighted: np.ndarray,
    scale: np.ndarray,
    tau: float,
    grad_weighted: np.ndarray,
    grad_scale: np.ndarray,
) -> None:
    of_head = grad.dtype.type(tau / weighted.shape[1])
    for i in prange(len(grad)):
        for h in range(weighted.shape[1]):
            factor, dot = of_head * scale[i, h, 0], grad.dtype.type(0)
            for f in range(grad.shape[1]):
                dot += grad[i, f] * weighted[i, h, f]
                grad_weighted[i, h, f] = factor * grad[i, f]
            grad_scale[i, h, 0] = of_head * dot
