"""Negative sampling: pools of unobserved pairs, and the best few of them for each node."""

import numpy as np

from dgl_gsl.ops.pairs import (
    Keys,
    contains,
    count_pairs,
    distinct,
    ends_of,
    graph_of,
    pair_set,
    sample_free_pairs,
)

# CSR's `indptr` and `indices`, of a symmetric graph.
NeighbourLists = tuple[np.ndarray, np.ndarray]


def uniform_pairs(num_nodes: int, taken: Keys, count: int, rng: np.random.Generator) -> Keys:
    """`count` uniform pairs outside `taken`, or all of them if there are fewer."""
    count = min(count, count_pairs(num_nodes) - len(taken))
    return sample_free_pairs(num_nodes, taken, count, rng)


def neighbour_lists(keys: Keys, num_nodes: int) -> NeighbourLists:
    indptr, indices, _ = graph_of(keys, num_nodes).adj_tensors("csr")
    return indptr.numpy(), indices.numpy()


def two_hop_pairs(
    graph: NeighbourLists, walks_per_node: int, rng: np.random.Generator, steps: int = 2
) -> Keys:
    """The ends of short random walks on a symmetric graph. A hub costs no more than a leaf."""
    indptr, neighbours = graph
    degrees = np.diff(indptr)
    origins = ends = np.repeat(np.flatnonzero(degrees), walks_per_node)
    for _ in range(steps):
        ends = neighbours[indptr[ends] + rng.integers(degrees[ends])]
    return pair_set(origins, ends)


def candidate_pool(
    graph: NeighbourLists,
    walks_per_node: int,
    others: list[Keys],
    taken: Keys,
    rng: np.random.Generator,
) -> Keys:
    """The ends of two-step walks and the `others`, each once, but for the pairs `taken`."""
    pool = distinct(two_hop_pairs(graph, walks_per_node, rng), *others)
    return pool[~contains(taken, pool)]


def best_per_node(ranked: Keys, k: int) -> Keys:
    """Of pairs ranked best first, those among the top `k` of either of their ends."""
    ends = ends_of(ranked).ravel()
    # One integer sort groups the entries by node, and by rank within a node.
    nodes, entries = np.divmod(np.sort(ends * len(ends) + np.arange(len(ends))), max(len(ends), 1))
    in_top = np.ones(len(nodes), dtype=bool)
    in_top[k:] = nodes[k:] != nodes[: max(len(nodes) - k, 0)]
    return distinct(ranked[entries[in_top] // 2])
