"""From evidence to prior logits. Validation chooses among a few rules.

observed pair:  1.5 (evidence − cut),  or the top logit if there is no cut
candidate:      level + 0.75 · (its score, standardised),  or the lowest logit if there is no level
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import Keys
from dgl_gsl.repair.belief import BelievedGraph

LOWEST_LOGIT, HIGHEST_LOGIT = -9.0, 4.0
_CUTS, _LEVELS = (None, -2.0, -0.5, 1.0), (None, -2.5, -1.25)
_MOST_FAKES_A_NODE = 2


@dataclass(frozen=True)
class Rule:
    """A higher `cut` doubts more observed pairs, and a higher `level` trusts more candidates."""

    cut: float | None
    level: float | None

    def logits(self, observed: Tensor, candidates: Tensor) -> Tensor:
        """The logits of the observed pairs, then of the candidates, from an `Evidence`."""
        kept = (
            torch.full_like(observed, HIGHEST_LOGIT)
            if self.cut is None
            else 1.5 * (observed - self.cut)
        )
        added = torch.full_like(candidates, LOWEST_LOGIT)
        if self.level is not None and len(candidates):
            spread, mean = torch.std_mean(candidates, correction=0)
            added = self.level + 0.75 * (candidates - mean) / spread.clamp(min=1e-6)
        return torch.cat([kept, added]).clamp(LOWEST_LOGIT, HIGHEST_LOGIT)


@dataclass(frozen=True)
class RuledPairs:
    """The observed pairs and then some candidates, whose `scores` these are."""

    keys: Keys
    pairs: PairGraph
    scores: Tensor
    most_steps: int

    def under(self, rule: Rule, log_ratios: Tensor, trust: Tensor | None = None) -> BelievedGraph:
        logits = torch.threshold_(rule.logits(log_ratios, self.scores), LOWEST_LOGIT, -torch.inf)
        weights = logits.sigmoid_()
        if trust is not None:
            weights[: len(trust)] *= trust
        return BelievedGraph(self.keys, self.pairs, weights, self.most_steps)


def with_best_cut(
    rule: Rule, error_of: Callable[[Rule], float], fakes_a_node: Callable[[Rule], float]
) -> Rule:
    """Ties keep the graph as given."""
    *milder, harshest = (replace(rule, cut=cut) for cut in _CUTS)
    # The proxy averages fakes away, and so misses how much many of them mislead the network.
    allowed = [mild for mild in milder if fakes_a_node(mild) <= _MOST_FAKES_A_NODE]
    return min([*allowed, harshest], key=error_of)


def with_best_level(rule: Rule, error_of: Callable[[Rule], float]) -> Rule:
    """Ties add no candidates."""
    return min((replace(rule, level=level) for level in _LEVELS), key=error_of)
