"""All that the simple kernel needs to know of the keys: one sum over the rows of Z for each head.

    sums = Σᵢ (slope · k̂ᵢ, 1) z̃ᵢᵀ,    k̂ᵢ = kᵢ / ‖kᵢ‖,    kᵢ = W z̃ᵢ,    z̃ᵢ = (zᵢ, 1)

So (q̂, 1)ᵀ sums = Σⱼ (1 + slope · q̂ · k̂ⱼ) z̃ⱼ, a row of Ω Z and its row sum. Z is (N, F). W is
(H, F, F + 1), with the bias as its last column, and the sums are (H, F + 1, F + 1).

They come from the moments Σᵢ z̃ᵢ z̃ᵢᵀ / ‖kᵢ‖, whose gradient takes three products over all the rows
where the direct one takes five.
"""

from collections.abc import Callable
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
from dgl_gsl._runtime.stand_ins import sum_over_nodes


def key_sums(z: Tensor, key: Tensor, slope: float) -> Tensor:
    sums = sum_over_nodes(lambda rows: _moments(rows, key), z)
    moments, total = sums.split([key.shape[2], 1], dim=1)
    return torch.cat([slope * key @ moments, total], dim=1)


def _forward(z: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    weight, bias = key[..., :-1].flatten(0, 1).contiguous(), key[..., -1].contiguous()
    inverse_norms = z.new_empty(len(z), len(key))

    def weigh(rows: slice) -> tuple[Tensor, Tensor]:
        keys = (z[rows] @ weight.T).view(-1, *bias.shape)
        _divide_by_key_norms(z[rows], bias, keys, inverse_norms[rows])
        return keys, inverse_norms[rows]

    total = F.pad(z.sum(dim=0), (0, 1), value=len(z)).expand(len(key), 1, -1)
    return torch.cat([_weighted_moments(z, len(key), weigh), total], dim=1), inverse_norms


def _backward(
    grad: Tensor, needed: Any, z: Tensor, key: Tensor, inverse_norms: Tensor
) -> tuple[Tensor, Tensor]:
    """With P = grad + gradᵀ, G = WᵀW, r = 1 / ‖k‖ and c = r³ z̃ᵀ P z̃ / 2, a row's gradient is
    r P z̃ − c G z̃, and that of W is −W Σᵢ cᵢ z̃ᵢ z̃ᵢᵀ.
    """
    heads, width, _ = key.shape
    forms = torch.stack([grad[:, :-1] + grad[:, :-1].mT, key.mT @ key], dim=1)
    weight, bias = forms[..., :-1, :-1].reshape(-1, width), forms[..., -1].contiguous()
    grad_total, grad_z = grad[:, -1].sum(dim=0), buffer_like(z)

    def weigh(rows: slice) -> tuple[Tensor, Tensor]:
        images = (z[rows] @ weight.T).view(-1, heads, 2, width)
        weighted, c = z.new_empty(len(images), heads, width), z.new_empty(len(images), heads)
        given = z[rows], inverse_norms[rows], images, bias, grad_total
        _row_gradients(*given, grad_z[rows], weighted, c)
        return weighted, c

    return grad_z, -key @ _weighted_moments(z, heads, weigh)


@Passes(_forward, _backward).stand_in_for
def _moments(z: Tensor, key: Tensor) -> Tensor:
    """The moments, with Σᵢ z̃ᵢ as one more row."""
    z = F.pad(z, (0, 1), value=1)
    norm = torch.linalg.vector_norm(z @ key.mT, dim=-1, keepdim=True)
    return F.pad(z / torch.where(norm > 0, norm, 1), (0, 1), value=1).mT @ z


def _weighted_moments(
    z: Tensor, heads: int, weigh: Callable[[slice], tuple[Tensor, Tensor]]
) -> Tensor:
    """Σᵢ wᵢ z̃ᵢ z̃ᵢᵀ for each head. For a block of rows, `weigh` gives wᵢ zᵢ and wᵢ."""
    width = z.shape[1]
    second, out = z.new_zeros(heads * width, width), z.new_zeros(heads, width + 1, width + 1)
    first, zeroth = out[:, -1, :-1], out[:, -1, -1]
    for rows in row_blocks(len(z), heads * width):
        weighted, weights = weigh(rows)
        second.addmm_(weighted.flatten(1).T, z[rows])
        first += weighted.sum(dim=0)
        zeroth += weights.sum(dim=0)
    out[:, :-1, :-1], out[:, :-1, -1] = second.view(heads, width, width), first.clone()
    return out


@cpu_kernel
def _divide_by_key_norms(
    z: np.ndarray, bias: np.ndarray, keys: np.ndarray, inverse_norms: np.ndarray
) -> None:
    """`keys` holds the keys without their bias, and then z over their norms."""
    number = z.dtype.type
    for i in prange(len(z)):
        for h in range(len(bias)):
            squares = number(0)
            for f in range(z.shape[1]):
                k = keys[i, h, f] + bias[h, f]
                squares += k * k
            r = inverse_length(squares, z)
            inverse_norms[i, h] = r
            for f in range(z.shape[1]):
                keys[i, h, f] = r * z[i, f]


@cpu_kernel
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
    for i in prange(len(z)):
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
