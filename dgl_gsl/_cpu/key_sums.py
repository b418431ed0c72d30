"""All that the simple kernel needs to know of the keys: one sum over the rows of Z for each head.

    sums = Σᵢ (slope · k̂ᵢ, 1) z̃ᵢᵀ,    k̂ᵢ = kᵢ / ‖kᵢ‖,    kᵢ = W z̃ᵢ,    z̃ᵢ = (zᵢ, 1)

So (q̂, 1)ᵀ sums = Σⱼ (1 + slope · q̂ · k̂ⱼ) z̃ⱼ, a row of Ω Z and its row sum. Z is (N, F). W is
(H, F, F + 1), with the bias as its last column, and the sums are (H, F + 1, F + 1).

They come from the moments Σᵢ z̃ᵢ z̃ᵢᵀ / ‖kᵢ‖, whose gradient takes three products over all the rows
where the direct one takes five.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel, inner_loop
from dgl_gsl._cpu.normalize import inverse_length
from dgl_gsl._cpu.tiles import (
    AS_IS,
    INTO,
    ONTO_UPPER,
    TILE_ROWS,
    TRANSPOSED,
    add_rows,
    machine,
    multiply,
    tile_starts,
)
from dgl_gsl._runtime.stand_ins import sum_over_nodes


def key_sums(z: Tensor, key: Tensor, slope: float) -> Tensor:
    sums = sum_over_nodes(lambda rows: _moments(rows, key), z)
    moments, total = sums.split([key.shape[2], 1], dim=1)
    return torch.cat([slope * key @ moments, total], dim=1)


def _forward(z: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    weight, bias = key[..., :-1].flatten(0, 1).T, key[..., -1]
    inverse_norms, sums = z.new_empty(len(z), len(key)), _Moments(z, len(key))
    total = z.new_zeros(len(sums.first), z.shape[1])
    _sum_keys(z, weight, bias, inverse_norms, total, *sums.parts, *machine())
    total = F.pad(total.sum(dim=0), (0, 1), value=len(z)).expand(len(key), 1, -1)
    return torch.cat([sums.whole(), total], dim=1), inverse_norms


def _backward(
    grad: Tensor, needed: Any, z: Tensor, key: Tensor, inverse_norms: Tensor
) -> tuple[Tensor, Tensor]:
    """With P = grad + gradᵀ, G = WᵀW, r = 1 / ‖k‖ and c = r³ z̃ᵀ P z̃ / 2, a row's gradient is
    r P z̃ − c G z̃, and that of W is −W Σᵢ cᵢ z̃ᵢ z̃ᵢᵀ.
    """
    forms = torch.stack([grad[:, :-1] + grad[:, :-1].mT, key.mT @ key], dim=1)
    weight, bias = forms[..., :-1, :-1].reshape(-1, z.shape[1]).T, forms[..., -1]
    grad_total, grad_z, sums = grad[:, -1].sum(dim=0), buffer_like(z), _Moments(z, len(key))
    _gradients(z, inverse_norms, weight, bias, grad_total, grad_z, *sums.parts, *machine())
    return grad_z, -key @ sums.whole()


@Passes(_forward, _backward).stand_in_for
def _moments(z: Tensor, key: Tensor) -> Tensor:
    """The moments, with Σᵢ z̃ᵢ as one more row."""
    z = F.pad(z, (0, 1), value=1)
    norm = torch.linalg.vector_norm(z @ key.mT, dim=-1, keepdim=True)
    return F.pad(z / torch.where(norm > 0, norm, 1), (0, 1), value=1).mT @ z


class _Moments:
    """Σᵢ wᵢ z̃ᵢ z̃ᵢᵀ for each head, in parts that each thread adds to."""

    def __init__(self, z: Tensor, heads: int) -> None:
        threads, width = torch.get_num_threads(), z.shape[1]
        shapes = (heads * width, width), (heads * width,), (heads,)
        self.parts = _, self.first, _ = [z.new_zeros(threads, *shape) for shape in shapes]

    def whole(self) -> Tensor:
        second, first, zeroth = (part.sum(dim=0) for part in self.parts)
        first = first.view(len(zeroth), -1)
        second = second.unflatten(0, first.shape)
        upper = torch.cat([second.triu() + second.triu(1).mT, first[..., None]], dim=2)
        return torch.cat([upper, torch.cat([first, zeroth[:, None]], dim=1)[:, None]], dim=1)


@cpu_kernel
def _sum_keys(
    z: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    inverse_norms: np.ndarray,
    total: np.ndarray,
    second: np.ndarray,
    first: np.ndarray,
    zeroth: np.ndarray,
    threads: int,
    size: Any,
) -> None:
    heads, width = bias.shape
    for thread in prange(threads):
        spare = np.empty((TILE_ROWS, heads * width), z.dtype)
        for start in tile_starts(len(z), thread, threads):
            tile, r = z[start : start + TILE_ROWS], inverse_norms[start : start + TILE_ROWS]
            keys = spare[: len(tile)]
            add_rows(tile, total[thread])
            multiply(tile, AS_IS, weight, keys, INTO, size)
            _divide_by_key_norms(tile, bias, keys.reshape(len(tile), heads, width), r)
            _add_moments(tile, keys, r, second[thread], first[thread], zeroth[thread], size)


@cpu_kernel
def _gradients(
    z: np.ndarray,
    inverse_norms: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    grad_total: np.ndarray,
    grad_z: np.ndarray,
    second: np.ndarray,
    first: np.ndarray,
    zeroth: np.ndarray,
    threads: int,
    size: Any,
) -> None:
    heads, width = len(bias), z.shape[1]
    for thread in prange(threads):
        images = np.empty((TILE_ROWS, 2 * heads * width), z.dtype)
        weighted, c = (
            np.empty((TILE_ROWS, heads * width), z.dtype),
            np.empty((TILE_ROWS, heads), z.dtype),
        )
        for start in tile_starts(len(z), thread, threads):
            end = min(start + TILE_ROWS, len(z))
            tile, count = z[start:end], end - start
            multiply(tile, AS_IS, weight, images[:count], INTO, size)
            _row_gradients(
                tile,
                inverse_norms[start:end],
                images.reshape(TILE_ROWS, heads, 2, width),
                bias,
                grad_total,
                grad_z[start:end],
                weighted.reshape(TILE_ROWS, heads, width),
                c,
            )
            _add_moments(
                tile,
                weighted[:count],
                c[:count],
                second[thread],
                first[thread],
                zeroth[thread],
                size,
            )


@inner_loop
def _add_moments(
    z: np.ndarray,
    weighted: np.ndarray,
    weights: np.ndarray,
    second: np.ndarray,
    first: np.ndarray,
    zeroth: np.ndarray,
    size: Any,
) -> None:
    multiply(weighted, TRANSPOSED, z, second, ONTO_UPPER, size)
    add_rows(weighted, first)
    add_rows(weights, zeroth)


@inner_loop
def _divide_by_key_norms(
    z: np.ndarray, bias: np.ndarray, keys: np.ndarray, inverse_norms: np.ndarray
) -> None:
    """`keys` holds the keys without their bias, and then z over their norms."""
    number = z.dtype.type
    for i in range(len(z)):
        for h in range(len(bias)):
            squares = number(0)
            for f in range(z.shape[1]):
                k = keys[i, h, f] + bias[h, f]
                squares += k * k
            r = inverse_length(squares, z)
            inverse_norms[i, h] = r
            for f in range(z.shape[1]):
                keys[i, h, f] = r * z[i, f]


@inner_loop
def _row_gradients(
    z: np.ndarray,
    inverse_norms: np.ndarray,
    images: np.ndarray,
    bias: np.ndarray,
    grad_total: np.ndarray,
    grad_z: np.ndarray,
    weighted: np.ndarray,
    weights: np.ndarray,
) -> None:
    """`images` holds P z and G z without their last column, which is `bias`."""
    width = z.shape[1]
    for i in range(len(z)):
        for f in range(width):
            grad_z[i, f] = grad_total[f]
        for h in range(len(bias)):
            form = bias[h, 0, width]
            for f in range(width):
                form += z[i, f] * (images[i, h, 0, f] + bias[h, 0, f] + bias[h, 0, f])
            r = inverse_norms[i, h]
            c = r * (r * (r * form)) * z.dtype.type(0.5)
            weights[i, h] = c
            for f in range(width):
                grad_z[i, f] += r * (images[i, h, 0, f] + bias[h, 0, f])
                grad_z[i, f] -= c * (images[i, h, 1, f] + bias[h, 1, f])
            for f in range(width):
                weighted[i, h, f] = c * z[i, f]
