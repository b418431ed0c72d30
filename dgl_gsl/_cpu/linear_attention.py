"""The rest of a layer of linear attention, once the keys are summed. Each row needs only itself.

    outᵢ = keep · zᵢ + Σ over heads of aᵢ / tᵢ + neighbour_termᵢ · neighbour_map

(aᵢ, tᵢ) = (q̂ᵢ, 1)ᵀ mix, and tᵢ is at least `floor`. `query` and `mix` have the shapes of W and of
the sums in `key_sums`; the caller folds the value map and the gates into `mix`. `neighbour_term` is
(N, F), or None. The passes work on blocks of rows, and the backward one computes the queries again,
so nothing of size N × H × F exists.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel, row_blocks
from dgl_gsl._cpu.normalize import inverse_length


class _Heads:
    """The small matrices, in the pieces that the products and the loops take."""

    def __init__(self, query: Tensor, mix: Tensor) -> None:
        self.query = query[..., :-1].flatten(0, 1).contiguous()
        self.mix = mix[:, :-1, :-1].flatten(0, 1).contiguous()
        self.query_bias = query[..., -1].contiguous()
        self.to_total, self.base = mix[..., -1].contiguous(), mix[:, -1, :-1].contiguous()

    def scaled_queries(self, z: Tensor, floor: float) -> tuple[Tensor, Tensor]:
        """q̂ / t, and for each row and head 1 / ‖q‖, 1 / t, and whether t is above its floor."""
        queries, scales = z @ self.query.T, z.new_empty(len(z), len(self.base), 3)
        _scale_queries(self.query_bias, self.to_total, floor, self.by_head(queries), scales)
        return queries, scales

    def by_head(self, x: Tensor) -> Tensor:
        return x.view(len(x), *self.base.shape)


def _forward(
    z: Tensor,
    query: Tensor,
    mix: Tensor,
    neighbour_term: Tensor | None,
    neighbour_map: Tensor | None,
    keep: float,
    floor: float,
) -> Tensor:
    heads, out = _Heads(query, mix), buffer_like(z)
    for rows in row_blocks(len(z), len(heads.query)):
        block, into = z[rows], out[rows]
        queries, scales = heads.scaled_queries(block, floor)
        _start_rows(block, keep, scales, heads.base, into)
        into.addmm_(queries, heads.mix)
        if neighbour_term is not None and neighbour_map is not None:
            into.addmm_(neighbour_term[rows], neighbour_map)
    return out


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
) -> tuple[Tensor | None, ...]:
    heads, grad_z, grad_term, grad_map = _Heads(query, mix), buffer_like(z), None, None
    if neighbour_term is not None and neighbour_map is not None:
        grad_term, grad_map = buffer_like(neighbour_term), torch.zeros_like(neighbour_map)
    grad_query_weight, grad_mix_weight = torch.zeros_like(heads.query), torch.zeros_like(heads.mix)
    by_thread = z.new_zeros(torch.get_num_threads(), len(query), 3, query.shape[2])
    for rows in row_blocks(len(z), len(heads.query)):
        block, g, into = z[rows], grad[rows], grad_z[rows]
        queries, scales = heads.scaled_queries(block, floor)
        grad_mix_weight.addmm_(queries.T, g)
        back = g @ heads.mix.T
        given = g, keep, heads.by_head(queries), scales, heads.to_total, heads.base
        _query_gradients(*given, heads.by_head(back), into, by_thread)
        into.addmm_(back, heads.query)
        grad_query_weight.addmm_(back.T, block)
        if grad_term is not None and grad_map is not None:
            assert neighbour_term is not None
            assert neighbour_map is not None
            torch.mm(g, neighbour_map.T, out=grad_term[rows])
            grad_map.addmm_(neighbour_term[rows].T, g)
    grad_bias, grad_total, grad_base = by_thread.sum(dim=0).unbind(dim=1)
    square = len(query), z.shape[1], z.shape[1]
    grad_query = torch.cat([grad_query_weight.view(square), grad_bias[:, :-1, None]], dim=2)
    grad_sums = torch.cat([grad_mix_weight.view(square), grad_base[:, None, :-1]], dim=1)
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
def _scale_queries(
    bias: np.ndarray, to_total: np.ndarray, floor: float, queries: np.ndarray, scales: np.ndarray
) -> None:
    number, width = queries.dtype.type, queries.shape[2]
    for i in prange(len(queries)):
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


@cpu_kernel
def _start_rows(
    z: np.ndarray, keep: float, scales: np.ndarray, base: np.ndarray, out: np.ndarray
) -> None:
    """The terms that need no matrix product."""
    kept = z.dtype.type(keep)
    for i in prange(len(z)):
        for f in range(z.shape[1]):
            out[i, f] = kept * z[i, f]
        for h in range(len(base)):
            inverse_total = scales[i, h, 1]
            for f in range(z.shape[1]):
                out[i, f] += inverse_total * base[h, f]


@cpu_kernel
def _query_gradients(
    grad: np.ndarray,
    keep: float,
    queries: np.ndarray,
    scales: np.ndarray,
    to_total: np.ndarray,
    base: np.ndarray,
    back: np.ndarray,
    grad_z: np.ndarray,
    by_thread: np.ndarray,
) -> None:
    """Turn `back` from the gradient of q̂ / t into that of q, and start `grad_z`.

    `by_thread` gathers the gradients of the query's bias, of `to_total` and of `base`.
    """
    threads, width, number = len(by_thread), grad.shape[1], grad.dtype.type
    kept = number(keep)
    for thread in prange(threads):
        for i in range(len(grad) * thread // threads, len(grad) * (thread + 1) // threads):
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
                    by_thread[thread, h, 0, f] += back[i, h, f]
                    by_thread[thread, h, 1, f] += grad_total * total * queries[i, h, f]
                    by_thread[thread, h, 2, f] += inverse_total * grad[i, f]
                by_thread[thread, h, 1, width] += grad_total
