"""Where the accelerator meets the modules. It reads the weights of stock modules, and calls others.

A module is stock if it is of exactly the expected class, and has no hook and no replaced method.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.key_sums import key_sums
from dgl_gsl._cpu.layer_norm import layer_norm
from dgl_gsl._cpu.linear_attention import apply_linear_attention
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.ops.attention import least_row_sum, straight_line
from dgl_gsl.ops.dropout import dropout, dropout_linear
from dgl_gsl.ops.kernels import SimpleKernel
from dgl_gsl.ops.propagation import Adjacency

_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


@eager
def is_stock(module: Any, kind: type[nn.Module]) -> bool:
    return (
        type(module) is kind
        and vars(module).keys().isdisjoint(("forward", *vars(kind)))
        and not any(getattr(module, x) or getattr(torch_module, f"_global{x}") for x in _HOOKS)
    )


def after_dropout(module: Any, x: Tensor, rate: float, training: bool) -> Tensor:
    """`module(dropout(x))`."""
    if takes(x) and is_stock(module, nn.Linear):
        return dropout_linear(x, module.weight, rate, training, bias=module.bias)
    return module(dropout(x, rate, training))


def normalise(module: Any, x: Tensor) -> Tensor:
    """`module(x)`."""
    is_plain = is_stock(module, nn.LayerNorm) and module.bias is not None
    if is_plain and module.weight.shape == x.shape[1:] and takes(x, module.weight):
        return layer_norm(x, module.weight, module.bias, module.eps)
    return module(x)


@eager
def diffuse_linearly(
    layer: Any, source: Tensor, target: Tensor, adjacency: Adjacency | None, tau: float
) -> Tensor | None:
    """`DIFFormerConv.diffuse` on one graph with learned queries and keys; None if it cannot be.

    Every linear map is moved onto F × F matrices, so keys and values are never formed.
    """
    source, target = at_least_float32(source), at_least_float32(target)
    maps = layer.query, layer.key
    if not (
        takes(source, target)
        and is_stock(layer.kernel, SimpleKernel)
        and all(is_stock(part, nn.Linear) and part.bias is not None for part in maps)
        and all(part.out_features == layer.num_heads * source.shape[1] for part in maps)
    ):
        return None
    line = straight_line(layer.kernel)
    if line is None or line[0] <= 0:
        return None
    with torch.autocast("cpu", enabled=False):
        query, key = (_with_bias(part, layer.num_heads).to(source.dtype) for part in maps)
        value_maps = layer.value_maps().to(source.dtype).mT * (tau / layer.num_heads)
        neighbour_term = neighbour_map = None
        if adjacency is not None:
            of_attention, of_graph = layer.shares()
            neighbour_term = adjacency.propagate(source[:, None]).squeeze(1)
            neighbour_map, value_maps = of_graph * value_maps.sum(0), of_attention * value_maps
        weighted, total = key_sums(source, key, line[1] / line[0]).split([source.shape[1], 1], 2)
        mix, floor = torch.cat([weighted @ value_maps, total], dim=2), least_row_sum(source.dtype)
        return apply_linear_attention(
            target, query, mix, neighbour_term, neighbour_map, 1 - tau, floor
        )


def _with_bias(linear: nn.Linear, heads: int) -> Tensor:
    return torch.cat([linear.weight, linear.bias[:, None]], dim=1).unflatten(0, (heads, -1))
