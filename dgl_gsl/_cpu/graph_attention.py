"""A layer of attention within each small graph of a batch.

    out = keep · Y + Σ over heads of (g A Z + g′ neighbour_term) V,    A = rownorm(1 + slope · Q̂ K̂ᵀ)

Z holds the sources' states and Y the destinations', both (N, F). Q and K are their images under
`maps` (2, H, F + 1, F), whose last row is the bias. `value` is (H, F, F), `shares` holds g and g′,
and graph i has the rows from `starts[i]` to the next start. Here Ω is smaller than the F × F sums.
The loops take a run of graphs at a time, since one alone has too few rows for a quick product.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like, output_buffer
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel, inner_loop
from dgl_gsl._cpu.normalize import inverse_length
from dgl_gsl._cpu.tiles import (
    AS_IS,
    INTO,
    ONTO,
    TILE_ROWS,
    TRANSPOSED,
    add_rows,
    fill_rows,
    machine,
    multiply,
    share_of,
)


def _forward(
    z: Tensor,
    y: Tensor,
    neighbour_term: Tensor,
    maps: Tensor,
    value: Tensor,
    shares: Tensor,
    starts: Tensor,
    numbers: tuple[float, float, float],
) -> tuple[Tensor, ...]:
    heads, layout = len(value), _layout(starts)
    shapes = (2, heads, *z.shape), (2, heads, len(z)), (heads, *z.shape), (heads, len(z))
    kept = [output_buffer(x, z.dtype) for x in (*shapes, (heads, int(layout[1][-1])))]
    given, out = (z, y, neighbour_term, maps, value, shares, *numbers), buffer_like(z)
    _attend(*given, *layout, *kept, out, *machine())
    return out, *kept


def _layout(starts: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Where each graph's rows and its A begin, each run's first graph, and the longest run."""
    return _layout_of(starts.numpy().tobytes())


