"""What the floating-point types can and cannot hold."""

import torch
from torch import Tensor


def at_least_float32(x: Tensor) -> Tensor:
    """Sums over nodes and edges overflow or lose their terms in half precision."""
    return x if x.dtype in (torch.float32, torch.float64) else x.float()


def negligible_weight(dtype: torch.dtype) -> float:
    """It stands for an absent edge where 0 may not: some of DGL's layers refuse a weight of 0."""
    return torch.finfo(torch.promote_types(dtype, torch.float32)).eps ** 2
