"""Dropout, alone and with the ReLU and the linear map around it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl._cpu import dropout as fused
from dgl_gsl._cpu import takes


def dropout(x: Tensor, rate: float, training: bool = True, *, relu: bool = False) -> Tensor:
    """With `relu`, a ReLU comes first."""
    if takes(x):
        return fused.dropout(x, rate * training, relu)
    return F.dropout(x.relu() if relu else x, rate, training)


def drop_node(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """DropNode (Feng et al., NeurIPS 2020): dropout with one fate for all of the last axis."""
    return x * dropout(torch.ones_like(x[..., :1]), rate) if training and rate > 0 else x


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
        return fused.dropout_linear(x, weight, bias, rate * training, relu)
    return F.linear(dropout(x, rate, training, relu=relu), weight, bias)
