"""Dropout, alone and with the ReLU and the linear map around it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl._cpu import dropout as fused
from dgl_gsl._cpu import linear as fused_linear
from dgl_gsl._cpu import takes


def dropout(x: Tensor, rate: float, training: bool = True, *, relu: bool = False) -> Tensor:
    """With `relu`, a ReLU comes first."""
    if takes(x):
        return fused.dropout(x, rate * training, relu)
    return F.dropout(x.relu() if relu else x, rate, training)


def add_dropped(z: Tensor, x: Tensor, rate: float, training: bool, gain: float = 1.0) -> Tensor:
    """z + gain · dropout(relu(x)), the end of a residual layer."""
    if takes(z, x) and z.shape == x.shape:
        return fused.add_dropped(z, x, rate * training, gain)
    return z.add(dropout(x, rate, training, relu=True).to(z.dtype), alpha=gain)


def drop_node(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """DropNode (Feng et al., NeurIPS 2020): dropout with one fate for all of the last axis."""
    return x * dropout(torch.ones_like(x[..., :1]), rate) if training and rate > 0 else x


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """For states [N, F], which are never sparse."""
    if takes(x, weight, bias):
        return fused_linear.linear(x, weight, bias, fused.Mask(0, 0, relu=False))
    return F.linear(x, weight, bias)


def dropout_linear(
    x: Tensor,
    weight: Tensor,
    rate: float,
    training: bool = True,
    *,
    bias: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    if takes(x, weight, bias):
        return fused_linear.dropout_linear(x, weight, bias, rate * training, relu)
    return F.linear(dropout(x, rate, training, relu=relu), weight, bias)
