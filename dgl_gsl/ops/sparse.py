"""The two weighted sparse passes, for S sets of weights at once.

    weighted_sum:  out[i, s] = initial[i, s] + Σ over edges e = (j → i) of weight[e, s] x[j, s]
    edge_dots:     out[e, s] = x[j, s] · y[i, s]

Shapes: x and y are (N, S, F), and weight is (E, S). Each pass is the other's gradient.
Time is O(E S F). On the CPU nothing of that size is stored; other devices use the plain twins.
"""

from typing import Any

import dgl
import torch
from numba import prange
from numpy import ndarray
from torch import Tensor

from dgl_gsl.ops.compiled import at_least_float32, cpu_kernel, is_compilable, output_buffer
from dgl_gsl.ops.pairs import Keys, one_way_graph_of

_ROWS_PER_TASK = 64


def weighted_sum(
    graph: dgl.DGLGraph, x: Tensor, weight: Tensor, initial: Tensor | None = None
) -> Tensor:
    wide = at_least_float32(x)
    implementation = _WeightedSum.apply if is_compilable(wide) else plain_weighted_sum
    initial = None if initial is None else initial.to(wide)
    return implementation(graph, wide, weight.to(wide), initial).to(x.dtype)


def edge_dots(graph: dgl.DGLGraph, x: Tensor, y: Tensor) -> Tensor:
    wide = at_least_float32(x)
    implementation = _EdgeDots.apply if is_compilable(wide) else plain_edge_dots
    return implementation(graph, wide, y.to(wide)).to(x.dtype)


def pair_dots(x: Tensor, keys: Keys) -> Tensor:
    """x[u] · x[v] for each pair; x is (N, F)."""
    return edge_dots(one_way_graph_of(keys, len(x)), x[:, None], x[:, None])[:, 0]


def plain_weighted_sum(
    graph: dgl.DGLGraph, x: Tensor, weight: Tensor, initial: Tensor | None = None
) -> Tensor:
    source, target = (ids.to(x.device) for ids in graph.edges())
    initial = torch.zeros_like(x) if initial is None else initial
    return initial.index_add(0, target, weight[..., None] * x[source])


def plain_edge_dots(graph: dgl.DGLGraph, x: Tensor, y: Tensor) -> Tensor:
    source, target = (ids.to(x.device) for ids in graph.edges())
    return (x[source] * y[target]).sum(dim=-1)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        graph: dgl.DGLGraph,
        x: Tensor,
        weight: Tensor,
        initial: Tensor | None,
        backwards: bool = False,
    ) -> Tensor:
        ctx.graph, ctx.backwards = graph, backwards
        ctx.save_for_backward(x, weight)
        # DGL builds each compressed form once and keeps it on the graph.
        starts, neighbours, edge_ids = graph.adj_tensors("csr" if backwards else "csc")
        if len(edge_ids) == 0:  # DGL's way to say that the edges are already in order
            edge_ids = torch.arange(len(neighbours), dtype=neighbours.dtype)
        out = output_buffer(x.shape, x.dtype)
        initial = x[:0] if initial is None else initial
        _sum_rows(starts, neighbours, edge_ids, weight, x, initial, out, torch.get_num_threads())
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous()
        grad_x = grad_weight = None
        if ctx.needs_input_grad[1]:
            grad_x = _WeightedSum.apply(ctx.graph, grad, weight, None, not ctx.backwards)
        if ctx.needs_input_grad[2]:
            grad_weight = _EdgeDots.apply(ctx.graph, *((grad, x) if ctx.backwards else (x, grad)))
        return None, grad_x, grad_weight, grad if ctx.needs_input_grad[3] else None, None


class _EdgeDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: dgl.DGLGraph, x: Tensor, y: Tensor) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(x, y)
        out = output_buffer((graph.num_edges(), x.shape[1]), x.dtype)
        _dot_edges(*graph.edges(), x, y, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y = ctx.saved_tensors
        _, needs_x, needs_y = ctx.needs_input_grad
        grad_x = _WeightedSum.apply(ctx.graph, y, grad, None, True) if needs_x else None
        grad_y = _WeightedSum.apply(ctx.graph, x, grad, None, False) if needs_y else None
        return None, grad_x, grad_y


@cpu_kernel
def _sum_rows(
    starts: ndarray,
    neighbours: ndarray,
    edge_ids: ndarray,
    weight: ndarray,
    x: ndarray,
    initial: ndarray,
    out: ndarray,
    threads: int,
) -> None:
    rows, samples, width = out.shape
    for thread in prange(threads):
        # Threads take turns at short runs of rows, since hubs often have neighbouring ids.
        for first in range(thread * _ROWS_PER_TASK, rows, threads * _ROWS_PER_TASK):
            for i in range(first, min(first + _ROWS_PER_TASK, rows)):
                for s in range(samples):
                    for f in range(width):
                        out[i, s, f] = initial[i, s, f] if len(initial) else 0
                for place in range(starts[i], starts[i + 1]):
                    j, edge = neighbours[place], edge_ids[place]
                    for s in range(samples):
                        w = weight[edge, s]
                        if w != 0:
                            for f in range(width):
                                out[i, s, f] += w * x[j, s, f]


@cpu_kernel
def _dot_edges(source: ndarray, target: ndarray, x: ndarray, y: ndarray, out: ndarray) -> None:
    for edge in prange(len(source)):
        j, i = source[edge], target[edge]
        for s in range(x.shape[1]):
            total = out.dtype.type(0)
            for f in range(x.shape[2]):
                total += x[j, s, f] * y[i, s, f]
            out[edge, s] = total
