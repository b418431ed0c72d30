"""Leaves out of a sampled graph the pairs that came up in no sample."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like, output_buffer
from dgl_gsl._cpu.formats import COO, rows_at
from dgl_gsl._cpu.fused import Passes
from dgl_gsl._cpu.jit import cpu_kernel
from dgl_gsl._cpu.sparse_loops import add_to_rows

_MOST_LIVE_TO_THIN = 0.7


def thinned(coo: COO, weights: Tensor) -> tuple[COO, Tensor]:
    """Without the entries whose `weights` (P, S) are all 0, unless those are too few to matter."""
    live, count = output_buffer((len(coo) + 1,), torch.int32), np.zeros(1, np.int64)
    _find_live(weights, live, count)
    if count[0] >= _MOST_LIVE_TO_THIN * len(coo):
        return coo, weights
    live = live[: count[0]]
    rows, columns = (rows_at(ids[:, None], live)[:, 0] for ids in (coo.rows, coo.columns))
    return COO(rows, columns, coo.shape, coo.symmetric), _selected(weights, live)


def _spread(grad: Tensor, needed: Any, weights: Tensor, live: Tensor) -> tuple[Tensor]:
    out = buffer_like(weights).zero_()
    add_to_rows(grad, live, out)
    return (out,)


@Passes(rows_at, _spread).stand_in_for
def _selected(weights: Tensor, live: Tensor) -> Tensor:
    return weights[live]


@cpu_kernel
def _find_live(weights: np.ndarray, live: np.ndarray, count: np.ndarray) -> None:
    found = 0
    for entry in range(len(weights)):
        is_live = False
        for s in range(weights.shape[1]):
            is_live |= weights[entry, s] != 0
        live[np.uint64(found)] = entry  # written either way, since a branch would be a coin toss
        found += is_live
    count[0] = found
