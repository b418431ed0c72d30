"""Scales the last axis to length 1. Zero rows stay zero, with a bounded gradient."""

import torch
from torch import Tensor

from dgl_gsl._cpu.normalize import L2_NORMALIZE


@L2_NORMALIZE.stand_in_for
def l2_normalize(x: Tensor) -> Tensor:
    norm = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
    return x * torch.where(norm > 0, norm, 1).reciprocal()
