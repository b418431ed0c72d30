"""Fits a prior for each pair: empirical Bayes by negative sampling.

Each round describes the pairs on the graph that the last round believed, weighs the evidence, and
lets validation choose the rule that turns evidence into a prior. Apart from the neighbour search
and sorting, time and memory are linear in nodes plus edges.
"""

from dataclasses import dataclass, replace
from functools import cache

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl.errors import DataError, require_setting
from dgl_gsl.ops.checks import check_features, check_finite, check_single_graph
from dgl_gsl.ops.features import (
    compress,
    similarity_features,
    structural_features,
    tells_nodes_apart,
)
from dgl_gsl.ops.neighbours import EXACT_UP_TO_ROWS, neighbour_pairs
from dgl_gsl.ops.pairs import Keys, contains, count_pairs, distinct, graph_of, pairs_of
from dgl_gsl.ops.propagation import PairGraph
from dgl_gsl.ops.unit_rows import unit_rows
from dgl_gsl.structure.candidates import best_per_node, two_hop_pairs, uniform_pairs
from dgl_gsl.structure.repair.audit import FittedPrior, Rated
from dgl_gsl.structure.repair.descriptions import COLUMNS, Believe, BelievedGraph, Describer
from dgl_gsl.structure.repair.evidence import (
    Evidence,
    link_probability,
    presume_evidence,
    weigh_evidence,
)
from dgl_gsl.structure.repair.proxy import KnownLabels, Proxy
from dgl_gsl.structure.repair.rules import LOWEST_LOGIT, Rule, improve
from dgl_gsl.structure.repair.sampled import HUGE_GRAPH_PAIRS, fit_on_a_sample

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


@torch.inference_mode(False)
@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def fit_prior(
    graph: dgl.DGLGraph | None,
    feat: Tensor | None,
    labels: Tensor | None = None,
    train_mask: Tensor | None = None,
    val_mask: Tensor | None = None,
    *,
    seed: int = 0,
) -> FittedPrior:
    """A prior for `VGCN`, with its `audit` of suspect and missing edges.

    Either `graph` or `feat` may be None. Only labels under the two masks are read. With no labels,
    nothing is chosen: the cut falls where `real_probability` is ½, and candidates weigh little.
    """
    require_setting(seed >= 0, "seed", seed, "0 or more")
    if graph is None and feat is None:
        raise DataError("fit_prior needs a graph, features or both.")
    if graph is not None:
        check_single_graph(graph)
    observed = np.empty(0, np.int64) if graph is None else pairs_of(graph)
    if feat is not None:
        check_features(feat, None if graph is None else graph.num_nodes())
    num_nodes = len(feat) if graph is None else graph.num_nodes()  # type: ignore[arg-type]
    if num_nodes == 0:
        raise DataError("The graph has no nodes.")
    if feat is not None:
        feat = feat.detach().cpu().float()
        check_finite(feat, "feat, as float32")
        feat = feat if tells_nodes_apart(feat) else None
    if (labels is None) != (train_mask is None):
        raise DataError("Give labels and train_mask together, so that no test label is read.")
    known = None
    if labels is not None and train_mask is not None:
        known = KnownLabels.pick(labels, train_mask, val_mask, num_nodes)
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        if len(observed) > HUGE_GRAPH_PAIRS and graph is not None:
            given = structural_features(graph) if feat is None else feat
            return fit_on_a_sample(observed, given, feat is None, known, seed)
        return _Fit(observed, num_nodes, feat, known, seed).run()
    finally:
        torch.set_default_dtype(dtype)


class _Fit:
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
        rng, graph = np.random.default_rng(seed), graph_of(observed, num_nodes)
        given = structural_features(graph) if feat is None else feat
        features = similarity_features(given)
        self.inputs = embedding = compress(features, self.effort.width)
        searched = features if num_nodes <= EXACT_UP_TO_ROWS else embedding
        self.random = uniform_pairs(num_nodes, observed, _RANDOM_PAIRS, rng)
        self.can_fit = min(len(observed), len(self.random)) >= _FEWEST_PAIRS_TO_FIT
        # With no edges to lean on, the features must supply more of them.
        self.per_node = self.effort.candidates_per_node * (1 if self.can_fit else 3)
        self.neighbours = neighbour_pairs(searched, self.per_node)
        pool = distinct(self.neighbours, two_hop_pairs(graph, self.per_node, rng))
        if self.can_fit and not is_large:
            smoothed = self._believed(observed, torch.ones(len(observed))).smooth(embedding)
            pool = distinct(pool, neighbour_pairs(smoothed, self.per_node // 2))
        has_clues = self.can_fit or feat is not None
        self.pool = pool[~contains(observed, pool) & has_clues]
        if feat is None:
            # Features made from the graph give its edges away. Random ones, once spread over the
            # other edges, still measure how near two nodes are.
            noise = rng.standard_normal((num_nodes, self.effort.width), dtype=np.float32)
            features = embedding = unit_rows(torch.from_numpy(noise))
        queries = np.concatenate([observed, self.random, self.pool])
        self.describe = Describer(queries, features, embedding, self.effort.folds, seed)

    def run(self) -> FittedPrior:
        rule = Rule(cut=-0.5 if self.can_fit else None, level=-2.25)
        fakeness = torch.zeros(len(self.observed))
        believed = self._believed(self.observed, 1 - fakeness)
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
        beliefs = torch.ones(self.num_nodes, 1)
        if self.labels is not None:
            graph = self._believed(self.neighbours, torch.ones(len(self.neighbours)))
            smoothed = graph.smooth(self.inputs)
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

    def _believed(self, keys: Keys, weights: Tensor) -> BelievedGraph:
        return BelievedGraph(keys, PairGraph.of(keys, self.num_nodes), weights, len(self.observed))
