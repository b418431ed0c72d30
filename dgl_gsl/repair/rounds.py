"""The fit of the prior on all but huge graphs.

Each round describes the pairs on the graph that the last round believed, weighs the evidence, and
lets validation choose the rule that turns evidence into a prior.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.features.inputs import compress, similarity_features, structural_features
from dgl_gsl.ops.neighbours import EXACT_UP_TO_ROWS, neighbour_pairs
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pairs import Keys, contains, count_pairs, distinct, graph_of
from dgl_gsl.ops.propagation import PairGraph
from dgl_gsl.repair.descriptions import COLUMNS, Believe, BelievedGraph, Describer
from dgl_gsl.repair.evidence import (
    Evidence,
    link_probability,
    presume_evidence,
    weigh_evidence,
)
from dgl_gsl.repair.fitted_prior import FittedPrior, Rated
from dgl_gsl.repair.proxy import KnownLabels, Proxy
from dgl_gsl.repair.rules import LOWEST_LOGIT, Rule, improve
from dgl_gsl.structure.candidates import (
    best_per_node,
    neighbour_lists,
    two_hop_pairs,
    uniform_pairs,
)

_FEWEST_PAIRS_TO_FIT = 30
_RANDOM_PAIRS = 40_000
_LARGE_GRAPH = 500_000  # nodes plus pairs


@dataclass(frozen=True)
class _Effort:
    rounds: int
    folds: int
    width: int
    candidates_per_node: int


_FULL_EFFORT = _Effort(rounds=6, folds=10, width=128, candidates_per_node=10)
_LARGE_GRAPH_EFFORT = _Effort(rounds=2, folds=3, width=64, candidates_per_node=4)


class FitInRounds:
    def __init__(
        self,
        observed: Keys,
        num_nodes: int,
        feat: Tensor | None,
        labels: KnownLabels | None,
        seed: int,
    ) -> None:
        self.observed, self.num_nodes, self.labels = observed, num_nodes, labels
        is_large = num_nodes + len(observed) > _LARGE_GRAPH
        self.effort = _LARGE_GRAPH_EFFORT if is_large else _FULL_EFFORT
        rng = np.random.default_rng(seed)
        given = structural_features(graph_of(observed, num_nodes)) if feat is None else feat
        features = similarity_features(given)
        self.inputs = embedding = compress(features, self.effort.width)
        searched = features if num_nodes <= EXACT_UP_TO_ROWS else embedding
        self.random = uniform_pairs(num_nodes, observed, _RANDOM_PAIRS, rng)
        self.can_fit = min(len(observed), len(self.random)) >= _FEWEST_PAIRS_TO_FIT
        # With no edges to lean on, the features must supply more of them.
        self.per_node = self.effort.candidates_per_node * (1 if self.can_fit else 3)
        self.neighbours = neighbour_pairs(searched, self.per_node)
        walked = two_hop_pairs(neighbour_lists(observed, num_nodes), self.per_node, rng)
        pool = distinct(self.neighbours, walked)
        if self.can_fit and not is_large:
            smoothed = self._unweighted(observed).smooth(embedding)
            pool = distinct(pool, neighbour_pairs(smoothed, self.per_node // 2))
        has_clues = self.can_fit or feat is not None
        self.pool = pool[~contains(observed, pool) & has_clues]
        if feat is None:
            # Features made from the graph give its edges away. Random ones, once spread over the
            # other edges, still measure how near two nodes are.
            noise = rng.standard_normal((num_nodes, self.effort.width), dtype=np.float32)
            features = embedding = l2_normalize(torch.from_numpy(noise))
        queries = np.concatenate([observed, self.random, self.pool])
        self.describe = Describer(queries, features, embedding, self.effort.folds, seed)

    def run(self) -> FittedPrior:
        rule = Rule(cut=-0.5 if self.can_fit else None, level=-2.25)
        fakeness = self.inputs.new_zeros(len(self.observed))
        believed = self._unweighted(self.observed)
        believe = self._first_beliefs()
        for rounds_left in reversed(range(self.effort.rounds)):
            rows = self._standardised(self.describe(believed, fakeness, believe))
            observed, random, pool = rows
            if self.can_fit:
                evidence = weigh_evidence(observed, random, pool, is_last=rounds_left == 0)
            else:
                evidence = presume_evidence(len(observed), self.pool, pool)
            fakeness = 1 - evidence.real_probability().float()
            best = self._best(evidence.candidates, self.per_node)
            rule, believed, believe = self._choose(rule, evidence, best)
        return self._result(rows, evidence, best, rule)

    def _first_beliefs(self) -> Believe:
        """From the feature neighbours alone, since an attacked graph would poison them."""
        beliefs = self.inputs.new_ones(self.num_nodes, 1)
        if self.labels is not None:
            smoothed = self._unweighted(self.neighbours).smooth(self.inputs)
            beliefs = Proxy(smoothed, self.labels).beliefs(smoothed)
        return lambda kept: beliefs

    def _choose(
        self, rule: Rule, evidence: Evidence, best: np.ndarray
    ) -> tuple[Rule, BelievedGraph, Believe]:
        """The rule that is best on validation, its graph, and the class beliefs on that graph."""
        keys, labels = np.append(self.observed, self.pool[best]), self.labels
        pairs = PairGraph.of(keys, self.num_nodes)

        def graph_under(rule: Rule) -> BelievedGraph:
            logits = rule.logits(evidence.observed, evidence.candidates[best])
            weights = logits.sigmoid() * (logits > LOWEST_LOGIT)
            return BelievedGraph(keys, pairs, weights, len(self.observed))

        if labels is None:
            # Nothing would catch a bad cut, so none is made where links look like random pairs.
            rule = replace(rule, cut=-evidence.shift() if evidence.tells_links_apart else None)
            return rule, graph_under(rule), self._first_beliefs()

        @cache
        def proxy_under(rule: Rule) -> Proxy:
            return Proxy(graph_under(rule).smooth(self.inputs), labels)

        if self.can_fit:  # with no edges, the proxy favours graphs too thin for the network
            rule = improve(
                rule,
                lambda rule: proxy_under(rule).error,
                lambda rule: evidence.fakes_a_node(rule, self.num_nodes),
            )
        believed, proxy = graph_under(rule), proxy_under(rule)
        return rule, believed, lambda kept: proxy.beliefs(believed.smooth(self.inputs, kept))

    def _result(
        self, rows: tuple[Tensor, ...], evidence: Evidence, best: np.ndarray, rule: Rule
    ) -> FittedPrior:
        count = len(self.observed)
        logits = rule.logits(evidence.observed, evidence.candidates[best]).double()
        of_pool = torch.full((len(self.pool),), LOWEST_LOGIT, dtype=torch.float64)
        of_pool[best] = logits[count:]
        linked = self._link_probability(rows) if self.can_fit else of_pool.sigmoid()
        # The audit's likeliest missing links are listed, whether the task wants them or not.
        listed = of_pool > LOWEST_LOGIT
        listed[linked.argsort(descending=True, stable=True)[: self.num_nodes]] = True
        return FittedPrior.merged(
            Rated(self.observed, evidence.real_probability(), logits[:count].sigmoid()),
            Rated(self.pool[listed.numpy()], linked[listed], of_pool[listed].sigmoid()),
            evidence.fake_share if self.can_fit else None,
            rule,
        )

    def _link_probability(self, rows: tuple[Tensor, ...]) -> Tensor:
        observed, random, pool = rows
        others = random[torch.from_numpy(~contains(self.pool, self.random))]
        num_others = count_pairs(self.num_nodes) - len(observed) - len(pool)
        degrees = observed[:, COLUMNS.index("degrees, summed")]
        return link_probability(observed, degrees, len(observed), pool, others, num_others)

    def _standardised(self, rows: Tensor) -> tuple[Tensor, ...]:
        """The rows of the observed, the random and the candidate pairs."""
        sizes = [len(self.observed), len(self.random), len(self.pool)]
        if len(rows):
            basis = rows[: sizes[0] + sizes[1]] if self.can_fit else rows[-max(sizes[2], 1) :]
            spread, mean = torch.std_mean(basis, dim=0, correction=0)
            rows = rows.sub_(mean).div_(spread.clamp(min=1e-3))
        return rows.split(sizes)

    def _best(self, scores: Tensor, k: int) -> np.ndarray:
        ranked = self.pool[scores.argsort(descending=True, stable=True).numpy()]
        return np.searchsorted(self.pool, best_per_node(ranked, k))

    def _unweighted(self, keys: Keys) -> BelievedGraph:
        pairs, weights = PairGraph.of(keys, self.num_nodes), self.inputs.new_ones(len(keys))
        return BelievedGraph(keys, pairs, weights, len(self.observed))
