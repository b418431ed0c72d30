"""The all-pair kernels Ωᵢⱼ = ω(qᵢ · kⱼ) on unit rows. `weights` is ω, and is written nowhere else.

    simple:    ω(x) = 1 + slope · x      δ(u) = (1 + slope) u − slope · u² / 4
    advanced:  ω(x) = σ(x)               δ(u) = u − 2 log(1 + e^(u/2 − 1))

δ is the kernel's penalty in the energy: with u = ‖qᵢ − kⱼ‖² = 2 − 2x, δ′(u) = ω(x).
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from dgl_gsl.errors import require_known, require_setting
from dgl_gsl.ops.attention import GraphSizes, attention_sums

_PENALTY_ROWS = 128


class Kernel(nn.Module):
    """Attention between all pairs of nodes. A subclass defines `weights`, and may have parameters.

        Ωᵢⱼ = weights(q̂ᵢ · k̂ⱼ),    q̂ = q / ‖q‖,    k̂ = k / ‖k‖

    After Wu, Yang, Zhao, He, Wipf and Yan, "DIFFormer" (ICLR 2023).

    Shapes: query is (M, H, F), and key and value are (N, H, F). A call gives Ω V (M, H, F) and the
    row sums of Ω (M, H, 1). Memory is linear in N. Time is O(N F²) if `weights` is a straight line
    and has no parameters, and otherwise O(N² F).

    >>> class Exponential(Kernel):
    ...     def weights(self, dots):
    ...         return dots.exp()
    >>> x = torch.randn(5, 1, 4)
    >>> weighted, total = Exponential()(x, x, x)
    >>> (weighted / total).shape
    torch.Size([5, 1, 4])
    """

    # About ω′ / ω at 0. With positions, it scales the values.
    slope: float = 1.0

    def weights(self, dots: Tensor) -> Tensor:
        """ω, entry by entry. Dots lie in [−1, 1], and no weight may be negative."""
        raise NotImplementedError(f"{type(self).__name__} must define weights(dots).")

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, graph_sizes: GraphSizes = None
    ) -> tuple[Tensor, Tensor]:
        """With `graph_sizes`, as from `batch_num_nodes()`, nodes attend within their own graph."""
        return attention_sums(self, query, key, value, graph_sizes)


class SimpleKernel(Kernel):
    """ω(x) = 1 + slope · x, in linear time: the simple diffusivity of Wu et al. (ICLR 2023).

    Shapes: as for `Kernel`.

    >>> SimpleKernel(slope=0.5).weights(torch.tensor([-1.0, 1.0]))
    tensor([0.5000, 1.5000])
    """

    def __init__(self, slope: float = 1.0) -> None:
        super().__init__()
        self.slope = slope

    def weights(self, dots: Tensor) -> Tensor:
        return (1 + self.slope * dots).clamp(min=0)  # rounding can leave a dot below −1

    def total_penalty(self, left: Tensor, right: Tensor) -> Tensor:
        """Σᵢⱼ δ(uᵢⱼ), where uᵢⱼ = leftᵢ · rightⱼ."""
        sum_u = left.sum(dim=0) @ right.sum(dim=0)
        sum_u_squared = ((left.T @ left) * (right.T @ right)).sum()
        return (1 + self.slope) * sum_u - self.slope * sum_u_squared / 4


class AdvancedKernel(Kernel):
    """ω(x) = σ(x), in quadratic time: the advanced diffusivity of Wu et al. (ICLR 2023).

    Shapes: as for `Kernel`.

    >>> AdvancedKernel().weights(torch.zeros(1))
    tensor([0.5000])
    """

    slope = 0.47  # of the simple kernel that is nearest to it

    def weights(self, dots: Tensor) -> Tensor:
        return dots.sigmoid()

    def total_penalty(self, left: Tensor, right: Tensor) -> Tensor:
        def of_rows(rows: Tensor) -> Tensor:
            u = rows @ right.T
            return (u - 2 * F.softplus(u / 2 - 1)).sum()

        parts = [
            checkpoint(of_rows, rows, use_reentrant=False) for rows in left.split(_PENALTY_ROWS)
        ]
        return torch.stack(parts).sum()


def make_kernel(name: str, slope: float = 1.0) -> SimpleKernel | AdvancedKernel:
    require_known("kernel", name, ("simple", "advanced"))
    require_setting(0 < slope <= 1, "slope", slope, "above 0 and at most 1")
    if name == "simple":
        return SimpleKernel(slope)
    require_setting(slope == 1, "slope", slope, "left at 1 with the advanced kernel")
    return AdvancedKernel()
