"""The fit of the prior, for a graph of any size.

Each round computes pair features on the graph that the last round believed, weighs the evidence,
and lets validation choose the rule that turns evidence into a prior. Nothing asks whether an edge
touches a training node, which would give Mettack's edges away.

A streamed fit proposes the ends of one two-step walk from each node. Their `real_probability` ranks
them, but can be far too high.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.features.inputs import (
    compress,
    similarity_embedding,
    similarity_features,
    structural_features,
)
from dgl_gsl.ops.neighbours import EXACT_UP_TO_ROWS, neighbour_pairs
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import Keys, contains, count_pairs, graph_of
from dgl_gsl.repair.belief import Belief, BelievedGraph
from dgl_gsl.repair.budget import LARGE, Budget, budget_for, can_doubt, can_fit
from dgl_gsl.repair.cross_fitted import CrossFitted
from dgl_gsl.repair.evidence import (
    Evidence,
    Score,
    fit_link_probability,
    presume_evidence,
    weigh_evidence,
    well_connected,
)
from dgl_gsl.repair.fitted_prior import FittedPrior, Rated
from dgl_gsl.repair.leave_one_out import LeaveOneOut
from dgl_gsl.repair.node_doubt import Doubt
from dgl_gsl.repair.pair_features import PairFeatures, Queries
from dgl_gsl.repair.proxy import KnownLabels, Proxy, label_rows_if_better, lifts
from dgl_gsl.repair.rules import LOWEST_LOGIT, Rule, RuledPairs, with_best_cut, with_best_level
from dgl_gsl.repair.sceptic import Sceptic
from dgl_gsl.repair.trials import Trials
from dgl_gsl.structure.candidates import (
    NeighbourLists,
    best_per_node,
    candidate_pool,
    neighbour_lists,
    uniform_pairs,
)

_FIRST_LEVEL, _UNTRIED_LEVEL = -2.25, -2.5
_BATCH_ROWS, _CHUNK_PAIRS = 20_000, 1 << 19


class PriorFit:
    """`observed` holds the pairs of `graph`. `feat` is None if it tells no nodes apart."""

    def __init__(
        self,
        graph: dgl.DGLGraph | None,
        observed: Keys,
        num_nodes: int,
        feat: Tensor | None,
        labels: KnownLabels | None,
        seed: int,
        budget: Budget | None = None,
    ) -> None:
        self.observed, self.num_nodes, self.labels = observed, num_nodes, labels
        self.budget = budget = budget or budget_for(num_nodes, len(observed))
        self.can_fit = can_fit(num_nodes, len(observed))
        features, self.embedding = self._embed(graph, feat)
        if budget.is_streamed:
            lists = self._pairs(observed).neighbour_lists()
        else:
            lists = neighbour_lists(observed, num_nodes)
        self.neighbours = self._search_neighbours(features)
        random, pool, noise = self._draw(lists, budget.width if feat is None else 0, seed)
        stride = 1 if budget.edges is None else 1 + len(observed) // budget.edges
        has_clues = self.can_fit or feat is not None
        self.queries = Queries(observed[::stride], random, pool if has_clues else pool[:0])

        embedding = self.embedding
        if feat is None:
            # Features made from the graph give its edges away. Random ones, once spread over the
            # other edges, still measure how near two nodes are.
            features = embedding = l2_normalize(torch.from_numpy(noise))
        self.pair_features: PairFeatures
        if budget.folds is None:
            as_given = self._graph(observed)
            adjacency = as_given.pairs.adjacency(as_given.weights)
            self.pair_features = LeaveOneOut(self.queries, adjacency, embedding)
        else:
            self.pair_features = CrossFitted(self.queries, features, embedding, budget.folds, seed)

    def run(self) -> FittedPrior:
        rule, columns = Rule(None, _FIRST_LEVEL), self.pair_features.columns
        belief: Callable[[], Belief] = self._first_belief
        for rounds_left in reversed(range(self.budget.rounds)):
            rows, standardise = self._standardised(self.pair_features(belief))
            if self.can_fit:
                evidence = weigh_evidence(rows, columns, is_last=rounds_left == 0)
            else:
                evidence = presume_evidence(rows, columns, self.queries.candidates)
            log_ratios = self._of_every_edge(evidence, standardise)
            best = self._best_candidates(evidence)
            trials = Trials(self._ruled(evidence, best), log_ratios, self._clues, self.labels)
            rule = self._choose(rule, evidence, trials)
            belief = partial(self._belief_under, rule, evidence, trials)
        self._last = rows, evidence, standardise
        doubt = self._doubt(rows, trials, rule)
        return self._result(rows, evidence, log_ratios, best, rule).with_doubt(doubt)

    def scores_against_chance(self) -> tuple[Tensor, Tensor]:
        """After `run`: the log ratios of some observed pairs, and of random ones."""
        rows, evidence, _ = self._last
        return evidence.observed, evidence.log_ratio(rows.random)

    def link_probability(self, keys: Keys) -> Tensor:
        """After a streamed `run`: that of any unobserved pairs."""
        assert isinstance(self.pair_features, LeaveOneOut)
        rows, _, standardise = self._last
        return self._link_probability(rows)(standardise(self.pair_features.of(keys, False)))

    def _embed(self, graph: dgl.DGLGraph | None, feat: Tensor | None) -> tuple[Tensor, Tensor]:
        """Unit rows that say how alike nodes are: at full width if there is room, and narrow."""
        if feat is None:
            if graph is None or not self.budget.is_streamed:
                graph = graph_of(self.observed, self.num_nodes)
            feat = structural_features(graph)
        if self.budget.is_streamed:
            embedding = similarity_embedding(feat, self.budget.width, quick=self.budget.quick)
            return embedding, embedding
        features = similarity_features(feat)
        return features, compress(features, self.budget.width, quick=self.budget.quick)

    def _search_neighbours(self, features: Tensor) -> list[Keys]:
        found, k, quick = [], self.budget.candidates, self.budget.quick
        if self.budget.searches > 0:
            is_exact = self.num_nodes <= EXACT_UP_TO_ROWS
            found.append(neighbour_pairs(features if is_exact else self.embedding, k, quick))
        if self.budget.searches > 1:
            smoothed = self._graph(self.observed).smooth(self.embedding)
            found.append(neighbour_pairs(smoothed, k // 2, quick))
        return found

    def _draw(self, lists: NeighbourLists, noise_width: int, seed: int) -> list[np.ndarray]:
        """The random pairs, the pool of candidates, and noise for each node."""
        observed, budget, rng = self.observed, self.budget, np.random.default_rng(seed)
        draws: list[Callable[[], np.ndarray]] = [
            lambda: uniform_pairs(self.num_nodes, observed, budget.random, rng),
            lambda: candidate_pool(lists, budget.candidates, self.neighbours, observed, rng),
            lambda: rng.standard_normal((self.num_nodes, noise_width), dtype=np.float32),
        ]
        # A saved run refits the prior on new data, so each budget must keep its order of draws.
        order = -1 if budget.is_streamed else 1
        return [draw() for draw in draws[::order]][::order]

    @cached_property
    def _label_rows(self) -> Tensor | None:
        if self.labels is None or self.budget.is_streamed or not self.can_fit:
            return None
        return label_rows_if_better(self.embedding, self.labels, self._graph(self.observed).smooth)

    @property
    def _clues(self) -> Tensor:
        """What the proxy spreads."""
        return self.embedding if self._label_rows is None else self._label_rows

    def _spread_labels(self, graph: BelievedGraph, kept: Tensor) -> Tensor:
        assert self._label_rows is not None
        assert self.labels is not None
        return lifts(graph.spread(self._label_rows, kept), self.labels)

    def _first_belief(self) -> Belief:
        """Its classes come from feature neighbours if they can, as an attack would poison them."""
        graph = self._graph(self.observed)
        no_doubt = torch.zeros_like(graph.weights)
        if self._label_rows is not None:
            return Belief(graph, no_doubt, partial(self._spread_labels, graph))
        classes = self.embedding.new_ones(self.num_nodes, 1)
        if self.labels is not None:
            smoothed = self._graph(self.neighbours[0]).smooth(self.embedding)
            classes = Proxy(smoothed, self.labels).beliefs(smoothed)
        return Belief(graph, no_doubt, lambda kept: classes)

    def _standardised(self, rows: Tensor) -> tuple[Queries[Tensor], Callable[[Tensor], Tensor]]:
        """The queries' rows, and the function that standardised them in place."""
        sizes = [len(keys) for keys in self.queries]
        basis = rows[: sizes[0] + sizes[1]] if self.can_fit else rows[-max(sizes[2], 1) :]
        spread, mean = torch.std_mean(basis if len(rows) else rows.new_zeros(1), 0, correction=0)

        def standardise(rows: Tensor) -> Tensor:
            return rows.sub_(mean).div_(spread.clamp(min=1e-3))

        return Queries(*standardise(rows).split(sizes)), standardise

    def _of_every_edge(self, evidence: Evidence, standardise: Callable[[Tensor], Tensor]) -> Tensor:
        """The log ratios of all observed pairs, where the queries may hold only a sample."""
        if len(evidence.observed) == len(self.observed):
            return evidence.observed
        assert isinstance(self.pair_features, LeaveOneOut)
        log_ratios = evidence.observed.new_empty(len(self.observed))
        for part in chunks(len(self.observed), _CHUNK_PAIRS):
            rows = self.pair_features.of(self.observed[part], is_linked=True)
            log_ratios[part] = evidence.log_ratio(standardise(rows))
        return log_ratios

    def _best_candidates(self, evidence: Evidence) -> np.ndarray:
        """The indices of each node's best few. Without a search there are no more than that."""
        pool = self.queries.candidates
        if not self.budget.searches:
            return np.arange(len(pool))
        ranked = pool[evidence.candidates.argsort(descending=True, stable=True).numpy()]
        return np.searchsorted(pool, best_per_node(ranked, self.budget.candidates))

    def _ruled(self, evidence: Evidence, best: np.ndarray) -> RuledPairs:
        if self.budget.is_streamed:
            keys, scores = self.observed, evidence.candidates[:0]
        else:
            keys = np.append(self.observed, self.queries.candidates[best])
            scores = evidence.candidates[best]
        return RuledPairs(keys, self._pairs(keys), scores, self.budget.steps)

    def _doubt(self, rows: Queries[Tensor], trials: Trials, rule: Rule) -> Doubt | None:
        if self.labels is None or not can_doubt(self.num_nodes, len(self.observed)):
            return None
        sceptic = Sceptic(trials, self.labels, self.pair_features.columns)
        if self.budget.rounds > LARGE.rounds:  # on a large graph, a round is half of the fit
            rows = self._standardised(self.pair_features(partial(sceptic.belief, rows)))[0]
        return sceptic.doubt(rows, rule)

    def _choose(self, rule: Rule, evidence: Evidence, trials: Trials) -> Rule:
        """The rule that is best on validation."""
        is_clear = evidence.tells_links_apart
        if self.budget.is_streamed:
            rule = replace(rule, level=_UNTRIED_LEVEL if is_clear else None)
        if self.labels is None:
            # Nothing would catch a bad cut, so none is made where links look like random pairs.
            return replace(rule, cut=-evidence.shift if is_clear else None)
        if not self.can_fit:  # with no edges, the proxy favours graphs too thin for the network
            return rule
        sampled_nodes = self.num_nodes * len(evidence.observed) / len(self.observed)
        fakes_under = partial(evidence.fakes_a_node, num_nodes=sampled_nodes)
        rule = with_best_cut(rule, trials.error, fakes_under)
        return rule if self.budget.is_streamed else with_best_level(rule, trials.error)

    def _belief_under(self, rule: Rule, evidence: Evidence, trials: Trials) -> Belief:
        """What the next round believes."""
        graph = trials.graph(rule)

        def classes(kept: Tensor) -> Tensor:
            if self.labels is None:
                return self.embedding.new_ones(self.num_nodes, 1)
            if self._label_rows is not None:
                return self._spread_labels(graph, kept)
            return trials.proxy(rule).beliefs(graph.smooth(self.embedding, kept))

        return Belief(graph, 1 - evidence.real_probability().float(), classes)

    def _result(
        self,
        rows: Queries[Tensor],
        evidence: Evidence,
        log_ratios: Tensor,
        best: np.ndarray,
        rule: Rule,
    ) -> FittedPrior:
        """This uses up `log_ratios`."""
        count, pool, dtype = len(self.observed), self.queries.candidates, self.budget.dtype
        logits = rule.logits(log_ratios, evidence.candidates[best]).to(dtype)
        of_pool = logits.new_full((len(pool),), LOWEST_LOGIT)
        of_pool[best] = logits[count:]
        linked = (
            self._link_probability(rows)(rows.candidates) if self.can_fit else of_pool.sigmoid()
        )
        linked = linked.to(dtype)
        # The audit's likeliest missing links are listed, whether the task wants them or not.
        listed = (of_pool > LOWEST_LOGIT) | (len(pool) <= self.num_nodes)
        if not listed.all():
            listed[linked.argsort(descending=True, stable=True)[: self.num_nodes]] = True
        real = evidence.to_real_probability_(log_ratios.to(dtype))
        return FittedPrior.merged(
            Rated(self.observed, real, logits[:count].sigmoid_()),
            Rated(pool[listed.numpy()], linked[listed], of_pool[listed].sigmoid_()),
            evidence.fake_share if self.can_fit else None,
            rule,
        )

    def _link_probability(self, rows: Queries[Tensor]) -> Score:
        _, random, pool = self.queries
        links = well_connected(rows.observed, self.pair_features.columns)
        count = len(links) * len(self.observed) / len(rows.observed)
        rows = Queries(
            links, rows.random[torch.from_numpy(~contains(pool, random))], rows.candidates
        )
        num_others = count_pairs(self.num_nodes) - len(self.observed) - len(pool)
        return fit_link_probability(rows, count, len(pool), num_others)

    def _graph(self, keys: Keys) -> BelievedGraph:
        weights = self.embedding.new_ones(len(keys))
        return BelievedGraph(keys, self._pairs(keys), weights, self.budget.steps)

    def _pairs(self, keys: Keys) -> PairGraph:
        batch_size = _BATCH_ROWS if self.budget.is_streamed else None
        return PairGraph(keys, self.num_nodes, batch_size=batch_size)
