"""A linear map, fused with the dropout and the ReLU before it."""

from typing import Any

import numpy as np
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.buffers import output_buffer
from dgl_gsl._cpu.dropout import Mask, drop_run, dropout, masked
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel
from dgl_gsl._cpu.nonzeros import as_sparse
from dgl_gsl._cpu.sparse import SparseMatrix
from dgl_gsl._cpu.tiles import (
    AS_IS,
    INTO,
    ONTO,
    TILE_ROWS,
    TRANSPOSED,
    add_rows,
    fill_rows,
    machine,
    multiply,
    tile_starts,
)
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import remembered


@eager
def dropout_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, rate: float, relu: bool
) -> Tensor:
    """dropout(x) is never stored. When x is mostly zeros, as words are, only the rest is used."""
    is_input = x.ndim == 2 and not (x.requires_grad or relu)
    matrix = remembered(as_sparse, x) if is_input else None
    if matrix is None:
        flat = linear(x.flatten(0, -2), weight, bias, Mask.draw(rate, relu))
        return flat.unflatten(0, x.shape[:-1])
    if rate > 0:
        matrix = SparseMatrix(matrix.coo, dropout(matrix.values, rate, False))
    plus = None if bias is None else bias.expand(len(x), 1, -1)
    return matrix.spmm(weight.T[:, None], plus).squeeze(1)


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, mask: Mask) -> Tensor:
    _check_shapes(x, weight, bias)
    out = output_buffer((len(x), len(weight)), x.dtype)
    bias = x.new_zeros(len(weight)) if bias is None else bias
    _map_rows(x, weight.T, bias, mask.relu, *mask.numbers, out, *machine())
    return out


def _check_shapes(x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    """The loops check no bounds."""
    if weight.shape[1:] != x.shape[1:] or (bias is not None and bias.shape != weight.shape[:1]):
        raise RuntimeError(
            f"A linear map with weights {list(weight.shape)} cannot take rows {list(x.shape)}."
        )


def _backward(
    grad: Tensor, needed: Any, x: Tensor, weight: Tensor, bias: Tensor | None, mask: Mask
) -> tuple[Tensor | None, ...]:
    threads, size = machine()
    grad_x = output_buffer((len(x) * needed[0], x.shape[1]), x.dtype)
    grad_weight, grad_bias = (
        x.new_zeros(threads, *weight.T.shape),
        x.new_zeros(threads, len(weight)),
    )
    given = grad, x, weight, mask.relu, *mask.numbers
    _gradients(*given, grad_x, grad_weight, grad_bias, size)
    return grad_x, grad_weight.sum(dim=0).T, grad_bias.sum(dim=0)


@Passes(_forward, _backward).stand_in_for
def linear(x: Tensor, weight: Tensor, bias: Tensor | None, mask: Mask) -> Tensor:
    return F.linear(masked(x, mask), weight, bias)


@cpu_kernel
def _map_rows(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    relu: bool,
    key: np.uint64,
    threshold: np.uint32,
    scale: float,
    out: np.ndarray,
    threads: int,
    size: Any,
) -> None:
    for thread in prange(threads):
        spare = np.empty((TILE_ROWS, x.shape[1]), x.dtype)
        for start in tile_starts(len(x), thread, threads):
            tile, into = x[start : start + TILE_ROWS], out[start : start + TILE_ROWS]
            fill_rows(into, bias)
            if relu or threshold:
                flat, first = tile.ravel(), start * x.shape[1]
                drop_run(flat, flat, relu, spare.ravel(), first, key, threshold, scale)
                multiply(spare[: len(tile)], AS_IS, weight, into, ONTO, size)
            else:
                multiply(tile, AS_IS, weight, into, ONTO, size)


@cpu_kernel
def _gradients(
    grad: np.ndarray,
    x: np.ndarray,
    weight: np.ndarray,
    relu: bool,
    key: np.uint64,
    threshold: np.uint32,
    scale: float,
    grad_x: np.ndarray,
    grad_weight: np.ndarray,
    grad_bias: np.ndarray,
    size: Any,
) -> None:
    """The last two have a part for each thread. `grad_x` is empty if it is not needed."""
    threads = len(grad_weight)
    for thread in prange(threads):
        spare = np.empty((TILE_ROWS, x.shape[1]), x.dtype)
        for start in tile_starts(len(x), thread, threads):
            end = start + TILE_ROWS
            tile, g, into = x[start:end], grad[start:end], grad_x[start:end]
            add_rows(g, grad_bias[thread])
            if relu or threshold:
                flat, first, part = tile.ravel(), start * x.shape[1], spare[: len(tile)]
                drop_run(flat, flat, relu, part.ravel(), first, key, threshold, scale)
                multiply(part, TRANSPOSED, g, grad_weight[thread], ONTO, size)
                if len(into):
                    multiply(g, AS_IS, weight, part, INTO, size)
                    drop_run(part.ravel(), flat, relu, into.ravel(), first, key, threshold, scale)
            else:
                multiply(g, AS_IS, weight, into, INTO, size)
                multiply(tile, TRANSPOSED, g, grad_weight[thread], ONTO, size)
