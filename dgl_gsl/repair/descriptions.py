"""Describes pairs by a few numbers, each computed as if the pair were not linked.

Otherwise a fit would only learn whether a pair is observed. So the pairs are dealt into folds, and
each fold is described on the graph without it. A random fake edge is then described exactly as a
random unlinked pair is, which is what lets the share of fakes be estimated.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.formats import COO
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.overlap import adamic_adar
from dgl_gsl.ops.pairs import Keys
from dgl_gsl.ops.propagation import PairGraph, steps_to_spread
from dgl_gsl.ops.sparse import entry_dots, pair_dots

COLUMNS = (
    "feature cosine",
    "embedding cosine",
    "shared neighbours",
    "each end against the other's neighbours, summed",
    "each end against the other's neighbours, the larger",
    "neighbours against neighbours",
    "smoothed embedding cosine",
    "agreement of class beliefs",
    "degrees, summed",
    "degrees, the smaller",
    "share of suspect edges at the ends, summed",
    "share of suspect edges at the ends, the larger",
)
# The last two columns describe the source of fakes, and not what a real link looks like.
SUSPICION = slice(-2, None)
LIKENESS = slice(None, -4)
LIKENESS_AND_DEGREES = slice(None, -2)

# Class beliefs [N, C], given which pairs of the believed graph a fold keeps.
Believe = Callable[[Tensor], Tensor]

_NARROW = 64
_SUSPICION_SMOOTHING = 6  # a node's share of suspect edges starts as if it had this many good ones
_SMOOTHING_STEPS = 6
_TELEPORT = 0.15


@dataclass(frozen=True)
class BelievedGraph:
    """The graph as one round believes it: the observed pairs first, then some candidates."""

    keys: Keys
    pairs: PairGraph
    weights: Tensor
    num_observed: int

    def smooth(self, embedding: Tensor, kept: Tensor | float = 1.0) -> Tensor:
        steps = steps_to_spread(self.pairs.num_nodes, float(self.weights.sum()), _SMOOTHING_STEPS)
        spread = self.pairs.adjacency(kept * self.weights).pagerank(
            embedding[:, None], steps, _TELEPORT
        )
        return l2_normalize(spread[:, 0])


class Describer:
    """Describes the same `queries` in each round. Memory is linear in their number."""

    def __init__(
        self, queries: Keys, features: Tensor, embedding: Tensor, folds: int, seed: int
    ) -> None:
        self._queries, self._folds, self._seed = queries, folds, seed
        self._narrow = l2_normalize(embedding[:, :_NARROW])
        self._cosines = [pair_dots(x, queries) for x in (features, self._narrow)]
        fold = self._fold_of(queries)
        self._members = [np.flatnonzero(fold == index) for index in range(folds)]
        self._patterns = [COO.of_pairs(queries[rows], len(features)) for rows in self._members]

    def __call__(self, believed: BelievedGraph, fakeness: Tensor, believe: Believe) -> Tensor:
        """A row of `COLUMNS` for each query. `fakeness` holds the doubt in each observed pair."""
        pairs, count = believed.pairs, believed.num_observed
        shared = adamic_adar(
            believed.keys[:count], believed.weights[:count], pairs.num_nodes, self._queries
        )
        rows = shared.new_empty(len(self._queries), len(COLUMNS))
        rows[:, :3] = torch.stack([*self._cosines, (0.05 + shared).log()], dim=1)
        fold = torch.from_numpy(self._fold_of(believed.keys))
        is_observed = torch.arange(len(fold)) < count
        fakeness = torch.cat([fakeness, fakeness.new_zeros(len(fold) - count)])
        for index, (members, queries) in enumerate(zip(self._members, self._patterns, strict=True)):
            kept = (fold != index).float()
            beliefs = believe(kept)
            # A candidate may have been found through the very edge that is left out.
            smoothed = believed.smooth(self._narrow, kept * is_observed)
            adjacency = pairs.adjacency(believed.weights * kept * is_observed)
            around = l2_normalize(adjacency.neighbour_mean(self._narrow[:, None])[:, 0])
            fakes, links = (
                pairs.adjacency(w * kept).degree.flatten() - 1 for w in (fakeness, is_observed)
            )
            suspects = fakes / (links + _SUSPICION_SMOOTHING)
            rows[members, 3:] = self._columns(
                queries, around, smoothed, beliefs, adjacency.degree.flatten(), suspects
            )
        return rows

    def _columns(
        self,
        queries: COO,
        around: Tensor,
        smoothed: Tensor,
        beliefs: Tensor,
        degree: Tensor,
        suspects: Tensor,
    ) -> Tensor:
        def dots(x: Tensor, y: Tensor) -> Tensor:
            return entry_dots(queries, x[:, None], y[:, None])[:, 0]

        ends = torch.stack([queries.rows, queries.columns]).long()
        across = torch.stack([dots(self._narrow, around), dots(around, self._narrow)])
        log_degrees, suspicion = degree.log()[ends], (0.05 + suspects).log()[ends]
        columns = [
            across.sum(dim=0),
            across.amax(dim=0),
            dots(around, around),
            dots(smoothed, smoothed),
            (0.15 + dots(beliefs, beliefs)).log(),
            log_degrees.sum(dim=0),
            log_degrees.amin(dim=0),
            suspicion.sum(dim=0),
            suspicion.amax(dim=0),
        ]
        return torch.stack(columns, dim=1)

    def _fold_of(self, keys: Keys) -> np.ndarray:
        """A hash, so that a pair has one fold as a query and as an edge."""
        bits = (keys.astype(np.uint64) + np.uint64(self._seed)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        return ((bits >> np.uint64(33)) % np.uint64(self._folds)).astype(np.int64)
