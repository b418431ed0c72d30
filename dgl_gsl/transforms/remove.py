"""Edges lost at random."""

import numpy as np
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, draw_from
from dgl_gsl.transforms.changes import EdgeChanges
from dgl_gsl.transforms.corruption import Corruption


class RemoveEdges(Corruption):
    """Remove a share of the edges at random."""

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
