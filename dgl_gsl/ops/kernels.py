"""The all-pair kernels Ωᵢⱼ = ω(qᵢ · kⱼ) on unit rows, each with its penalty δ.

    simple:    ω(x) = 1 + slope · x      δ(u) = (1 + slope) u − slope · u² / 4
    advanced:  ω(x) = σ(x)               δ(u) = u − 2 log(1 + e^(u/2 − 1))

With u = ‖qᵢ − kⱼ‖² = 2 − 2x, δ′(u) = ω(x). Memory is linear in N for both kernels; time is
O(N F²) for the simple one and O(N² F) for the advanced one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

from dgl_gsl.errors import require_known, require_setting

_TILE = 512


@dataclass(frozen=True)
class SimpleKernel:
    slope: float = 1.0

    def weights(self, dots: Tensor) -> Tensor:
        """The plain formula."""
        return (1 + self.slope * dots).clamp(min=0)  # rounding can leave a dot below −1

    def sums(self, q: Tensor, k: Tensor, v: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Ω v and the row sums of Ω, for G groups of shape (G, n, F).

        `present` is (G, n, 1): 1 for a node, and 0 for padding, where k and v are 0.
        """
        total, count = v.sum(dim=1, keepdim=True), present.sum(dim=1, keepdim=True)
        return (
            torch.baddbmm(total, q, self.slope * (k.mT @ v)),
            torch.baddbmm(count, q, self.slope * k.sum(dim=1, keepdim=True).mT),
        )

    def total_penalty(self, left: Tensor, right: Tensor) -> Tensor:
        """Σᵢⱼ δ(uᵢⱼ), where uᵢⱼ = leftᵢ · rightⱼ."""
        sum_u = left.sum(dim=0) @ right.sum(dim=0)
        sum_u_squared = ((left.T @ left) * (right.T @ right)).sum()
        return (1 + self.slope) * sum_u - self.slope * sum_u_squared / 4


@dataclass(frozen=True)
class AdvancedKernel:
    """The same methods as `SimpleKernel`, exact, one tile of Ω at a time."""

    def weights(self, dots: Tensor) -> Tensor:
        return dots.sigmoid()

    def sums(self, q: Tensor, k: Tensor, v: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        both = _SigmoidProduct.apply(q, k, torch.cat([v, present], dim=-1))
        return both[..., :-1], both[..., -1:]

    def total_penalty(self, left: Tensor, right: Tensor) -> Tensor:
        def of_rows(rows: Tensor) -> Tensor:
            u = rows @ right.T
            return (u - 2 * F.softplus(u / 2 - 1)).sum()

        parts = [checkpoint(of_rows, rows, use_reentrant=False) for rows in left.split(_TILE // 4)]
        return torch.stack(parts).sum()


Kernel = SimpleKernel | AdvancedKernel


def make_kernel(name: str, slope: float = 1.0) -> Kernel:
    require_known("kernel", name, ("simple", "advanced"))
    require_setting(0 < slope <= 1, "slope", slope, "above 0 and at most 1")
    if name == "simple":
        return SimpleKernel(slope)
    require_setting(slope == 1, "slope", slope, "left at 1 with the advanced kernel")
    return AdvancedKernel()


def _tiles(q: Tensor, k: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    spans = [slice(start, start + _TILE) for start in range(0, q.shape[1], _TILE)]
    for rows, columns in product(spans, spans):
        yield rows, columns, (q[:, rows] @ k[:, columns].mT).sigmoid_()


class _SigmoidProduct(torch.autograd.Function):
    """σ(q kᵀ) v. The backward pass computes each tile again."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        ctx.save_for_backward(q, k, v)
        out = torch.zeros_like(v)
        for rows, columns, omega in _tiles(q, k):
            out[:, rows] += omega @ v[:, columns]
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = ctx.saved_tensors
        grad_q, grad_k, grad_v = (torch.zeros_like(x) for x in (q, k, v))
        for rows, columns, omega in _tiles(q, k):
            grad_v[:, columns] += omega.mT @ grad[:, rows]
            grad_dots = torch.ops.aten.sigmoid_backward(grad[:, rows] @ v[:, columns].mT, omega)
            grad_q[:, rows] += grad_dots @ k[:, columns]
            grad_k[:, columns] += grad_dots.mT @ q[:, rows]
        return grad_q, grad_k, grad_v
