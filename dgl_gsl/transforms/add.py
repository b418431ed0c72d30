"""Fake edges between random nodes."""

import numpy as np
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, count_pairs, sample_free_pairs
from dgl_gsl.transforms.changes import EdgeChanges
from dgl_gsl.transforms.corruption import Corruption


class AddEdges(Corruption):
    """Add fake edges at random; the amount is the corruption factor, fakes per real edge.

    The fakes are distinct, and uniform over the pairs that are not linked.

    >>> import dgl
    >>> ring = dgl.graph((range(10), [*range(1, 10), 0]))
    >>> AddEdges(0.5, seed=0)(ring).num_edges()  # 15 pairs, in both directions
    30
    """

    def choose(
        self,
        pairs: Keys,
        count: int,
        num_nodes: int,
        labels: Tensor | None,
        rng: np.random.Generator,
    ) -> EdgeChanges:
        self.require_enough(count, count_pairs(num_nodes) - len(pairs), "free pairs")
        return EdgeChanges(added=sample_free_pairs(num_nodes, pairs, count, rng))
