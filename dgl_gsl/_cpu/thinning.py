"""Leaves out of a sampled graph the pairs that came up in no sample."""

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import output_buffer
from dgl_gsl._cpu.formats import COO, rows_at
from dgl_gsl._cpu.jit import cpu_kernel
from dgl_gsl._cpu.sparse import selected

_MOST_LIVE_TO_THIN = 0.7


def thinned(coo: COO, weights: Tensor) -> tuple[COO, Tensor]:
    """Without the entries whose `weights` (P, S) are all 0, unless those are too few to matter."""
    live, count = output_buffer((len(coo) + 1,), torch.int32), np.zeros(1, np.int64)
    _find_live(weights, live, count)
    if count[0] >= _MOST_LIVE_TO_THIN * len(coo):
        return coo, weights
    live = live[: count[0]]
    rows, columns = (rows_at(ids[:, None], live)[:, 0] for ids in (coo.rows, coo.columns))
    return COO(rows, columns, coo.shape, coo.symmetric), selected(weights, live)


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
