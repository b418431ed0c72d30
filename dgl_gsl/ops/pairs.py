"""Sets of unordered node pairs, held as sorted arrays of integer keys.

The pair {u, v} with u < v has the key v (v − 1) / 2 + u. So the keys of N nodes are exactly
0 … N (N − 1) / 2 − 1, and a key does not depend on N.
"""

import dgl
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from dgl_gsl.ops.checks import check_graph

Keys = NDArray[np.int64]


def count_pairs(num_nodes: int) -> int:
    return num_nodes * (num_nodes - 1) // 2


def encode(source: ArrayLike, target: ArrayLike) -> Keys:
    """The key of each pair, in the order given. The two ends must differ."""
    low = np.minimum(np.asarray(source), np.asarray(target)).astype(np.int64)
    high = np.maximum(np.asarray(source), np.asarray(target)).astype(np.int64)
    return high * (high - 1) // 2 + low


def decode(keys: Keys) -> tuple[Keys, Keys]:
    """The lower and the higher end of each pair."""
    high = ((1 + np.sqrt(1 + 8.0 * keys)) / 2).astype(np.int64)
    # Beyond 2**53 the square root can be off by one.
    high -= high * (high - 1) // 2 > keys
    high += high * (high + 1) // 2 <= keys
    return keys - high * (high - 1) // 2, high


def ends_of(keys: Keys) -> Keys:
    """The node ids [n, 2] of the pairs, the lower first."""
    return np.column_stack(decode(keys))


def distinct(*key_arrays: Keys) -> Keys:
    """The sorted union. Several times faster than `np.unique`, which hashes first."""
    keys = np.sort(np.concatenate(key_arrays))
    return keys[np.diff(keys, prepend=-1) != 0]


def pair_set(source: ArrayLike, target: ArrayLike) -> Keys:
    """The sorted keys of an edge list, without its directions, duplicates and self-loops."""
    source, target = np.asarray(source), np.asarray(target)
    return distinct(encode(source, target)[source != target])


def contains(sorted_keys: Keys, keys: Keys) -> NDArray[np.bool_]:
    """Whether each of `keys` is among `sorted_keys`."""
    if len(sorted_keys) == 0:
        return np.zeros(len(keys), dtype=bool)
    return sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys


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


def graph_of(keys: Keys, num_nodes: int, idtype: torch.dtype = torch.int64) -> dgl.DGLGraph:
    """A graph with both directions of P pairs: edge i runs low → high, and edge P + i back."""
    low, high = (torch.from_numpy(end).to(idtype) for end in decode(keys))
    return dgl.graph((torch.cat([low, high]), torch.cat([high, low])), num_nodes=num_nodes)
