"""The audit's pair features. They are cross-fitted, like the prior's, and share its cosines.

They always measure how near two nodes are in the graph, so that no column can switch that off:
random vectors are spread for a few steps, and for many, and compared by cosine.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.overlap import adamic_adar, shared_neighbours
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import Keys, decode
from dgl_gsl.ops.propagation import Adjacency
from dgl_gsl.ops.sparse import one_way_graph, pair_dots, sddmm
from dgl_gsl.repair.belief import BelievedGraph
from dgl_gsl.repair.budget import AuditBudget
from dgl_gsl.repair.cross_fitted import cosines_around, fold_of

JACCARD, NEARNESS = "root of Jaccard", "nearness after 3 steps"
OWN_COLUMNS = "feature cosine", "embedding cosine"
_AROUND = ("across, summed", "across, the larger", "neighbours' cosine", "smoothed cosine")
_STEPS = (1, 3, 8)
_LEAST_WEIGHT = 0.1
_SMOOTHING_STEPS = 6
# A node's odds of a fake start as if it had so many usual links, and a little of each sort.
_USUAL_LINKS, _OF_EACH = 3.0, 0.3


@dataclass(frozen=True, eq=False)
class Rows:
    """A row for each pair.

    support: [n, len(names)], what speaks for the pair.
    degrees: [n, 4]: log (1 + links) at the ends, summed and the smaller; the same of real links.
    doubt: [n, 2]: the log odds of a fake among the ends' other links, summed and the larger.
    shared: [n], the count of shared neighbours.
    """

    names: tuple[str, ...]
    support: Tensor
    degrees: Tensor
    doubt: Tensor
    shared: Tensor

    def __len__(self) -> int:
        return len(self.shared)

    def __getitem__(self, at: slice | np.ndarray | Tensor) -> "Rows":
        parts = self.support, self.degrees, self.doubt, self.shared
        return Rows(self.names, *(x[at] for x in parts))

    def column(self, name: str) -> Tensor:
        return self.support[:, self.names.index(name)]

    def described(self) -> Tensor:
        """The support, then the degrees."""
        return torch.cat([self.support, self.degrees], dim=1)

    def end_degrees(self) -> np.ndarray:
        """[2, n] logarithms, the smaller first."""
        both, smaller = self.degrees[:, :2].T.numpy()
        return np.stack([smaller, both - smaller]).round(3)


class AuditFeatures:
    """`likeness` has unit rows: wide, and narrow. `folds` has one for each `observed` pair."""

    def __init__(
        self,
        observed: Keys,
        num_nodes: int,
        likeness: tuple[Tensor, Tensor] | None,
        budget: AuditBudget,
        seed: int,
    ) -> None:
        self.observed, self.budget = observed, budget
        self.folds_of = partial(fold_of, folds=self.budget.folds, seed=seed)
        self.folds = self.folds_of(observed)
        self._pairs, self._ends = PairGraph(observed, num_nodes), np.stack(decode(observed))
        self._likeness = likeness
        self._names = (
            "Adamic-Adar",
            JACCARD,
            *(OWN_COLUMNS if likeness else ()),
            *(f"nearness after {steps} steps" for steps in _STEPS),
            *(_AROUND if likeness else ()),
        )

    def __call__(
        self, keys: Keys, folds: np.ndarray, fakeness: np.ndarray, rng: np.random.Generator
    ) -> Rows:
        """Each pair without the links of its fold; a fold of −1 has none.

        Links count less by their `fakeness`, unless the graph is large. That came from the last
        noise, so this draws its own.
        """
        nodes, doubt = self._pairs.num_nodes, (1 - _LEAST_WEIGHT) * (not self.budget.is_large)
        weights = torch.from_numpy(1 - doubt * fakeness).float()
        noise = torch.from_numpy(rng.standard_normal((nodes, self.budget.width), np.float32))
        shared = shared_neighbours(self.observed, nodes, keys)
        either = torch.from_numpy(self._count_at_nodes(None)[np.stack(decode(keys))].sum(axis=0))
        whole = [
            (0.05 + adamic_adar(self.observed, weights, nodes, keys)).log(),
            (shared / (either - shared).clamp(min=1)).sqrt(),
            *(pair_dots(x, keys) for x in self._likeness or ()),
        ]
        support = shared.new_empty(len(keys), len(self._names))
        support[:, : len(whole)] = torch.stack(whole, dim=1)
        graph = BelievedGraph(self.observed, self._pairs, weights, _SMOOTHING_STEPS)
        for members, kept in self._each_fold(folds):
            queries = one_way_graph(keys[members], nodes)
            columns = self._support(queries, graph, torch.from_numpy(kept), noise)
            support[members, len(whole) :] = torch.stack(columns, dim=1)
        return Rows(self._names, support, *self.of_the_ends(keys, folds, fakeness), shared)

    def of_the_ends(
        self, keys: Keys, folds: np.ndarray, fakeness: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        """`Rows.degrees` and `Rows.doubt`, which are cheap."""
        table, usual = np.empty((len(keys), 6), np.float32), _USUAL_LINKS * fakeness.mean()
        for members, kept in self._each_fold(folds):
            links, fakes = (self._count_at_nodes(x) for x in (kept, kept * fakeness))
            real = np.maximum(links - fakes, 0)
            odds = (fakes + usual + _OF_EACH) / (real + _USUAL_LINKS - usual + _OF_EACH)
            by_node = np.column_stack([np.log1p(links), np.log1p(real), -np.log(odds)])
            first, second = (by_node[ends] for ends in decode(keys[members]))
            table[members] = np.stack([first + second, np.minimum(first, second)], 2).reshape(-1, 6)
        return torch.from_numpy(table[:, :4]), torch.from_numpy(-table[:, 4:])

    def _each_fold(self, folds: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The places of its pairs among `folds`, and 1 for each link that it keeps."""
        for fold in np.flatnonzero(np.bincount(folds + 1)) - 1:
            yield np.flatnonzero(folds == fold), (self.folds != fold).astype(np.float32)

    def _support(
        self, queries: dgl.DGLGraph, graph: BelievedGraph, kept: Tensor, noise: Tensor
    ) -> list[Tensor]:
        adjacency = self._pairs.adjacency(graph.weights * kept)
        columns = [sddmm(queries, rows, rows) for rows in _spread(adjacency, noise)]
        if self._likeness is not None:
            rows = graph.smooth(self._likeness[1], kept)
            columns += cosines_around(queries, adjacency, self._likeness[1], rows)
        return columns

    def _count_at_nodes(self, weights: np.ndarray | None) -> np.ndarray:
        counts = (np.bincount(ends, weights, self._pairs.num_nodes) for ends in self._ends)
        return np.add(*counts).astype(np.float32)


def _spread(adjacency: Adjacency, noise: Tensor) -> Iterator[Tensor]:
    """Unit rows of (Âᵏ + Âᵏ⁺¹) `noise`. With odd and even steps, two sides can be compared."""
    everywhere = l2_normalize(adjacency.degree.flatten().sqrt())  # Â's leading eigenvector
    rows = adjacency.propagate(noise.addr(everywhere, everywhere @ noise, alpha=-1)[:, None])
    for steps in range(1, _STEPS[-1] + 1):
        before, rows = rows, adjacency.propagate(rows)
        if steps in _STEPS:
            yield l2_normalize(before.add_(rows)[:, 0])
