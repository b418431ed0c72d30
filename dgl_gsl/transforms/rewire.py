"""Edges that point at the wrong node."""

import numpy as np
from torch import Tensor

from dgl_gsl.ops.pairs import (
    Keys,
    count_pairs,
    decode,
    distinct,
    draw_from,
    encode,
    ends_of,
    nth_free,
    sample_free_pairs,
)
from dgl_gsl.transforms.changes import EdgeChanges
from dgl_gsl.transforms.corruption import Corruption


class RewireEdges(Corruption):
    """Move one end of a share of the edges to a random node.

    The number of pairs stays the same, and no new pair was linked before. An edge keeps a random
    one of its ends; if that end has no free partner left it keeps the other, and if neither has
    one it becomes a random free pair.

    >>> import dgl
    >>> ring = dgl.graph((range(10), [*range(1, 10), 0]))
    >>> graph, changes = RewireEdges(0.5, seed=0).apply(ring)
    >>> len(changes.added), len(changes.removed)
    (5, 5)
    """

    max_amount = 1

    def choose(
        self,
        pairs: Keys,
        count: int,
        num_nodes: int,
        labels: Tensor | None,
        rng: np.random.Generator,
    ) -> EdgeChanges:
        self.require_enough(count, count_pairs(num_nodes) - len(pairs), "free pairs")
        removed = draw_from(pairs, count, rng)
        waiting = rng.permuted(ends_of(removed), axis=1)
        added = pairs[:0]
        # Edges that draw the same pair try again. Each round settles at least one, and
        # nearly all of them unless the graph is dense.
        while len(waiting):
            waiting, drawn = _draw_partners(waiting, np.concatenate([pairs, added]), num_nodes, rng)
            settled, winners = np.unique(drawn, return_index=True)
            added = distinct(added, settled)
            waiting = np.delete(waiting, winners, axis=0)
        anywhere = sample_free_pairs(num_nodes, distinct(pairs, added), count - len(added), rng)
        return EdgeChanges(added=distinct(added, anywhere), removed=removed)


def _draw_partners(
    ends: Keys, taken: Keys, num_nodes: int, rng: np.random.Generator
) -> tuple[Keys, Keys]:
    """The rows of `ends` [n, 2] in which a node has a free partner, and a free pair for each."""
    low, high = decode(taken)
    nodes = np.arange(num_nodes)
    rows, columns = np.concatenate([low, high, nodes]), np.concatenate([high, low, nodes])
    free = num_nodes - np.bincount(rows)
    ends = ends[free[ends].any(axis=1)]
    kept = np.where(free[ends[:, 0]] > 0, ends[:, 0], ends[:, 1])
    # Number the free cells of the adjacency matrix row by row, and draw one in each kept row.
    ranks = (free.cumsum() - free)[kept] + rng.integers(free[kept])
    cells = nth_free(np.sort(rows * num_nodes + columns), ranks)
    return ends, encode(kept, cells % num_nodes)
