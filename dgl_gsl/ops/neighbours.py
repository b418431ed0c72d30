"""Nearest neighbours by cosine similarity, in memory linear in the number of rows."""

import math

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pairs import Keys, pair_set

EXACT_UP_TO_ROWS = 20_000
_BLOCK_ROWS = 256
_ROWS_A_CELL, _ROWS_SEARCHED, _CELLS_SEARCHED = 400, 1_200, 8


def neighbour_pairs(x: Tensor, k: int, quick: bool = False) -> Keys:
    """The pairs that join each row of `x` to the `k` most similar other rows.

    All-zero rows have no direction, so they join nothing. The search is exact up to
    `EXACT_UP_TO_ROWS` rows and approximate beyond; the same input gives the same pairs.
    A row is then compared with 8 √N others, or if `quick` with about 1,200.
    """
    unit = l2_normalize(x.detach().cpu().float())
    nodes = unit.any(dim=1).nonzero().flatten().numpy()
    k = min(k, len(nodes) - 1)
    if k < 1:
        return np.empty(0, dtype=np.int64)
    if len(nodes) <= EXACT_UP_TO_ROWS:
        found = _search_exactly(unit[nodes], k)
    else:
        found = _search_approximately(unit[nodes], k, *_cells_for(len(nodes), quick))
    rows, places = np.nonzero(found >= 0)
    return pair_set(nodes[rows], nodes[found[rows, places]])


def _search_exactly(unit: Tensor, k: int) -> np.ndarray:
    # Ties break differently in each row, or duplicates would all pick the same few hubs.
    noise = torch.rand(2 * len(unit), generator=torch.Generator().manual_seed(0), dtype=unit.dtype)
    found = []
    for start in range(0, len(unit), _BLOCK_ROWS):
        similarity = unit[start : start + _BLOCK_ROWS] @ unit.T
        similarity.add_(noise.as_strided(similarity.shape, (1, 1), start), alpha=1e-6)
        similarity.diagonal(start).fill_(-math.inf)
        found.append(similarity.topk(k).indices)
    return torch.cat(found).numpy()


def _cells_for(rows: int, quick: bool) -> tuple[int, int]:
    """How many k-means cells there are, and how many of them a row searches."""
    root = math.isqrt(rows)
    if not quick:
        return root, _CELLS_SEARCHED
    cells = min(max(rows // _ROWS_A_CELL, root), 4 * root)
    return cells, max(round(_ROWS_SEARCHED * cells / rows), 2)


def _search_approximately(unit: Tensor, k: int, cells: int, searched: int) -> np.ndarray:
    """A row that finds too few is padded with −1."""
    import faiss  # slow to import, and only large graphs need it

    rows = unit.numpy()
    centres = faiss.IndexFlatIP(rows.shape[1])
    index = faiss.IndexIVFFlat(centres, rows.shape[1], cells, faiss.METRIC_INNER_PRODUCT)
    index.cp.max_points_per_centroid = 64
    index.nprobe = searched
    index.train(rows)
    index.add(rows)
    found = index.search(rows, k + 1)[1]
    # Among equal rows the row itself can come anywhere, or not at all.
    self_last = np.argsort(found == np.arange(len(rows))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, self_last[:, :k], axis=1)
