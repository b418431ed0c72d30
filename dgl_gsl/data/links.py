"""The edges as the data gave them. The graph holds only their unordered pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import dgl
import numpy as np

from dgl_gsl.ops.pairs import contains, decode, encode, pairs_of


@dataclass(frozen=True, eq=False)
class Links:
    """Row k runs from `source[k]` to `target[k]`, both int32. Repeats and loops are kept.

    A row of weight 0 is no link, and loading leaves it out.

    directed: False if the data says that its edges have no direction.
    relation: int32 positions in `relation_names`, which is sorted; −1 if not given.
    sign: int8 of −1, 0 and 1.
    time: float64, as given or, for dates, in seconds since 1970; NaN if not given.
    columns: the other edge columns by name: numbers [E] or [E, D], or an Arrow array of text.
    weight: float32, the size of each row's weight as given; NaN if not given.
    is_stated: whether the data says that it is `directed`, and does not just list two ends.
    graph: the graph of their pairs, which `Dataset` fills in.
    """

    source: np.ndarray
    target: np.ndarray
    directed: bool = True
    relation: np.ndarray | None = None
    relation_names: tuple[str, ...] = ()
    sign: np.ndarray | None = None
    time: np.ndarray | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    weight: np.ndarray | None = None
    is_stated: bool = False
    graph: dgl.DGLGraph | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: np.ndarray) -> "Links":
        """The rows at these positions, in this order."""
        by_row = {name: x[rows] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        columns = {
            name: x[rows] if isinstance(x, np.ndarray) else x.take(rows)
            for name, x in self.columns.items()
        }
        return replace(self, **by_row, columns=columns, graph=None)

    def moved_to(self, graph: dgl.DGLGraph, seed: int) -> "Links | None":
        """The rows of a corrupted `graph`, in which nothing marks the pairs that are new.

        A new pair copies the rows of a random old one, either way round. Loops are left out.
        """
        rows = np.flatnonzero(self.source != self.target)
        keys = encode(self.source[rows], self.target[rows])
        rows = rows[np.argsort(keys, kind="stable")]
        old, firsts, counts = np.unique(np.sort(keys), return_index=True, return_counts=True)
        if len(old) == 0:
            return None
        pairs, rng = pairs_of(graph), np.random.default_rng(seed)
        is_new, model = ~contains(old, pairs), np.searchsorted(old, pairs)
        model[is_new] = rng.integers(len(old), size=is_new.sum())
        is_flipped = is_new & (rng.random(len(pairs)) < 0.5) & self.directed
        pair = np.repeat(np.arange(len(pairs)), counts[model])
        rank = np.arange(len(pair)) - np.searchsorted(pair, pair)
        copied = self.take(rows[firsts[model][pair] + rank])
        is_upward = (copied.source < copied.target) ^ is_flipped[pair]
        low, high = decode(pairs[pair], np.int32)
        source, target = np.where(is_upward, low, high), np.where(is_upward, high, low)
        return replace(copied, source=source, target=target)
