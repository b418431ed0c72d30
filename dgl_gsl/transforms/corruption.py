"""What all corruptions share. A subclass only chooses the pairs to add and to remove."""

import math
import sys
from numbers import Integral, Real
from typing import ClassVar

import dgl
import numpy as np
from torch import Tensor

from dgl_gsl._runtime.checks import check_single_graph
from dgl_gsl.errors import SettingError, require_setting
from dgl_gsl.ops.pairs import Keys, contains, distinct, pairs_of
from dgl_gsl.transforms.changes import EdgeChanges
from dgl_gsl.transforms.relink import copy_edata, relink


class Corruption(dgl.transforms.BaseTransform):
    """Change round(`amount` × linked pairs) unordered pairs, the same ones for the same seed.

    The count is exact, and a graph with too few pairs of the kind needed is a `SettingError`. The
    choice depends only on the seed and the set of pairs, so make a new transform for a new draw.
    The input graph and the global random state do not change. Memory is linear in nodes plus
    edges, and time is that of sorting the edges.

    The result has both directions of each pair, once, even at amount 0, so edge ids change. It
    keeps the id type and the device, and shares the input's ndata. It keeps one copy of each
    self-loop, and those are no pairs. A surviving edge keeps its edata: that of its first
    duplicate, or of its reverse if it ran one way. Added edges hold `fill_value` in every edata
    field; the default, 1, makes them count if a field is a weight.
    """

    max_amount: ClassVar[float] = math.inf

    def __init__(self, amount: float, seed: int = 0, *, fill_value: float = 1) -> None:
        limit = self.max_amount
        require_setting(
            isinstance(amount, Real) and math.isfinite(amount) and 0 <= float(amount) <= limit,
            f"The amount of {type(self).__name__}",
            amount,
            "a finite number, 0 or more" if math.isinf(limit) else f"a number from 0 to {limit:g}",
        )
        require_setting(
            isinstance(seed, Integral) and seed >= 0, "seed", seed, "a whole number, 0 or more"
        )
        self.amount, self.seed, self.fill_value = float(amount), int(seed), fill_value

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        return self.apply(graph)[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(amount={self.amount:g}, seed={self.seed})"

    def apply(
        self, graph: dgl.DGLGraph, labels: Tensor | None = None
    ) -> tuple[dgl.DGLGraph, EdgeChanges]:
        """The corrupted graph, and what changed. `labels` defaults to `graph.ndata["label"]`."""
        check_single_graph(graph)
        pairs = pairs_of(graph)
        chosen = self.choose(
            pairs,
            count=round(min(self.amount * len(pairs), sys.maxsize)),
            num_nodes=graph.num_nodes(),
            labels=graph.ndata.get("label") if labels is None else labels,
            rng=np.random.default_rng(self.seed),
        )
        changes = EdgeChanges(distinct(chosen.added), distinct(chosen.removed))
        kept = pairs[~contains(changes.removed, pairs)]
        result = relink(graph, distinct(kept, changes.added), keep_loops=True)
        copy_edata(graph, result, self.fill_value)
        return result, changes

    def choose(
        self,
        pairs: Keys,
        count: int,
        num_nodes: int,
        labels: Tensor | None,
        rng: np.random.Generator,
    ) -> EdgeChanges:
        """Pick about `count` changes: linked `pairs` to remove, unlinked ones to add, or both.

        A pair is an integer key, which `dgl_gsl.ops.pairs` encodes and decodes. The order is free.
        Draw only from `rng`.
        """
        raise NotImplementedError

    def require_enough(self, wanted: int, available: int, kind: str) -> None:
        if wanted > available:
            raise SettingError(
                f"{self!r} needs {wanted:,} {kind}, but the graph has only {available:,}. "
                "Lower the amount."
            )
