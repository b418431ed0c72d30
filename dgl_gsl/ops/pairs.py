"""Sets of unordered node pairs, held as sorted arrays of integer keys.

The pair {u, v} with u < v has the key v (v − 1) / 2 + u. So the keys of N nodes are exactly
0 … N (N − 1) / 2 − 1, and a key does not depend on N.
"""

import dgl
import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike, NDArray

from dgl_gsl._runtime.checks import check_graph
from dgl_gsl._runtime.chunks import chunks

Keys = NDArray[np.int64]


def count_pairs(num_nodes: int) -> int:
    return num_nodes * (num_nodes - 1) // 2


def encode(source: ArrayLike, target: ArrayLike) -> Keys:
    """The key of each pair, in the order given. The two ends must differ."""
    low = np.minimum(np.asarray(source), np.asarray(target)).astype(np.int64)
    high = np.maximum(np.asarray(source), np.asarray(target)).astype(np.int64)
    return (high * (high - 1) >> 1) + low


def decode(keys: Keys, dtype: DTypeLike = np.int64) -> tuple[Keys, Keys]:
    """The lower and the higher end of each pair."""
    low, high = np.empty((2, len(keys)), dtype)
    _decode_into(keys, low, high)
    return low, high


def _decode_into(keys: Keys, lows: np.ndarray, highs: np.ndarray) -> None:
    for part in chunks(len(keys)):
        high = ((1 + np.sqrt(1 + 8.0 * keys[part])) / 2).astype(np.int64)
        # Beyond 2**53 the square root can be off by one.
        high -= high * (high - 1) >> 1 > keys[part]
        high += high * (high + 1) >> 1 <= keys[part]
        lows[part], highs[part] = keys[part] - (high * (high - 1) >> 1), high


def ends_of(keys: Keys) -> Keys:
    """The node ids [n, 2] of the pairs, the lower first."""
    return np.column_stack(decode(keys))


def distinct(*key_arrays: Keys) -> Keys:
    """The sorted union. Several times faster than `np.unique`, which hashes first."""
    return _sorted_once(np.concatenate(key_arrays))


def _sorted_once(keys: Keys) -> Keys:
    """Sorts `keys` in place, and leaves out repeats and negative ones."""
    keys.sort()
    is_new = keys >= 0
    is_new[1:] &= keys[1:] != keys[:-1]
    return keys[is_new]


def pair_set(source: ArrayLike, target: ArrayLike) -> Keys:
    """The sorted keys of an edge list, without its directions, duplicates and self-loops."""
    source, target = np.asarray(source), np.asarray(target)
    keys = np.empty(len(source), np.int64)
    for part in chunks(len(keys)):
        keys[part] = np.where(source[part] == target[part], -1, encode(source[part], target[part]))
    return _sorted_once(keys)


def contains(sorted_keys: Keys, keys: Keys) -> NDArray[np.bool_]:
    """Whether each of `keys` is among `sorted_keys`."""
    found = np.zeros(len(keys), dtype=bool)
    for part in chunks(len(keys) if len(sorted_keys) else 0):
        nearest = sorted_keys.take(np.searchsorted(sorted_keys, keys[part]), mode="clip")
        found[part] = nearest == keys[part]
    return found


def draw_from(population: Keys | int, count: int, rng: np.random.Generator) -> Keys:
    """`count` distinct members, uniform and sorted. An integer n stands for 0 … n − 1."""
    return np.sort(rng.choice(population, count, replace=False, shuffle=False))


def nth_free(taken: Keys, ranks: Keys) -> Keys:
    """The integers of the given ranks among those from 0 up that are not in sorted `taken`."""
    return ranks + np.searchsorted(taken - np.arange(len(taken)), ranks, side="right")


def sample_free_pairs(num_nodes: int, taken: Keys, count: int, rng: np.random.Generator) -> Keys:
    """Exactly `count` distinct pairs, uniform over those not in `taken`, sorted.

    It draws ranks among the free pairs, so it needs no retries, even on a nearly full graph.
    """
    return nth_free(taken, draw_from(count_pairs(num_nodes) - len(taken), count, rng))


def pairs_of(graph: dgl.DGLGraph) -> Keys:
    """The pairs that `graph` links, in either direction."""
    check_graph(graph)
    source, target = graph.edges()
    return pair_set(source.cpu().numpy(), target.cpu().numpy())


def graph_of(
    keys: Keys, num_nodes: int, idtype: torch.dtype = torch.int64, *, loops: bool = False
) -> dgl.DGLGraph:
    """A graph with both directions of P pairs: edge i runs low → high, and edge P + i back.

    With `loops`, node n's self-loop follows as edge 2 P + n.
    """
    if loops:
        low, high = (torch.from_numpy(end).to(idtype) for end in decode(keys))
        nodes = torch.arange(num_nodes, dtype=idtype, device="cpu")
        ends = torch.cat([low, high, nodes]), torch.cat([high, low, nodes])
        return dgl.graph(ends, num_nodes=num_nodes)
    # As low, high, low, the sources and the targets overlap, which saves a quarter of the memory.
    ids = torch.empty(3, len(keys), dtype=idtype, device="cpu")
    _decode_into(keys, ids[0].numpy(), ids[1].numpy())
    ids[2] = ids[0]
    return dgl.graph((ids[:2].view(-1), ids[1:].view(-1)), num_nodes=num_nodes)
