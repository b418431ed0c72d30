"""The last sum of a DIFFormer layer in one pass.

    outᵢ = keep · zᵢ + Σₕ scaleᵢₕ weightedᵢₕ + share · aroundᵢ

z and `around` are (N, F), `weighted` is (N, H, F), `scale` is (N, H, 1), and `share` is one number.
"""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Fused
from dgl_gsl._cpu.jit import cpu_kernel


def _plain(
    z: Tensor, weighted: Tensor, scale: Tensor, around: Tensor, share: Tensor, keep: float
) -> Tensor:
    return keep * z + (scale * weighted).sum(dim=1) + share * around


def _forward(
    z: Tensor, weighted: Tensor, scale: Tensor, around: Tensor, share: Tensor, keep: float
) -> Tensor:
    out = buffer_like(z)
    _mix(z, weighted, scale, around, float(share.detach()), keep, out)
    return out


def _backward(
    grad: Tensor,
    needed: Any,
    z: Tensor,
    weighted: Tensor,
    scale: Tensor,
    around: Tensor,
    share: Tensor,
    keep: float,
) -> tuple[Tensor, ...]:
    of_weighted, of_scale = buffer_like(weighted), buffer_like(scale)
    _unmix(grad, weighted, scale, of_weighted, of_scale)
    return keep * grad, of_weighted, of_scale, share * grad, grad.flatten() @ around.flatten()


row_mix = Fused(_plain, _forward, _backward)


@cpu_kernel
def _mix(
    z: np.ndarray,
    weighted: np.ndarray,
    scale: np.ndarray,
    around: np.ndarray,
    share: float,
    keep: float,
    out: np.ndarray,
) -> None:
    of_z, of_around = z.dtype.type(keep), z.dtype.type(share)
    for i in prange(len(z)):
        for f in range(z.shape[1]):
            out[i, f] = of_z * z[i, f] + of_around * around[i, f]
        for h in range(weighted.shape[1]):
            factor = scale[i, h, 0]
            for f in range(z.shape[1]):
                out[i, f] += factor * weighted[i, h, f]


@cpu_kernel
def _unmix(
    grad: np.ndarray,
    weighted: np.ndarray,
    scale: np.ndarray,
    of_weighted: np.ndarray,
    of_scale: np.ndarray,
) -> None:
    for i in prange(len(grad)):
        for h in range(weighted.shape[1]):
            factor, dot = scale[i, h, 0], grad.dtype.type(0)
            for f in range(grad.shape[1]):
                dot += grad[i, f] * weighted[i, h, f]
                of_weighted[i, h, f] = factor * grad[i, f]
            of_scale[i, h, 0] = dot
