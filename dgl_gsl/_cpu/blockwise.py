"""Runs any formula on blocks of rows that stay in the cache, with autograd's own gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import row_blocks

Formula = Callable[[Tensor, Tensor], Tensor]


def _blocks(x: Tensor, rows: Tensor) -> list[slice]:
    return list(row_blocks(len(rows), x.shape[1:].numel())) or [slice(0)]


def _forward(x: Tensor, rows: Tensor, given: Tensor, formula: Formula) -> Tensor:
    parts = [formula(x.index_select(0, rows[part]), given[part]) for part in _blocks(x, rows)]
    return torch.stack(parts).sum(dim=0)


def _backward(
    grad: Tensor, needed: Any, x: Tensor, rows: Tensor, given: Tensor, formula: Formula
) -> tuple[Tensor]:
    grad_x = buffer_like(x).zero_()
    for part in _blocks(x, rows):
        block = x.index_select(0, rows[part]).requires_grad_()
        with torch.enable_grad():
            out = formula(block, given[part])
        grad_x.index_add_(0, rows[part], *torch.autograd.grad(out, block, grad))
    return (grad_x,)


def is_one_block(x: Tensor, rows: Tensor) -> bool:
    return len(_blocks(x, rows)) == 1


BY_BLOCKS = Passes(_forward, _backward)
