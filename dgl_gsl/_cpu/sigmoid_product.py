"""σ(Q Kᵀ) V for G groups, one tile of σ at a time. The backward pass computes each tile again.

Q, K and V are (G, n, F), and no row of Q or K is longer than 1. The result has one more column, for
σ(Q Kᵀ) `present`, where `present` is (G, n, 1). A tile's products and σ are one loop.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit, prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from dgl_gsl._cpu.jit import cpu_kernel
from dgl_gsl._cpu.lanes import LANES, add_product, load, store
from dgl_gsl._cpu.tiles import AS_IS, INTO, ONTO, TRANSPOSED, machine, multiply
from dgl_gsl._runtime.eager import eager


def sigmoid_product(q: Tensor, k: Tensor, v: Tensor, present: Tensor) -> Tensor:
    return _FusedTiles.apply(q, k, v, present)


class _FusedTiles(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, present: Tensor) -> Tensor:
        ctx.save_for_backward(q, k, v, present)
        length, (q, k, v, present) = q.shape[1], map(_tiled, (q, k, v, present))
        out, totals = torch.zeros_like(v), torch.zeros_like(present)
        _forward_tiles(q.mT, k, v, present, _series(q.dtype), out, totals, machine()[1])
        return torch.cat([out, totals], dim=-1).flatten(1, 2)[:, :length].contiguous()

    @staticmethod
    @eager
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        if not any(ctx.needs_input_grad[:2]):  # fixed queries and keys
            q, k, _, present = ctx.saved_tensors
            return None, None, sigmoid_product(k, q, grad[..., :-1], present)[..., :-1], None
        parts = *ctx.saved_tensors, grad[..., :-1], grad[..., -1:]
        q, k, v, present, grad_out, grad_totals = map(_tiled, parts)
        flipped = (x.mT.contiguous() for x in (q, grad_out))
        given = q, grad_out, *flipped, grad_totals, k, v, present, _series(q.dtype)
        gradients, (stripes, size) = [torch.zeros_like(x) for x in (q, k, v)], machine()
        for turn in range(stripes):
            _backward_tiles(*given, stripes, turn, *gradients, size)
        return *(x.flatten(1, 2)[:, : grad.shape[1]] for x in gradients), None


def _tiled(x: Tensor) -> Tensor:
    """(G, tiles, LANES, width). The rows added are zeros, so they change no sum."""
    return F.pad(x, (0, 0, 0, -x.shape[1] % LANES)).contiguous().unflatten(1, (-1, LANES))


@cache
def _series(dtype: torch.dtype) -> tuple[Any, ...]:
    """c, highest first, such that σ(x) = ½ + x Σₙ cₙ x²ⁿ on [−1, 1], to the rounding of `dtype`."""
    degree, number = (4, np.float32) if dtype == torch.float32 else (9, np.float64)
    fitted = np.polynomial.Chebyshev.interpolate(
        lambda square: np.tanh(square**0.5 / 2) / (2 * square**0.5), degree, domain=[0, 1]
    )
    return tuple(fitted.convert(kind=np.polynomial.Polynomial).coef[::-1].astype(number))


@njit(fastmath={"contract"})
def _fill_omega(
    keys: np.ndarray, flipped_queries: np.ndarray, series: Any, out: np.ndarray, size: Any
) -> None:
    """A tile of Ωᵀ: a row for each key."""
    multiply(keys, AS_IS, flipped_queries, out, INTO, size)
    flat = out.ravel()
    for place in range(LANES * LANES):
        x, total = flat[place], series[0]
        for coefficient in series[1:]:
            total = total * (x * x) + coefficient
        flat[place] = total * x + out.dtype.type(0.5)


@cpu_kernel
def _forward_tiles(
    flipped_q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    present: np.ndarray,
    series: Any,
    out: np.ndarray,
    totals: np.ndarray,
    size: Any,
) -> None:
    groups, tiles = k.shape[:2]
    for task in prange(groups * tiles):
        g, i = divmod(np.int64(task), tiles)
        omega = np.empty((LANES, LANES), k.dtype)
        for j in range(tiles):
            _fill_omega(k[g, j], flipped_q[g, i], series, omega, size)
            multiply(omega, TRANSPOSED, v[g, j], out[g, i], ONTO, size)
            total = load(totals[g, i], 0, LANES, LANES)
            for key in range(LANES):
                total = add_product(
                    total, load(omega, key * LANES, LANES, LANES), present[g, j, key, 0]
                )
            store(totals[g, i], 0, LANES, total)


@cpu_kernel
def _backward_tiles(
    q: np.ndarray,
    grad_out: np.ndarray,
    flipped_q: np.ndarray,
    flipped_grad_out: np.ndarray,
    grad_totals: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    present: np.ndarray,
    series: Any,
    stripes: int,
    turn: int,
    grad_q: np.ndarray,
    grad_k: np.ndarray,
    grad_v: np.ndarray,
    size: Any,
) -> None:
    """In each turn a stripe of queries meets another stripe of keys, so no two threads clash."""
    groups, tiles = k.shape[:2]
    one = k.dtype.type(1)
    for task in prange(groups * stripes):
        g, stripe = divmod(np.int64(task), stripes)
        omega, grad_dots = np.empty((LANES, LANES), k.dtype), np.empty((LANES, LANES), k.dtype)
        for i in range(stripe, tiles, stripes):
            for j in range((stripe + turn) % stripes, tiles, stripes):
                _fill_omega(k[g, j], flipped_q[g, i], series, omega, size)
                multiply(omega, AS_IS, grad_out[g, i], grad_v[g, j], ONTO, size)
                multiply(v[g, j], AS_IS, flipped_grad_out[g, i], grad_dots, INTO, size)
                grad_total = grad_totals[g, i].ravel()
                for key in range(LANES):
                    counts = present[g, j, key, 0]
                    for query in range(LANES):
                        w = omega[key, query]
                        grad_omega = grad_dots[key, query] + counts * grad_total[query]
                        grad_dots[key, query] = grad_omega * w * (one - w)
                multiply(grad_dots, AS_IS, q[g, i], grad_k[g, j], ONTO, size)
                multiply(grad_dots, TRANSPOSED, k[g, j], grad_q[g, i], ONTO, size)
