"""The rest of a layer of linear attention, once the keys are summed. Each row needs only itself.

    outᵢ = keep · zᵢ + Σ over heads of aᵢ / tᵢ + neighbour_termᵢ · neighbour_map

(aᵢ, tᵢ) = (q̂ᵢ, 1)ᵀ mix, and tᵢ is at least `floor`. `query` and `mix` have the shapes of W and of
the sums in `key_sums`; the caller folds the value map and the gates into `mix`. `neighbour_term` is
(N, F), or None. The passes work on tiles of rows. Of size N × H × F, only the queries are kept.
"""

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
    machine,
    multiply,
    tile_starts,
)


def _pieces(query: Tensor, mix: Tensor) -> tuple[Tensor, ...]:
    """The weights of the queries and of the mix, the queries' bias, `to_total` and `base`."""
    weights = query[..., :-1].flatten(0, 1), mix[:, :-1, :-1].flatten(0, 1)
    return *weights, query[..., -1], mix[..., -1], mix[:, -1, :-1]


def _forward(
    z: Tensor,
    query: Tensor,
    mix: Tensor,
    neighbour_term: Tensor | None,
    neighbour_map: Tensor | None,
    keep: float,
    floor: float,
) -> tuple[Tensor, ...]:
    kept = [output_buffer((len(z), len(query), x), z.dtype) for x in (z.shape[1], 3)]
    (query, mix, *vectors), out = _pieces(query, mix), buffer_like(z)
    if neighbour_term is None or neighbour_map is None:
        neighbour_term = neighbour_map = z[:0]
    given = z, query.T, mix, *vectors, neighbour_term, neighbour_map, keep, floor
    _apply(*given, out, *kept, *machine())
    return out, *kept


def _backward(
    grad: Tensor,
    needed: Any,
    z: Tensor,
    query: Tensor,
    mix: Tensor,
    neighbour_term: Tensor | None,
    neighbour_map: Tensor | None,
    keep: float,
    floor: float,
    *kept: Tensor,
) -> tuple[Tensor | None, ...]:
    square, threads = (len(query), z.shape[1], z.shape[1]), torch.get_num_threads()
    query, mix, _, *vectors = _pieces(query, mix)
    if neighbour_term is None or neighbour_map is None:
        neighbour_term = neighbour_map = z[:0]
    grad_z, grad_term = buffer_like(z), buffer_like(neighbour_term)
    shapes = query.shape, mix.shape, neighbour_map.shape, (square[0], 3, square[1] + 1)
    by_thread = [z.new_zeros(threads, *shape) for shape in shapes]
    given = z, *kept, query, mix.T, *vectors, neighbour_term, neighbour_map.T, keep
    _gradients(grad, *given, grad_z, grad_term, *by_thread, *machine())
    grad_query, grad_mix, grad_map, grad_vectors = (x.sum(dim=0) for x in by_thread)
    grad_bias, grad_total, grad_base = grad_vectors.unbind(dim=1)
    grad_query = torch.cat([grad_query.view(square), grad_bias[:, :-1, None]], dim=2)
    grad_sums = torch.cat([grad_mix.view(square), grad_base[:, None, :-1]], dim=1)
    grad_mix = torch.cat([grad_sums, grad_total[..., None]], dim=2)
    return grad_z, grad_query, grad_mix, grad_term, grad_map


@Passes(_forward, _backward).stand_in_for
def apply_linear_attention(
    z: Tensor,
    query: Tensor,
    mix: Tensor,
    neighbour_term: Tensor | None,
    neighbour_map: Tensor | None,
    keep: float,
    floor: float,
) -> Tensor:
    queries = F.pad(z, (0, 1), value=1) @ query.mT
    norms = torch.linalg.vector_norm(queries, dim=-1, keepdim=True)
    both = torch.baddbmm(mix[:, -1:], queries / torch.where(norms > 0, norms, 1), mix[:, :-1])
    out = (both[..., :-1] / both[..., -1:].clamp(min=floor)).sum(dim=0).add(z, alpha=keep)
    return (
        out
        if neighbour_term is None or neighbour_map is None
        else out.addmm(neighbour_term, neighbour_map)
    )


@cpu_kernel
def _apply(
    z: np.ndarray,
    to_query: np.ndarray,
    mix: np.ndarray,
    bias: np.ndarray,
    to_total: np.ndarray,
    base: np.ndarray,
    neighbour_term: np.ndarray,
    neighbour_map: np.ndarray,
    keep: float,
    floor: float,
    out: np.ndarray,
    queries: np.ndarray,
    scales: np.ndarray,
    threads: int,
    size: Any,
) -> None:
    for thread in prange(threads):
        for start in tile_starts(len(z), thread, threads):
            end = min(start + TILE_ROWS, len(z))
            tile, into = z[start:end], out[start:end]
            side_by_side = queries[start:end].reshape(len(tile), len(mix))
            multiply(tile, AS_IS, to_query, side_by_side, INTO, size)
            _scale_queries(bias, to_total, floor, queries[start:end], scales[start:end])
            _start_rows(tile, keep, scales[start:end], base, into)
            multiply(side_by_side, AS_IS, mix, into, ONTO, size)
            if len(neighbour_term):
                multiply(neighbour_term[start:end], AS_IS, neighbour_map, into, ONTO, size)


