"""Dropout that stores no mask, and dropout followed by a linear map.

Each entry's fate is a hash of its position and one draw from torch's generator, so the backward
pass recomputes it and `torch.manual_seed` governs it. The plain twin is `F.dropout`.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from dgl_gsl.ops.compiled import cpu_kernel, is_compilable, output_buffer
from dgl_gsl.ops.constant import remembered

_SPARSE_BELOW_DENSITY = 0.04
_ROWS_SAMPLED = 64


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    if not training or rate == 0:
        return x
    if not is_compilable(x):
        return F.dropout(x, rate)
    return _Dropout.apply(x, rate, int(torch.randint(2**62, ())))


def dropout_linear(x: Tensor, weight: Tensor, rate: float, training: bool = True) -> Tensor:
    """dropout(x) @ weightᵀ. When x is mostly zeros, as bags of words are, only the rest is used."""
    is_plain_input = not x.requires_grad and is_compilable(x) and x.dtype == weight.dtype
    matrix = remembered(_as_sparse, x) if is_plain_input else None
    if matrix is None:
        return F.linear(dropout(x, rate, training), weight)
    values = dropout(torch.from_numpy(matrix.data), rate, training).numpy()
    dropped = sp.csr_array((values, matrix.indices, matrix.indptr), x.shape)
    return _SparseProduct.apply(dropped, weight.T)


def _as_sparse(x: Tensor) -> sp.csr_array | None:
    sample = x[:: max(1, len(x) // _ROWS_SAMPLED)]
    if sample.count_nonzero() >= _SPARSE_BELOW_DENSITY * sample.numel():
        return None
    dense = x.contiguous().numpy()
    places = np.flatnonzero(dense != 0)  # several times faster than scipy's own conversion
    rows, width = dense.shape
    starts = np.searchsorted(places, np.arange(rows + 1) * width)
    return sp.csr_array((dense.take(places), places % width, starts), x.shape)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: sp.sparray, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return torch.from_numpy(matrix @ dense.detach().contiguous().numpy())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, _SparseProduct.apply(ctx.matrix.T, grad)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, seed: int) -> Tensor:
        ctx.rate, ctx.seed = rate, seed
        out = output_buffer(x.shape, x.dtype)
        threshold = np.uint64(int(rate * 2**64))
        _drop(x.reshape(-1), out.view(-1), np.uint64(seed), threshold, 1 / (1 - rate))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, ctx.rate, ctx.seed), None, None


@cpu_kernel
def _drop(
    x: np.ndarray, out: np.ndarray, seed: np.uint64, threshold: np.uint64, scale: float
) -> None:
    kept, dropped = out.dtype.type(scale), out.dtype.type(0)
    for i in prange(len(x)):
        # The SplitMix64 generator, entered at step i.
        bits = seed + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = x[i] * (kept if bits >= threshold else dropped)
