"""The all-pair kernels Ωᵢⱼ = ω(qᵢ · kⱼ) on unit rows, each with its penalty δ.

    simple:    ω(x) = 1 + slope · x      δ(u) = (1 + slope) u − slope · u² / 4
    advanced:  ω(x) = σ(x)               δ(u) = u − 2 log(1 + e^(u/2 − 1))

With u = ‖qᵢ − kⱼ‖² = 2 − 2x, δ′(u) = ω(x). Memory is linear in N for both kernels; time is
O(N F²) for the simple one and O(N² F) for the advanced one.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from dgl_gsl._cpu.sigmoid_product import sigmoid_product
from dgl_gsl.errors import require_known, require_setting

_PENALTY_ROWS = 128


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

    slope: ClassVar[float] = 0.47  # of the simple kernel that is nearest to it

    def weights(self, dots: Tensor) -> Tensor:
        return dots.sigmoid()

    def sums(self, q: Tensor, k: Tensor, v: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        both = sigmoid_product(q, k, v, present)
        return both[..., :-1], both[..., -1:]

    def total_penalty(self, left: Tensor, right: Tensor) -> Tensor:
        def of_rows(rows: Tensor) -> Tensor:
            u = rows @ right.T
            return (u - 2 * F.softplus(u / 2 - 1)).sum()

        parts = [
            checkpoint(of_rows, rows, use_reentrant=False) for rows in left.split(_PENALTY_ROWS)
        ]
        return torch.stack(parts).sum()


Kernel = SimpleKernel | AdvancedKernel


def make_kernel(name: str, slope: float = 1.0) -> Kernel:
    require_known("kernel", name, ("simple", "advanced"))
    require_setting(0 < slope <= 1, "slope", slope, "above 0 and at most 1")
    if name == "simple":
        return SimpleKernel(slope)
    require_setting(slope == 1, "slope", slope, "left at 1 with the advanced kernel")
    return AdvancedKernel()
