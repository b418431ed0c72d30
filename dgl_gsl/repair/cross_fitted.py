"""Cross-fitted pair features: each fold of the pairs is computed with its edges held out."""

from collections.abc import Callable
from itertools import permutations

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.overlap import adamic_adar
from dgl_gsl.ops.pairs import Keys
from dgl_gsl.ops.propagation import Adjacency
from dgl_gsl.ops.sparse import one_way_graph, pair_dots, sddmm
from dgl_gsl.repair.belief import Belief
from dgl_gsl.repair.pair_features import Columns, PairFeatures, Queries

_NAMES = (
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
NARROW = 64
_SUSPICION_SMOOTHING = 6  # a node's share of suspect edges starts as if it had this many good ones


class CrossFitted(PairFeatures):
    """Memory is linear in the number of `queries`, which must hold every observed pair."""

    columns = Columns(
        degrees=slice(-4, -2),
        suspicion=slice(-2, None),
        feature_cosine=_NAMES.index("feature cosine"),
        class_agreement=_NAMES.index("agreement of class beliefs"),
    )

    def __init__(
        self, queries: Queries[Keys], features: Tensor, embedding: Tensor, folds: int, seed: int
    ) -> None:
        keys = np.concatenate(queries)
        self._keys, self._folds, self._seed = keys, folds, seed
        self._narrow = l2_normalize(embedding[:, :NARROW])
        self._cosines = [pair_dots(x, keys) for x in (features, self._narrow)]
        fold = self._fold_of(keys)
        self._members = [np.flatnonzero(fold == index) for index in range(folds)]
        self._graphs = [one_way_graph(keys[rows], len(features)) for rows in self._members]

    def __call__(self, belief: Callable[[], Belief]) -> Tensor:
        believed = belief()
        graph, count = believed.graph, len(believed.fakeness)
        shared = adamic_adar(
            graph.keys[:count], graph.weights[:count], len(self._narrow), self._keys
        )
        rows = shared.new_empty(len(self._keys), len(_NAMES))
        rows[:, :3] = torch.stack([*self._cosines, (0.05 + shared).log()], dim=1)
        fold = torch.from_numpy(self._fold_of(graph.keys))
        is_observed = torch.arange(len(fold)) < count
        fakeness = torch.cat([believed.fakeness, believed.fakeness.new_zeros(len(fold) - count)])
        for index, (members, queries) in enumerate(zip(self._members, self._graphs, strict=True)):
            kept = (fold != index).float()
            beliefs = believed.classes(kept)
            # A candidate may have been found through the very edge that is left out.
            smoothed = graph.smooth(self._narrow, kept * is_observed)
            adjacency = graph.pairs.adjacency(graph.weights * kept * is_observed)
            fakes, links = (
                graph.pairs.adjacency(w * kept).degree.flatten() - 1
                for w in (fakeness, is_observed)
            )
            suspects = fakes / (links + _SUSPICION_SMOOTHING)
            ends = torch.stack(queries.edges()).long()
            log_degrees = adjacency.degree.flatten().log()[ends]
            suspicion = (0.05 + suspects).log()[ends]
            columns = [
                *cosines_around(queries, adjacency, self._narrow, smoothed),
                (0.15 + sddmm(queries, beliefs, beliefs)).log(),
                log_degrees.sum(dim=0),
                log_degrees.amin(dim=0),
                suspicion.sum(dim=0),
                suspicion.amax(dim=0),
            ]
            rows[members, 3:] = torch.stack(columns, dim=1)
        return rows

    def _fold_of(self, keys: Keys) -> np.ndarray:
        return fold_of(keys, self._folds, self._seed)


def cosines_around(
    queries: dgl.DGLGraph, adjacency: Adjacency, embedding: Tensor, smoothed: Tensor
) -> list[Tensor]:
    """Each end against the other's neighbours, summed and the larger; neighbours against
    neighbours; and the ends' `smoothed` rows."""
    neighbours = l2_normalize(adjacency.neighbour_mean(embedding[:, None])[:, 0])
    across = torch.stack([sddmm(queries, *xy) for xy in permutations((embedding, neighbours))])
    both = (sddmm(queries, x, x) for x in (neighbours, smoothed))
    return [across.sum(dim=0), across.amax(dim=0), *both]


def fold_of(keys: Keys, folds: int, seed: int) -> np.ndarray:
    """A hash, so that a pair has one fold as a query and as an edge."""
    bits = (keys.astype(np.uint64) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return ((bits >> np.uint64(33)) % np.uint64(folds)).astype(np.int64)