@lru_cache(maxsize=1)  # both passes of every layer ask about the same batch
def _layout_of(starts: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    rows = np.frombuffer(starts, np.int64).copy()
    runs = np.searchsorted(rows, np.arange(TILE_ROWS, rows[-1], TILE_ROWS))
    runs = np.unique(np.r_[0, runs, len(rows) - 1])
    return rows, np.r_[0, (np.diff(rows) ** 2).cumsum()], runs, int(np.diff(rows[runs]).max())


def _backward(
    grad: Tensor,
    needed: Any,
    z: Tensor,
    y: Tensor,
    neighbour_term: Tensor,
    maps: Tensor,
    value: Tensor,
    shares: Tensor,
    starts: Tensor,
    numbers: tuple[float, float, float],
    *kept: Tensor,
) -> tuple[Tensor, ...]:
    of_rows = [buffer_like(z) for _ in range(3)]
    by_thread = [z.new_zeros(torch.get_num_threads(), *x.shape) for x in (maps, value, shares)]
    given = z, y, neighbour_term, maps[:, :, :-1].mT, value.mT, shares, *numbers
    _gradients(grad, *given, *_layout(starts), *kept, *of_rows, *by_thread, *machine())
    return *of_rows, *(x.sum(dim=0) for x in by_thread)


@Passes(_forward, _backward).stand_in_for
def attend_in_graphs(
    z: Tensor,
    y: Tensor,
    neighbour_term: Tensor,
    maps: Tensor,
    value: Tensor,
    shares: Tensor,
    starts: Tensor,
    numbers: tuple[float, float, float],
) -> Tensor:
    """`numbers` are `keep`, `slope` and the floor of a row's sum."""
    (keep, slope, floor), sizes = numbers, starts.diff().tolist()
    images = F.pad(torch.stack([y, z]), (0, 1), value=1)[:, None] @ maps
    norms = torch.linalg.vector_norm(images, dim=-1, keepdim=True)
    attended = []
    units = images / torch.where(norms > 0, norms, 1)
    for (q, k), rows in zip(units.split(sizes, dim=2), z.split(sizes), strict=True):
        omega = 1 + slope * q @ k.mT
        attended.append(omega @ rows / omega.sum(dim=-1, keepdim=True).clamp(min=floor))
    mixed = shares[0] * torch.cat(attended, dim=1) + shares[1] * neighbour_term
    return (mixed @ value).sum(dim=0).add(y, alpha=keep)


@cpu_kernel
def _attend(
    z: np.ndarray,
    y: np.ndarray,
    neighbour_term: np.ndarray,
    maps: np.ndarray,
    value: np.ndarray,
    shares: np.ndarray,
    keep: float,
    slope: float,
    floor: float,
    starts: np.ndarray,
    squares: np.ndarray,
    runs: np.ndarray,
    most: int,
    units: np.ndarray,
    inverse_norms: np.ndarray,
    attended: np.ndarray,
    totals: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    threads: int,
    size: Any,
) -> None:
    for thread in prange(threads):
        spare = np.empty((most, z.shape[1]), z.dtype)
        for run in share_of(len(runs) - 1, thread, threads):
            a, b = starts[runs[run]], starts[runs[run + 1]]
            _scale_into(out[a:b], y[a:b], z.dtype.type(keep))
            for h in range(len(value)):
                q, k, mixed = units[0, h], units[1, h], spare[: b - a]
                _unit_images(y[a:b], maps[0, h], q[a:b], inverse_norms[0, h][a:b], size)
                _unit_images(z[a:b], maps[1, h], k[a:b], inverse_norms[1, h][a:b], size)
                for graph in range(runs[run], runs[run + 1]):
                    i, j = starts[graph], starts[graph + 1]
                    own = weights[h][squares[graph] : squares[graph + 1]].reshape(j - i, j - i)
                    _dots(q[i:j], k[i:j], spare, own, size)
                    _normalise_rows(own, slope, floor, totals[h][i:j])
                    multiply(own, AS_IS, z[i:j], attended[h][i:j], INTO, size)
                _mix_into(mixed, attended[h][a:b], neighbour_term[a:b], shares)
                multiply(mixed, AS_IS, value[h], out[a:b], ONTO, size)


@cpu_kernel
def _gradients(
    grad: np.ndarray,
    z: np.ndarray,
    y: np.ndarray,
    neighbour_term: np.ndarray,
    from_maps: np.ndarray,
    from_value: np.ndarray,
    shares: np.ndarray,
    keep: float,
    slope: float,
    floor: float,
    starts: np.ndarray,
    squares: np.ndarray,
    runs: np.ndarray,
    most: int,
    units: np.ndarray,
    inverse_norms: np.ndarray,
    attended: np.ndarray,
    totals: np.ndarray,
    weights: np.ndarray,
    grad_z: np.ndarray,
    grad_y: np.ndarray,
    grad_term: np.ndarray,
    grad_maps: np.ndarray,
    grad_value: np.ndarray,
    grad_shares: np.ndarray,
    threads: int,
    size: Any,
) -> None:
    """The last three gradients have a part for each thread."""
    for thread in prange(threads):
        spare, square = np.empty((4, most, z.shape[1]), z.dtype), np.empty(most * most, z.dtype)
        for run in share_of(len(runs) - 1, thread, threads):
            a, b = starts[runs[run]], starts[runs[run + 1]]
            g, near = grad[a:b], neighbour_term[a:b]
            back, grad_q, grad_k = spare[0][: b - a], spare[1][: b - a], spare[2][: b - a]
            _scale_into(grad_y[a:b], g, z.dtype.type(keep))
            _clear(grad_z[a:b])
            _clear(grad_term[a:b])
            for h in range(len(from_value)):
                q, k, mixed = units[0, h], units[1, h], spare[3][: b - a]
                multiply(g, AS_IS, from_value[h], back, INTO, size)
                _mix_into(mixed, attended[h][a:b], near, shares)
                multiply(mixed, TRANSPOSED, g, grad_value[thread, h], ONTO, size)
                _unmix(attended[h][a:b], near, shares, back, grad_term[a:b], grad_shares[thread])
                for graph in range(runs[run], runs[run + 1]):
                    i, j = starts[graph], starts[graph + 1]
                    own = weights[h][squares[graph] : squares[graph + 1]].reshape(j - i, j - i)
                    grad_dots, its = square[: own.size].reshape(own.shape), back[i - a : j - a]
                    multiply(own, TRANSPOSED, its, grad_z[i:j], ONTO, size)
                    _dots(its, z[i:j], mixed, grad_dots, size)
                    _unnormalise_rows(grad_dots, own, totals[h][i:j], slope, floor)
                    multiply(grad_dots, AS_IS, k[i:j], grad_q[i - a : j - a], INTO, size)
                    multiply(grad_dots, TRANSPOSED, q[i:j], grad_k[i - a : j - a], INTO, size)
                _project(grad_q, q[a:b], inverse_norms[0, h][a:b])
                _unmap(grad_q, y[a:b], from_maps[0, h], grad_y[a:b], grad_maps[thread, 0, h], size)
                _project(grad_k, k[a:b], inverse_norms[1, h][a:b])
                _unmap(grad_k, z[a:b], from_maps[1, h], grad_z[a:b], grad_maps[thread, 1, h], size)


@inner_loop
def _clear(out: np.ndarray) -> None:
    out.fill(0)


@inner_loop
def _scale_into(out: np.ndarray, x: np.ndarray, factor: Any) -> None:
    into, flat = out.ravel(), x.ravel()
    for i in range(len(flat)):
        into[i] = factor * flat[i]


@inner_loop
def _mix_into(out: np.ndarray, attended: np.ndarray, near: np.ndarray, shares: np.ndarray) -> None:
    into, x, y, of_x, of_y = out.ravel(), attended.ravel(), near.ravel(), shares[0], shares[1]
    for i in range(len(into)):
        into[i] = of_x * x[i] + of_y * y[i]


@inner_loop
def _unmix(
    attended: np.ndarray,
    near: np.ndarray,
    shares: np.ndarray,
    back: np.ndarray,
    grad_near: np.ndarray,
    grad_shares: np.ndarray,
) -> None:
    """`back` turns from the gradient of the mix into that of `attended`."""
    g, x, y, grad_y = back.ravel(), attended.ravel(), near.ravel(), grad_near.ravel()
    along_x = along_y = back.dtype.type(0)
    of_x, of_y = shares[0], shares[1]
    for i in range(len(g)):
        along_x += g[i] * x[i]
        along_y += g[i] * y[i]
        grad_y[i] += of_y * g[i]
        g[i] *= of_x
    grad_shares[0] += along_x
    grad_shares[1] += along_y


@inner_loop
def _unit_images(
    x: np.ndarray, affine: np.ndarray, out: np.ndarray, inverse_norms: np.ndarray, size: Any
) -> None:
    fill_rows(out, affine[-1])
    multiply(x, AS_IS, affine[:-1], out, ONTO, size)
    for i in range(len(out)):
        squares = out.dtype.type(0)
        for f in range(out.shape[1]):
            squares += out[i, f] * out[i, f]
        inverse_norms[i] = r = inverse_length(squares, out)
        for f in range(out.shape[1]):
            out[i, f] *= r


@inner_loop
def _project(grad: np.ndarray, units: np.ndarray, inverse_norms: np.ndarray) -> None:
    """From the gradient of unit rows to that of the rows."""
    for i in range(len(grad)):
        along, r = grad.dtype.type(0), inverse_norms[i]
        for f in range(grad.shape[1]):
            along += grad[i, f] * units[i, f]
        for f in range(grad.shape[1]):
            grad[i, f] = r * (grad[i, f] - along * units[i, f])


@inner_loop
def _unmap(
    grad: np.ndarray,
    x: np.ndarray,
    from_map: np.ndarray,
    grad_x: np.ndarray,
    grad_affine: np.ndarray,
    size: Any,
) -> None:
    multiply(grad, AS_IS, from_map, grad_x, ONTO, size)
    multiply(x, TRANSPOSED, grad, grad_affine[:-1], ONTO, size)
    add_rows(grad, grad_affine[-1])


@inner_loop
def _dots(
    left: np.ndarray, right: np.ndarray, spare: np.ndarray, out: np.ndarray, size: Any
) -> None:
    """left · rightᵀ."""
    count, width = right.shape
    flipped = spare.ravel()[: count * width].reshape(width, count)
    for i in range(count):
        for f in range(width):
            flipped[f, i] = right[i, f]
    multiply(left, AS_IS, flipped, out, INTO, size)


@inner_loop
def _normalise_rows(dots: np.ndarray, slope: float, floor: float, totals: np.ndarray) -> None:
    """From the dot products to A. `totals` gets the row sums of Ω."""
    one, rise = dots.dtype.type(1), dots.dtype.type(slope)
    for i in range(len(dots)):
        total = dots.dtype.type(0)
        for j in range(len(dots)):
            total += one + rise * dots[i, j]
        totals[i], inverse = total, one / max(total, dots.dtype.type(floor))
        for j in range(len(dots)):
            dots[i, j] = (one + rise * dots[i, j]) * inverse


@inner_loop
def _unnormalise_rows(
    grad: np.ndarray, weights: np.ndarray, totals: np.ndarray, slope: float, floor: float
) -> None:
    """From the gradient of A to that of the dot products."""
    number = grad.dtype.type
    for i in range(len(grad)):
        along = number(0)
        for j in range(len(grad) if totals[i] >= floor else 0):
            along += grad[i, j] * weights[i, j]
        factor = number(slope) / max(totals[i], number(floor))
        for j in range(len(grad)):
            grad[i, j] = factor * (grad[i, j] - along)
