"""Pairs that chance would link, and how a link's support ranks among theirs."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.ops.pairs import Keys, contains, decode, encode, pair_set

_DEGREE_BANDS, _DRAWS = 8, 3
_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"
_LINKS_A_CELL, _MOST_BANDS = 150, (5, 3)
_LOOK_ALIKES, _NODES_A_LOOK_ALIKE = 30, 50
_NODES_SEARCHED, _BLOCK_ROWS = 1_000, 100


def rewired(
    observed: Keys, folds: np.ndarray, kinds: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[Keys, np.ndarray]:
    """About `count` unlinked pairs and their folds, as in the configuration model.

    Each keeps one end of a link, and takes the other from another link of the same fold: an end
    of the same kind and of like degree. So once a fold is held out, its rewired pairs differ from
    its fakes in nothing, whether those are uniform, follow the degrees or gather at some nodes.
    """
    low, high = decode(observed)
    kept, swapped, folds = np.append(low, high), np.append(high, low), np.tile(folds, 2)
    bands = bands_of(np.bincount(kept)[swapped], _DEGREE_BANDS)
    strata = (folds * (kinds.max() + 1) + kinds[swapped]) * _DEGREE_BANDS + bands
    order = np.argsort(strata, kind="stable")
    pending = np.resize(rng.permutation(len(kept)), count)
    first, last = (np.searchsorted(strata[order], strata[pending], side) for side in _SIDES)
    keys = np.full(count, -1)
    for _ in range(_DRAWS):
        at = np.flatnonzero(keys < 0)
        ends = kept[pending[at]], swapped[order[rng.integers(first[at], last[at])]]
        drawn = encode(*ends)
        keys[at] = np.where((ends[0] == ends[1]) | contains(observed, drawn), -1, drawn)
    return keys[keys >= 0], folds[pending[keys >= 0]]


def look_alikes(features: Tensor, rng: np.random.Generator) -> Keys:
    """Pairs that join a sample of the nodes to those with the most similar unit rows."""
    count = min(_LOOK_ALIKES, len(features) // _NODES_A_LOOK_ALIKE)
    nodes = torch.from_numpy(rng.permutation(len(features))[:_NODES_SEARCHED])
    blocks = (features[nodes[part]] @ features.T for part in chunks(len(nodes), _BLOCK_ROWS))
    nearest = torch.cat([block.topk(count + 1).indices for block in blocks])
    return pair_set(nodes.repeat_interleave(count + 1), nearest.flatten())


def p_values(support: np.ndarray, degrees: np.ndarray, num_links: int) -> np.ndarray:
    """For each link, the share of chance pairs of like degrees that have at least its support.

    The links come first, and then the chance pairs. `degrees` is [2, n], the smaller first.
    """
    cells = cells_of(degrees, min(num_links, len(support) - num_links))
    values = np.empty(num_links, np.float32)
    order = np.argsort(support[:num_links])  # sorted values are far quicker to look up
    in_order = cells[order]
    for cell in np.flatnonzero(np.bincount(in_order)):
        links = order[in_order == cell]
        null = np.sort(support[num_links:][cells[num_links:] == cell])
        below = sum(np.searchsorted(null, support[links], side) for side in _SIDES)
        values[links] = 1 - (below + 1) / (2 * len(null) + 2)
    return values


def cells_of(degrees: np.ndarray, num_links: int) -> np.ndarray:
    """Groups pairs by their ends' `degrees` [2, n], as finely as so many links allow."""
    cells, room = np.zeros(degrees.shape[1], np.int8), num_links // _LINKS_A_CELL
    for of_end, most in zip(degrees, _MOST_BANDS, strict=True):
        count = max(min(most, room), 1)
        cells, room = cells * most + bands_of(of_end, count).astype(np.int8), room // count
    return cells


def bands_of(values: np.ndarray, count: int) -> np.ndarray:
    """Each value's place among `count` bands of about equal size. Equal values share one."""
    sample = values[:: 1 + len(values) // 100_000]
    return np.searchsorted(np.quantile(sample, np.arange(1, count) / count), values)
