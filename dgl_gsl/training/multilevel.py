"""Balanced graph partitioning without METIS, by multilevel size-constrained label propagation.

After Meyerhenke, Sanders and Schulz (2014), "Partitioning complex networks via size-constrained
clustering". Label propagation groups the nodes, and the groups are contracted into the nodes of a
coarser graph, until they are as large as a part. The largest groups start the parts. On the way
back, the same propagation refines the parts at each level.
Each of the log(N / count) levels takes a fixed number of sparse products and sorts.
"""

import numpy as np
from scipy import sparse

_IMBALANCE = 0.03  # as in METIS
_GROWTH = 4
_ROUNDS_TO_GROUP = 6
_ROUNDS_TO_REFINE = 16


def partition(
    source: np.ndarray, target: np.ndarray, num_nodes: int, count: int, seed: int
) -> np.ndarray:
    """Each node's part, of `count`. No part is over 3% above the mean size, rounding aside."""
    rng, mean = np.random.default_rng(seed), num_nodes / count
    even = -(-num_nodes // count)
    smallest, largest = int(mean * (1 - _IMBALANCE)), max(int(mean * (1 + _IMBALANCE)), even)
    ones, shape = np.ones(len(source), np.float32), (num_nodes, num_nodes)
    adjacency = sparse.csr_matrix((ones, (source, target)), shape)
    adjacency, sizes = _without_loops(adjacency + adjacency.T), np.ones(num_nodes, np.int64)

    levels, limit = [], 1
    while limit < even:
        limit = min(_GROWTH * limit, even)
        groups = np.arange(len(sizes))
        for _ in range(_ROUNDS_TO_GROUP):
            _propagate(adjacency, sizes, groups, len(sizes), 0, limit, rng)
        groups = np.unique(groups, return_inverse=True)[1]
        levels.append((adjacency, sizes, groups))
        members = _one_hot(groups, groups.max() + 1)
        adjacency, sizes = _without_loops(members.T @ adjacency @ members), _loads(groups, sizes, 0)

    parts = np.argsort(-sizes, kind="stable").argsort().clip(max=count)
    levels.append((adjacency, sizes, np.arange(len(sizes))))
    for adjacency, sizes, groups in reversed(levels):
        parts = parts[groups]
        for _ in range(_ROUNDS_TO_REFINE):
            _propagate(adjacency, sizes, parts, count, smallest, largest, rng)
        _fill(sizes, parts, count, even)
    return parts


def _propagate(
    adjacency: sparse.csr_matrix,
    sizes: np.ndarray,
    labels: np.ndarray,
    count: int,
    smallest: int,
    largest: int,
    rng: np.random.Generator,
) -> None:
    """Move nodes to the label that they have most edges to, within the bounds on a label's size.

    The label `count` marks a node without one. Only a random half moves, or neighbours would swap.
    """
    loads = _loads(labels, sizes, count + 1)
    room, spare = largest - loads, loads - smallest
    room[count], spare[count] = 0, loads[count]
    active = np.flatnonzero(rng.random(len(sizes)) < 0.5)
    links = (adjacency[active] @ _one_hot(labels, count + 1)).tocoo()
    nodes, wanted = active[links.row], links.col
    is_own, held = wanted == labels[nodes], np.zeros(len(sizes), np.float32)
    held[nodes[is_own]] = links.data[is_own]
    held[labels == count] = 0
    gain = links.data - held[nodes]
    is_open = (gain >= 0) & ~is_own & (sizes[nodes] <= room[wanted])
    nodes, wanted, gain = nodes[is_open], wanted[is_open], gain[is_open]
    if not len(nodes):
        return
    gain = (gain + rng.random(len(gain))) / sizes[nodes]  # gains are whole, so this breaks ties
    best = np.zeros(len(sizes))
    starts = np.flatnonzero(np.diff(nodes, prepend=-1))
    best[nodes[starts]] = np.maximum.reduceat(gain, starts)
    moves = np.flatnonzero(gain == best[nodes])
    moves = moves[np.argsort(-gain[moves], kind="stable")]
    moves = moves[_fit(wanted[moves], sizes[nodes[moves]], room)]
    moves = moves[_fit(labels[nodes[moves]], sizes[nodes[moves]], spare)]
    labels[nodes[moves]] = wanted[moves]


def _fit(labels: np.ndarray, sizes: np.ndarray, allowance: np.ndarray) -> np.ndarray:
    """Which entries fit within their label's allowance, if each label takes its own in order."""
    order, loads = np.argsort(labels, kind="stable"), _loads(labels, sizes, len(allowance))
    taken = np.empty_like(sizes)
    taken[order] = sizes[order].cumsum()
    return taken - (loads.cumsum() - loads)[labels] <= allowance[labels]


def _fill(sizes: np.ndarray, parts: np.ndarray, count: int, even: int) -> None:
    """Put the nodes without a part into the emptiest parts. One too large waits to be split."""
    waiting = np.flatnonzero(parts == count)
    room = np.maximum(even - _loads(parts, sizes, count + 1)[:count], 0)
    order, ends = np.argsort(-room, kind="stable"), sizes[waiting].cumsum()
    bounds = room[order].cumsum()
    first, last = (np.searchsorted(bounds, at) for at in (ends - sizes[waiting] + 1, ends))
    parts[waiting[first == last]] = order[last[first == last]]


def _loads(labels: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(labels, sizes, count).astype(np.int64)


def _one_hot(labels: np.ndarray, count: int) -> sparse.csr_matrix:
    ones, starts = np.ones(len(labels), np.float32), np.arange(len(labels) + 1)
    return sparse.csr_matrix((ones, labels, starts), (len(labels), count))


def _without_loops(adjacency: sparse.csr_matrix) -> sparse.csr_matrix:
    return (adjacency - sparse.diags(adjacency.diagonal())).tocsr()
