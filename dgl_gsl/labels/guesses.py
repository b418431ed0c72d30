"""Cheap guesses at any node's label, each made without that node's own label.

ridge regression    on the columns, their means nearby and the position; leave-one-out in closed
                    form, ŷᵢ = (fᵢ − hᵢ yᵢ) / (1 − hᵢ) with the leverage hᵢ
neighbours          the sum of the labelled neighbours' rows, and their number
self-training       ridge regression on PageRank-smoothed columns, refitted to its own beliefs
                    about all nodes; cross-fitted in 10 folds

Each regression is fitted to at most 20,000 nodes, so time is linear in nodes plus edges.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from dgl_gsl.features.inputs import similarity_embedding
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.propagation import Adjacency, steps_to_spread

# From nodes [n] to their guesses [n, C].
Guess = Callable[[Tensor], Tensor]

_MOST_ROWS, _MOST_COLUMNS, _WIDTH = 20_000, 192, 128
_TELEPORT, _MOST_STEPS = 0.1, 10
_RIDGE, _RIDGES = 8.0, (0.1, 1.0, 10.0, 100.0)
_FOLDS, _ROUNDS, _SHARPNESS, _ALIGNMENTS = 10, 8, 3.0, 3
_UNLABELLED_A_LABEL = 3.0  # their total weight
_MOST_BELIEFS = 1 << 17


def at_most(count: int, of: int) -> Tensor:
    """The indices of a fixed random sample, in order."""
    return torch.randperm(of, generator=torch.Generator().manual_seed(0))[:count].sort().values


@dataclass(frozen=True, eq=False)
class Clues:
    """All but labels: `columns` and `positions` [N, any], and the graph unless it is left out."""

    columns: Tensor
    positions: Tensor
    adjacency: Adjacency | None

    @cached_property
    def smoothed(self) -> Tensor:
        """Centred unit rows."""
        x, adjacency = self.own, self.adjacency
        if adjacency is not None and x.shape[1]:
            steps = steps_to_spread(len(x), float((adjacency.degree - 1).sum()) / 2, _MOST_STEPS)
            x = adjacency.pagerank(x[:, None], steps, _TELEPORT)[:, 0]
        return (x := l2_normalize(x) if x.shape[1] else x) - x.mean(dim=0)

    def rows(self, nodes: Tensor) -> Tensor:
        return torch.cat([x[nodes] for x in self._blocks], dim=1)

    def sum_over_neighbours(self, nodes: Tensor, rows: Tensor) -> Tensor:
        """[N, C], of the `rows` that `nodes` have."""
        x = rows.new_zeros(len(self.columns), rows.shape[1]).index_put_((nodes,), rows)
        if self.adjacency is None:
            return x.zero_()
        return self.adjacency.multiply(x[:, None])[:, 0].sub_(x)

    @cached_property
    def own(self) -> Tensor:
        """The columns, narrow and centred; or the positions, if there are none."""
        x = self.columns if self.columns.shape[1] else self.positions
        is_wide = x.shape[1] > _MOST_COLUMNS
        return _levelled(similarity_embedding(x, _WIDTH, quick=True) if is_wide else x)

    @cached_property
    def _blocks(self) -> list[Tensor]:
        if self.adjacency is None or self.own.shape[1] == 0:
            return [self.own]
        near = self.adjacency.neighbour_mean(self.own[:, None])[:, 0]
        positions = [_levelled(self.positions)] if self.columns.shape[1] else []
        return [self.own, near, self.smoothed, *positions]


def ridge_regression(clues: Clues, nodes: Tensor, rows: Tensor) -> Guess:
    """Fitted to the `rows` [n, C] of `nodes`, at the strength of the least leave-one-out error."""
    some = at_most(_MOST_ROWS, len(nodes))
    nodes, rows = nodes[some], rows[some].double()
    x = clues.rows(nodes).double()
    centre, mean = x.mean(dim=0), rows.mean(dim=0)
    x, y = x - centre, rows - mean
    values, axes = torch.linalg.eigh(x.T @ x)
    x = x @ axes

    def fitted(ridge: float) -> tuple[Tensor, Tensor]:
        weights = x.T @ y / (values + ridge)[:, None]
        leverage = x.square() @ (values + ridge).reciprocal() + 1 / len(x)  # with the intercept's
        return weights, (y - x @ weights) / (1 - leverage[:, None]).clamp(min=1e-9)

    weights, errors = min(map(fitted, _RIDGES), key=lambda fit: fit[1].square().sum())
    weights = axes @ weights

    def on_others(wanted: Tensor) -> Tensor:
        return (clues.rows(wanted).double() - centre) @ weights + mean

    return _but_for(nodes, rows - errors, on_others, len(clues.columns))


def self_training(clues: Clues, nodes: Tensor, likelihoods: Tensor, shares: Tensor) -> Guess:
    """Scores of the classes. `likelihoods` [n, C] say how well each would explain a node's label.

    Each round's beliefs are sharpened, and scaled until their means are the classes' `shares`.
    """
    (count, classes), total = likelihoods.shape, len(clues.columns)
    is_other = torch.ones(total, dtype=torch.bool).index_fill_(0, nodes, False)
    others = is_other.nonzero().flatten()
    others = others[at_most(min(_MOST_ROWS, _MOST_BELIEFS // classes), len(others))]
    x = clues.smoothed[torch.cat([nodes, others])]
    weighted = x.clone()
    weighted[count:] *= min(1, _UNLABELLED_A_LABEL * count / max(len(others), 1))
    solver = torch.linalg.solve(weighted.T @ x + _RIDGE * torch.eye(x.shape[1]), weighted.T)
    leverage = (x * solver.T).sum(dim=1)

    # All folds go side by side, as [folds, C, nodes]. A hidden label explains all classes alike.
    folds = torch.randperm(count, generator=torch.Generator().manual_seed(0)) % _FOLDS
    is_hidden = (folds == torch.arange(_FOLDS)[:, None])[:, None]
    shown = torch.where(is_hidden, 1, likelihoods.T)
    targets = x.new_zeros(_FOLDS, classes, len(x))
    targets[..., :count] = shown / shown.sum(dim=1, keepdim=True) - 1 / classes
    for _ in range(_ROUNDS):
        scores = (targets @ solver.T @ x.T - leverage * targets) / (1 - leverage)
        size = scores.square().mean(dim=(1, 2), keepdim=True).sqrt().clamp(min=1e-12)
        targets = (_SHARPNESS / size * scores).softmax(dim=1).add_(1e-12)
        for _ in range(_ALIGNMENTS):
            targets *= shares[:, None] / targets.mean(dim=2, keepdim=True)
            targets /= targets.sum(dim=1, keepdim=True)
        joint = targets[..., :count] * shown
        targets[..., :count] = joint / joint.sum(dim=1, keepdim=True)
        targets -= shares[:, None]
    weights = targets @ solver.T
    held_out = (weights @ x[:count].T)[folds, :, torch.arange(count)]
    return _but_for(nodes, held_out, lambda at: clues.smoothed[at] @ weights.mean(dim=0).T, total)


def _but_for(nodes: Tensor, held_out: Tensor, on_others: Guess, num_nodes: int) -> Guess:
    row = torch.full((num_nodes,), -1).index_put_((nodes,), torch.arange(len(nodes)))

    def guess(wanted: Tensor) -> Tensor:
        return torch.where(row[wanted, None] >= 0, held_out[row[wanted]], on_others(wanted))

    return guess


def _levelled(x: Tensor) -> Tensor:
    """Centred, with rows of length 1 in the mean."""
    x = x.float() - x.float().mean(dim=0)
    return x.div_((x.norm() / len(x) ** 0.5).clamp(min=1e-12))
