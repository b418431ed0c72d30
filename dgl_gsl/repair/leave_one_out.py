"""Leave-one-out pair features for huge graphs, at the cost of one pass over the edges.

A pair's own edge is left out by subtracting each end from the other's sum of neighbours.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from dgl_gsl.ops.pairs import Keys
from dgl_gsl.ops.propagation import Adjacency
from dgl_gsl.ops.sparse import one_way_graph, sddmm
from dgl_gsl.repair.belief import Belief
from dgl_gsl.repair.pair_features import Columns, PairFeatures, Queries


class LeaveOneOut(PairFeatures):
    """Cosines among the two ends' embeddings and their sums of neighbours, then their degrees.

    `adjacency` is the observed graph's, unweighted: no belief changes these features.
    """

    columns = Columns(degrees=slice(-2, None))

    def __init__(self, queries: Queries[Keys], adjacency: Adjacency, embedding: Tensor) -> None:
        self._queries = queries
        self._own = embedding[:, None]
        self._sums = adjacency.multiply(self._own).sub_(self._own)
        self._by_node = torch.stack(
            [
                adjacency.degree.flatten() - 1,
                self._own.square().sum(dim=(1, 2)),
                (self._own * self._sums).sum(dim=(1, 2)),
                self._sums.square().sum(dim=(1, 2)),
            ],
            dim=1,
        )

    def __call__(self, belief: Callable[[], Belief]) -> Tensor:
        observed, *unlinked = self._queries
        return torch.cat([self.of(observed, True), *(self.of(keys, False) for keys in unlinked)])

    def of(self, keys: Keys, is_linked: bool) -> Tensor:
        """The rows of any pairs, among the queries or not."""
        own, sums, link = self._own, self._sums, float(is_linked)
        pairs = one_way_graph(keys, len(own))
        ends = torch.stack([self._by_node.index_select(0, ids).T for ids in pairs.edges()], dim=1)
        degree, own_square, own_sums, sums_square = ends
        cosine, both_sums = (sddmm(pairs, x, x)[:, 0] for x in (own, sums))
        # For each end: its neighbours against the other end, and then without that end.
        across = torch.stack([sddmm(pairs, *xy)[:, 0] for xy in ((sums, own), (own, sums))])
        other_square = own_square.flip(0)
        squares = sums_square - link * (2 * across - other_square)
        scale = torch.where(degree > link, squares.clamp(min=1e-3).rsqrt(), 0)
        across = (across - link * other_square) * scale
        both_sums = (both_sums - link * (own_sums.sum(dim=0) - cosine)) * scale.prod(dim=0)
        log_degree = (degree - link).log1p()
        cosines = cosine, across.sum(dim=0), across.amax(dim=0), both_sums
        return torch.stack([*cosines, log_degree.sum(dim=0), log_degree.amin(dim=0)], dim=1)
