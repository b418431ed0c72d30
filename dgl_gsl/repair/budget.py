"""How much the fit of the prior spends, by the size of the graph."""

from dataclasses import dataclass, replace

import torch

from dgl_gsl.ops.pairs import count_pairs

MEDIUM_GRAPH_SIZE, LARGE_GRAPH_SIZE = 50_000, 500_000  # nodes plus pairs
HUGE_GRAPH_PAIRS = 5_000_000
FEWEST_PAIRS_TO_FIT, _FEWEST_PAIRS_FOR_ROUNDS = 30, 500


@dataclass(frozen=True)
class Budget:
    """folds: of the cross-fitted pair features. With None, they are leave-one-out and streamed.
    width: of the nodes' embedding.
    candidates: for each node, from two-step walks and from each search.
    searches: for nearest neighbours; the first among features, the second among smoothed ones.
    edges: about how many observed pairs the evidence is fitted on; None for all.
    random: the uniform unlinked pairs that they are set against.
    steps: of PageRank, at most, when embeddings are smoothed.
    dtype: of the result.
    quick: whether the SVD and the neighbour search may take their shortcuts.
    """

    rounds: int
    folds: int | None
    width: int
    candidates: int
    searches: int
    edges: int | None
    random: int
    steps: int
    dtype: torch.dtype
    quick: bool = True

    @property
    def is_streamed(self) -> bool:
        """Only the observed graph is held, so validation cannot try candidates on it."""
        return self.folds is None


# fmt: off
#               rounds  folds  width  candidates  searches   edges  random  steps  dtype
SMALL  = Budget(     6,    10,   128,         10,        2,   None, 40_000,     6, torch.float64)
MEDIUM = Budget(     3,     4,   128,         10,        2,   None, 40_000,     6, torch.float64)
LARGE  = Budget(     2,     3,    64,          4,        1,   None, 40_000,     6, torch.float64)
HUGE   = Budget(     1,  None,    32,          1,        0, 50_000, 50_000,     2, torch.float32)
# fmt: on


def can_fit(num_nodes: int, num_pairs: int) -> bool:
    """Whether there are enough linked pairs, and enough unlinked ones, to learn from."""
    return min(num_pairs, count_pairs(num_nodes) - num_pairs) >= FEWEST_PAIRS_TO_FIT


def can_doubt(num_nodes: int, num_pairs: int) -> bool:
    """Whether a repair node by node is possible. It needs pair features that a belief changes."""
    has_enough = can_fit(num_nodes, num_pairs) and num_pairs >= _FEWEST_PAIRS_FOR_ROUNDS
    return has_enough and not budget_for(num_nodes, num_pairs).is_streamed


def budget_for(num_nodes: int, num_pairs: int) -> Budget:
    return _sized(num_nodes, num_pairs, MEDIUM)


def budget_of_a_refit(num_nodes: int, num_pairs: int) -> Budget:
    """A saved run judges new pairs by a fit that must never change, so it takes no shortcut."""
    return replace(_sized(num_nodes, num_pairs, SMALL), quick=False)


def _sized(num_nodes: int, num_pairs: int, medium: Budget) -> Budget:
    size = num_nodes + num_pairs
    budget = medium if size > MEDIUM_GRAPH_SIZE else SMALL
    budget = LARGE if size > LARGE_GRAPH_SIZE else budget
    if not can_fit(num_nodes, num_pairs):
        # With no edges to lean on, the features must supply more of them.
        return replace(budget, candidates=3 * budget.candidates, searches=1)
    return HUGE if num_pairs > HUGE_GRAPH_PAIRS else budget


@dataclass(frozen=True)
class AuditBudget:
    """is_large: if so, support is measured in the first round only, the columns are cut to `width`,
        and the candidates come from walks alone.
    width: of the random vectors that measure nearness.
    rewired, random: how many pairs of each sort the links are set against.
    """

    rounds: int
    is_large: bool
    folds: int
    width: int
    candidates: int
    rewired: int
    random: int


def audit_budget_for(num_nodes: int, num_pairs: int) -> AuditBudget:
    """A large graph cannot afford many folds, and a tiny one has too little to refine."""
    size, rewired = num_nodes + num_pairs, min(6 * num_pairs, 40_000 + num_pairs // 10)
    random = min(4 * num_pairs, 20_000)
    if size > LARGE_GRAPH_SIZE:
        return AuditBudget(2, True, 3, 32, LARGE.candidates, rewired, random)
    if size > MEDIUM_GRAPH_SIZE:
        return AuditBudget(2, False, 5, 64, SMALL.candidates, rewired, random)
    if num_pairs < _FEWEST_PAIRS_FOR_ROUNDS:
        return AuditBudget(1, False, 5, 64, SMALL.candidates, rewired, random)
    return AuditBudget(2, False, 10, 128, SMALL.candidates, rewired, random)
