"""Edges lost at random.

>>> import dgl
>>> ring = dgl.graph((range(10), [*range(1, 10), 0]))
>>> RemoveEdges(0.5, seed=0)(ring).num_edges()  # 5 pairs, in both directions
10
"""

import numpy as np
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, draw_from
from dgl_gsl.transforms.changes import EdgeChanges
from dgl_gsl.transforms.corruption import Corruption


class RemoveEdges(Corruption):
    """Remove a share of the edges at random.

    >>> import dgl
    >>> ring = dgl.graph((range(10), [*range(1, 10), 0]))
    >>> RemoveEdges(0.5, seed=0)(ring).num_edges()  # 5 pairs, in both directions
    10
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
        return EdgeChanges(removed=draw_from(pairs, count, rng))
