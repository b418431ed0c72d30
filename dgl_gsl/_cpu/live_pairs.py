"""From the sampled weights (P, S) of all pairs to those of the pairs that came up, with loops."""

from typing import Any

import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import empty_beside
from dgl_gsl._cpu.fused import Fused
from dgl_gsl._cpu.jit import row_blocks

_MOST_LIVE_TO_THIN = 0.7
_LOOP = 0.5  # mirroring doubles it


def live_pairs(weights: Tensor) -> Tensor | None:
    """The pairs that weigh more than 0 in some set; None if too few would be left out."""
    weights, ones = weights.detach(), weights.new_ones(weights.shape[1])
    is_live = torch.empty(len(weights), dtype=torch.bool, device=weights.device)
    for rows in row_blocks(*weights.shape) if weights.is_cpu else [slice(None)]:
        torch.gt(weights[rows] @ ones, 0, out=is_live[rows])
    count = int(is_live.count_nonzero())
    if count >= _MOST_LIVE_TO_THIN * len(weights):
        return None
    return torch.nonzero(is_live, out=empty_beside(weights, (count, 1), torch.int64)).flatten()


def rows_then(x: Tensor, live: Tensor | None, tail: Tensor) -> Tensor:
    """x[live] and then `tail`, without autograd."""
    count = len(x if live is None else live)
    out = empty_beside(x, (count + len(tail), *x.shape[1:]), x.dtype)
    if live is None:
        out[:count] = x
    else:
        torch.index_select(x, 0, live, out=out[:count])
    out[count:] = tail
    return out


def _loops(weights: Tensor, num_nodes: int) -> Tensor:
    return weights.new_full((), _LOOP).expand(num_nodes, weights.shape[1])


def _plain(weights: Tensor, live: Tensor | None, num_nodes: int) -> Tensor:
    return torch.cat([weights if live is None else weights[live], _loops(weights, num_nodes)])


def _forward(weights: Tensor, live: Tensor | None, num_nodes: int) -> Tensor:
    return rows_then(weights, live, _loops(weights, num_nodes))


def _backward(
    grad: Tensor, needed: Any, weights: Tensor, live: Tensor | None, num_nodes: int
) -> tuple[Tensor]:
    grad = grad[: len(grad) - num_nodes]
    if live is None:
        return (grad,)
    return (empty_beside(weights, weights.shape, weights.dtype).zero_().index_copy_(0, live, grad),)


with_loops = Fused(_plain, _forward, _backward)