@cpu_kernel
def _gradients(
    grad: np.ndarray,
    z: np.ndarray,
    queries: np.ndarray,
    scales: np.ndarray,
    from_query: np.ndarray,
    from_mix: np.ndarray,
    to_total: np.ndarray,
    base: np.ndarray,
    neighbour_term: np.ndarray,
    from_map: np.ndarray,
    keep: float,
    grad_z: np.ndarray,
    grad_term: np.ndarray,
    grad_query: np.ndarray,
    grad_mix: np.ndarray,
    grad_map: np.ndarray,
    grad_vectors: np.ndarray,
    threads: int,
    size: Any,
) -> None:
    """The gradients of the maps and the vectors have a part for each thread."""
    heads, width = base.shape
    for thread in prange(threads):
        spare = np.empty((TILE_ROWS, heads * width), z.dtype)
        for start in tile_starts(len(z), thread, threads):
            end = min(start + TILE_ROWS, len(z))
            tile, g, into = z[start:end], grad[start:end], grad_z[start:end]
            own, back, vectors = queries[start:end], spare[: len(tile)], grad_vectors[thread]
            multiply(g, AS_IS, from_mix, back, INTO, size)
            multiply(own.reshape(back.shape), TRANSPOSED, g, grad_mix[thread], ONTO, size)
            to_turn = back.reshape(own.shape)
            _query_gradients(
                g, keep, own, scales[start:end], to_total, base, to_turn, into, vectors
            )
            multiply(back, AS_IS, from_query, into, ONTO, size)
            multiply(back, TRANSPOSED, tile, grad_query[thread], ONTO, size)
            if len(neighbour_term):
                multiply(g, AS_IS, from_map, grad_term[start:end], INTO, size)
                multiply(neighbour_term[start:end], TRANSPOSED, g, grad_map[thread], ONTO, size)


@inner_loop
def _scale_queries(
    bias: np.ndarray, to_total: np.ndarray, floor: float, queries: np.ndarray, scales: np.ndarray
) -> None:
    """q̂ / t; and as `scales` 1 / ‖q‖, 1 / t, and whether t is above its floor."""
    number, width = queries.dtype.type, queries.shape[2]
    for i in range(len(queries)):
        for h in range(len(bias)):
            squares = dot = number(0)
            for f in range(width):
                q = queries[i, h, f] + bias[h, f]
                squares += q * q
                dot += q * to_total[h, f]
            r = inverse_length(squares, queries)
            total = r * dot + to_total[h, width]
            inverse_total = number(1) / max(total, number(floor))
            scales[i, h, 0], scales[i, h, 1], scales[i, h, 2] = r, inverse_total, total >= floor
            for f in range(width):
                queries[i, h, f] = (queries[i, h, f] + bias[h, f]) * (r * inverse_total)


@inner_loop
def _start_rows(
    z: np.ndarray, keep: float, scales: np.ndarray, base: np.ndarray, out: np.ndarray
) -> None:
    """The terms that need no matrix product."""
    kept = z.dtype.type(keep)
    for i in range(len(z)):
        for f in range(z.shape[1]):
            out[i, f] = kept * z[i, f]
        for h in range(len(base)):
            inverse_total = scales[i, h, 1]
            for f in range(z.shape[1]):
                out[i, f] += inverse_total * base[h, f]


@inner_loop
def _query_gradients(
    grad: np.ndarray,
    keep: float,
    queries: np.ndarray,
    scales: np.ndarray,
    to_total: np.ndarray,
    base: np.ndarray,
    back: np.ndarray,
    grad_z: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """Turn `back` from the gradient of q̂ / t into that of q, and start `grad_z`.

    `vectors` gathers the gradients of the query's bias, of `to_total` and of `base`.
    """
    width, number = grad.shape[1], grad.dtype.type
    kept = number(keep)
    for i in range(len(grad)):
        for f in range(width):
            grad_z[i, f] = kept * grad[i, f]
        for h in range(len(base)):
            r, inverse_total = scales[i, h, 0], scales[i, h, 1]
            total = number(1) / inverse_total
            along_queries = grad_base = along_total = number(0)
            for f in range(width):
                along_queries += queries[i, h, f] * back[i, h, f]
                grad_base += base[h, f] * grad[i, f]
                along_total += queries[i, h, f] * to_total[h, f]
            grad_total = (
                -(along_queries + grad_base * inverse_total) * inverse_total * scales[i, h, 2]
            )
            # The part of q̂'s gradient along q̂ does not reach q.
            along = (along_queries + grad_total * along_total * total) * total
            for f in range(width):
                grad_unit = back[i, h, f] * inverse_total + grad_total * to_total[h, f]
                back[i, h, f] = r * (grad_unit - along * queries[i, h, f])
            for f in range(width):
                vectors[h, 0, f] += back[i, h, f]
                vectors[h, 1, f] += grad_total * total * queries[i, h, f]
                vectors[h, 2, f] += inverse_total * grad[i, f]
            vectors[h, 1, width] += grad_total
