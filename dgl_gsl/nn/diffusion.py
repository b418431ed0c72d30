"""The diffusion behind DIFFormer, without its learned parts, and the energy that it descends.

    step:    Z ← (1 − τ) Z + τ D⁻¹ Ω Z
    energy:  E = ‖Z − anchor‖² + λ Σᵢⱼ δ(‖z̃ᵢ − z̃ⱼ‖²),    z̃ = z / ‖z‖ per row

On unit rows a step lowers E if τ is small for the given λ: the first term grows as τ², and the
second falls as λτ.

Z is (N, F). `ops.kernels` gives Ω and δ, and their costs. After Wu, Yang, Zhao, He, Wipf and Yan,
"DIFFormer" (ICLR 2023).
"""

import torch
from torch import Tensor

from dgl_gsl._runtime.checks import check_features
from dgl_gsl.errors import DataError, require_setting
from dgl_gsl.ops.attention import divide_by_row_sums
from dgl_gsl.ops.kernels import Kernel, make_kernel
from dgl_gsl.ops.normalize import l2_normalize


def diffusion_step(
    z: Tensor, tau: float = 0.5, kernel: str | Kernel = "simple", *, slope: float = 1.0
) -> Tensor:
    """One unlearned step, (1 − τ) Z + τ D⁻¹ Ω Z, with Z (N, F) as its own queries and keys.

    >>> diffusion_step(torch.randn(6, 4), tau=0.1).shape
    torch.Size([6, 4])
    """
    check_features(z)
    require_setting(0 < tau < 1, "tau", tau, "above 0 and below 1")
    one_head = z[:, None]
    attend = kernel if isinstance(kernel, Kernel) else make_kernel(kernel, slope)
    sums = attend(one_head, one_head, one_head)
    return torch.lerp(z, divide_by_row_sums(*sums).squeeze(1).to(z.dtype), tau)


def energy(
    z: Tensor,
    anchor: Tensor | None = None,
    kernel: str = "simple",
    *,
    weight: float = 1.0,
    slope: float = 1.0,
) -> Tensor:
    """The energy E that `diffusion_step` descends, for one of the two named kernels.

    `anchor` is the state before the step (by default `z`), and `weight` is λ.

    >>> z = torch.eye(4)
    >>> bool(energy(diffusion_step(z, tau=0.1), anchor=z) < energy(z))
    True
    """
    check_features(z)
    if anchor is not None and anchor.shape != z.shape:
        raise DataError(f"anchor has shape {list(anchor.shape)}, but z has {list(z.shape)}.")
    # Distances do not change under centring, and close rows then keep their digits.
    unit = l2_normalize(z)
    centred = unit - unit.mean(dim=0)
    squares = centred.square().sum(dim=1, keepdim=True)
    ones = torch.ones_like(squares)
    left = torch.cat([centred, squares, ones], dim=1)
    right = torch.cat([-2 * centred, ones, squares], dim=1)
    penalty = weight * make_kernel(kernel, slope).total_penalty(left, right)
    return penalty if anchor is None else (z - anchor).square().sum() + penalty
