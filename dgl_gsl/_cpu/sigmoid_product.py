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
from dgl_gsl._cpu.lanes import LANES, add_product, load, store, zeros
from dgl_gsl._runtime.eager import eager

_ROWS_AT_ONCE = 4


def sigmoid_product(q: Tensor, k: Tensor, v: Tensor, present: Tensor) -> Tensor:
    return _FusedTiles.apply(q, k, v, present)


class _FusedTiles(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, present: Tensor) -> Tensor:
        ctx.save_for_backward(q, k, v, present)
        length, (q, k, v, present) = q.shape[1], map(_tiled, (q, k, v, present))
        out, totals = torch.zeros_like(v), torch.zeros_like(present)
        _forward_tiles(q.mT, k, v, present, _series(q.dtype), out, totals)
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
        gradients, stripes = [torch.zeros_like(x) for x in (q, k, v)], torch.get_num_threads()
        for turn in range(stripes):
            _backward_tiles(*given, stripes, turn, *gradients)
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
def _multiply(a: np.ndarray, flipped: bool, b: np.ndarray, out: np.ndarray, adds: bool) -> None:
    """a b, or aᵀ b if `flipped`, into or onto `out`. Tiles are too small for BLAS to do well."""
    flat, width = a.ravel(), out.shape[1]
    row_step, inner_step = (1, a.shape[1]) if flipped else (a.shape[1], 1)
    for f in range(0, width, LANES):
        count = width - f
        for row in range(0, LANES, _ROWS_AT_ONCE):
            at = row * width + f
            one = load(out, at, count) if adds else zeros(out)
            two = load(out, at + width, count) if adds else zeros(out)
            three = load(out, at + 2 * width, count) if adds else zeros(out)
            four = load(out, at + 3 * width, count) if adds else zeros(out)
            for inner in range(len(b)):
                lanes, place = (
                    load(b, inner * width + f, count),
                    row * row_step + inner * inner_step,
                )
                one = add_product(one, lanes, flat[np.uint64(place)])
                two = add_product(two, lanes, flat[np.uint64(place + row_step)])
                three = add_product(three, lanes, flat[np.uint64(place + 2 * row_step)])
                four = add_product(four, lanes, flat[np.uint64(place + 3 * row_step)])
            store(out, at, count, one)
            store(out, at + width, count, two)
            store(out, at + 2 * width, count, three)
            store(out, at + 3 * width, count, four)


@njit(fastmath={"contract"})
def _fill_omega(
    keys: np.ndarray, flipped_queries: np.ndarray, series: Any, out: np.ndarray
) -> None:
    """A tile of Ωᵀ: a row for each key."""
    _multiply(keys, False, flipped_queries, out, False)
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
) -> None:
    groups, tiles = k.shape[:2]
    for task in prange(groups * tiles):
        g, i = divmod(np.int64(task), tiles)
        omega = np.empty((LANES, LANES), k.dtype)
        for j in range(tiles):
            _fill_omega(k[g, j], flipped_q[g, i], series, omega)
            _multiply(omega, True, v[g, j], out[g, i], True)
            total = load(totals[g, i], 0, LANES)
            for key in range(LANES):
                total = add_product(total, load(omega, key * LANES, LANES), present[g, j, key, 0])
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
) -> None:
    """In each turn a stripe of queries meets another stripe of keys, so no two threads clash."""
    groups, tiles = k.shape[:2]
    one = k.dtype.type(1)
    for task in prange(groups * stripes):
        g, stripe = divmod(np.int64(task), stripes)
        omega, grad_dots = np.empty((LANES, LANES), k.dtype), np.empty((LANES, LANES), k.dtype)
        for i in range(stripe, tiles, stripes):
            for j in range((stripe + turn) % stripes, tiles, stripes):
                _fill_omega(k[g, j], flipped_q[g, i], series, omega)
                _multiply(omega, False, grad_out[g, i], grad_v[g, j], True)
                _multiply(v[g, j], False, flipped_grad_out[g, i], grad_dots, False)
                grad_total = grad_totals[g, i].ravel()
                for key in range(LANES):
                    counts = present[g, j, key, 0]
                    for query in range(LANES):
                        w = omega[key, query]
                        grad_omega = grad_dots[key, query] + counts * grad_total[query]
                        grad_dots[key, query] = grad_omega * w * (one - w)
                _multiply(grad_dots, False, q[g, i], grad_k[g, j], True)
                _multiply(grad_dots, True, k[g, j], grad_q[g, i], True)
