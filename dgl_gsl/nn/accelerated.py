"""Where the accelerator meets the modules. It reads the weights of stock modules, and calls others.

A module is stock if it is of exactly the expected class, and has no hook and no replaced method.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.graph_attention import attend_in_graphs
from dgl_gsl._cpu.key_sums import key_sums
from dgl_gsl._cpu.layer_norm import layer_norm
from dgl_gsl._cpu.linear_attention import apply_linear_attention
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import remembered
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl._runtime.stand_ins import count_nodes, mean_over_nodes, weighted_rows
from dgl_gsl._runtime.workers import over_workers, require_own_nodes_only
from dgl_gsl.ops.attention import GraphSizes, Positions, are_small, least_row_sum, straight_line
from dgl_gsl.ops.dropout import dropout, dropout_linear, linear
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


def mapped_by(module: Any, x: Tensor) -> Tensor:
    """`module(x)`, for states."""
    return linear(x, module.weight, module.bias) if is_stock(module, nn.Linear) else module(x)


def normalise(module: Any, x: Tensor) -> Tensor:
    """`module(x)`."""
    is_plain = is_stock(module, nn.LayerNorm) and module.bias is not None
    if is_plain and module.weight.shape == x.shape[1:] and takes(x, module.weight):
        return layer_norm(x, module.weight, module.bias, module.eps)
    return module(x)


@eager
def diffuse_fused(
    layer: Any,
    source: Tensor,
    target: Tensor,
    adjacency: Adjacency | None,
    graph_sizes: GraphSizes,
    tau: float,
) -> Tensor | None:
    """`DIFFormerConv.diffuse` with learned queries and keys; None if it cannot be fused."""
    source, target = at_least_float32(source), at_least_float32(target)
    maps = layer.query, layer.key
    if not (
        takes(source, target)
        and source.shape[1] == target.shape[1]
        and is_stock(layer.kernel, SimpleKernel)
        and all(is_stock(part, nn.Linear) and part.bias is not None for part in maps)
        and all(
            part.weight.shape == (layer.num_heads * source.shape[1], source.shape[1])
            for part in maps
        )
        and (graph_sizes is None or (source.shape == target.shape and are_small(graph_sizes)))
    ):
        return None
    line = straight_line(layer.kernel)
    if line is None or line[0] <= 0:
        return None
    with torch.autocast("cpu", enabled=False):
        query, key = (_with_bias(part, layer.num_heads).to(source.dtype) for part in maps)
        value_maps = layer.value_maps().to(source.dtype).mT * (tau / layer.num_heads)
        neighbour_term, shares = None, source.new_tensor([1, 0])
        if adjacency is not None:
            neighbour_term = adjacency.propagate(source[:, None]).squeeze(1)
            shares = torch.stack(layer.shares()).to(source.dtype)
        keep, slope, floor = numbers = 1 - tau, line[1] / line[0], least_row_sum(source.dtype)
        if isinstance(graph_sizes, Tensor):
            require_own_nodes_only("a batch of graphs")
            rows = source, target, source.detach() if neighbour_term is None else neighbour_term
            starts = F.pad(graph_sizes.cpu().long().cumsum(0), (1, 0))
            both = torch.stack([query, key]).mT
            return attend_in_graphs(*rows, both, value_maps, shares, starts, numbers)
        # Every linear map is moved onto F × F matrices, so keys and values are never formed.
        neighbour_map = None if adjacency is None else shares[1] * value_maps.sum(0)
        weighted, total = key_sums(source, key, slope).split([source.shape[1], 1], 2)
        mix = torch.cat([weighted @ (shares[0] * value_maps), total], dim=2)
        return apply_linear_attention(
            target, query, mix, neighbour_term, neighbour_map, keep, floor
        )


@eager
def diffuse_by_positions(
    layer: Any,
    source: Tensor,
    target: Tensor,
    adjacency: Adjacency | None,
    positions: Positions,
    tau: float,
) -> Tensor | None:
    """`DIFFormerConv.diffuse` with positions, where attention is a fixed matrix of low rank."""
    is_plain = takes(source, target, positions.rows) and is_stock(layer.kernel, SimpleKernel)
    slope = layer.kernel.slope
    if not is_plain or isinstance(slope, Tensor) or not _is_line(layer.kernel, slope):
        return None
    with torch.autocast("cpu", enabled=False):
        left, right = remembered(_factors, *positions, slope)
        of_attention, of_graph = (1, 0) if adjacency is None else layer.shares()
        value_map = tau * layer.value_maps().mean(dim=0).to(source.dtype)
        summary = over_workers(right.T @ source) @ (of_attention * value_map.T)
        out = torch.addmm(target, left, summary, beta=1 - tau)
        if adjacency is None:
            return out
        value = linear(source, of_graph * value_map)
        return adjacency.propagate(value[:, None], out[:, None]).squeeze(1)


def _is_line(kernel: Any, slope: float) -> bool:
    line = straight_line(kernel)
    return line is not None and math.isclose(line[0], 1) and math.isclose(line[1], slope)


def _factors(rows: Tensor, variance: Tensor, slope: float) -> tuple[Tensor, Tensor]:
    """L and R, such that L Rᵀ V is D⁻¹ Ω (V − its mean) / (slope · λ)."""
    unit = rows[:, 0]
    mean, count = mean_over_nodes(unit), count_nodes(unit)
    total = (count * (1 + slope * unit @ mean)).clamp(min=least_row_sum(unit.dtype))
    return unit / (variance * total)[:, None], weighted_rows(unit - mean)


def _with_bias(part: nn.Linear, heads: int) -> Tensor:
    return torch.cat([part.weight, part.bias[:, None]], dim=1).unflatten(0, (heads, -1))
