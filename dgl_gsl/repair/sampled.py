"""The prior of a huge graph: one round, fitted on a sample of the pairs and applied in chunks.

There are no folds and no neighbour search. A pair's own edge is left out by subtracting each end
from the other's sum of neighbours, and the candidates are the ends of one two-step walk a node.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.formats import COO
from dgl_gsl.features.inputs import similarity_embedding
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pairs import Keys, chunks, contains, count_pairs
from dgl_gsl.ops.sparse import entry_dots
from dgl_gsl.ops.streaming import StreamedPairs
from dgl_gsl.repair.evidence import (
    Evidence,
    Score,
    estimate_fakes,
    fit_likeness,
    link_probability,
)
from dgl_gsl.repair.fitted_prior import FittedPrior, Rated
from dgl_gsl.repair.proxy import KnownLabels, Proxy
from dgl_gsl.repair.rules import Rule, improve
from dgl_gsl.structure.candidates import two_hop_pairs, uniform_pairs

HUGE_GRAPH_PAIRS = 5_000_000
_WIDTH = 32
_SAMPLED_PAIRS = 50_000
_BATCH_ROWS = 20_000
_CANDIDATE_LEVEL = -2.5
_SMOOTHING_STEPS = 2
_TELEPORT = 0.15
_WITHOUT_DEGREES = slice(None, -2)


def fit_on_a_sample(
    observed: Keys, features: Tensor, are_derived: bool, labels: KnownLabels | None, seed: int
) -> FittedPrior:
    num_nodes, rng = len(features), np.random.default_rng(seed)
    rows = COO.of_pairs(observed, num_nodes, mirrored=True).by_row
    pairs, embedding = StreamedPairs(rows, _BATCH_ROWS), similarity_embedding(features, _WIDTH)
    noise = rng.standard_normal((num_nodes, _WIDTH), dtype=np.float32) if are_derived else None
    # Features made from the graph give its edges away; random ones still reveal shared neighbours.
    describe = _Describer(
        pairs, len(observed), embedding if noise is None else l2_normalize(torch.from_numpy(noise))
    )

    pool = two_hop_pairs(rows, 1, rng)
    pool = pool[~contains(observed, pool)]
    linked = describe(observed[:: 1 + len(observed) // _SAMPLED_PAIRS], is_linked=True)
    random = describe(uniform_pairs(num_nodes, observed, _SAMPLED_PAIRS, rng), is_linked=False)
    spread, mean = torch.std_mean(torch.cat([linked, random]), dim=0, correction=0)

    def standard(described: Tensor) -> Tensor:
        return (described - mean) / spread.clamp(min=1e-3)

    linked, random, of_pool = map(standard, (linked, random, describe(pool, is_linked=False)))
    likeness: Score = fit_likeness(linked, random, _WITHOUT_DEGREES)
    _, share, is_clear = estimate_fakes(likeness(linked), likeness(random))
    sample = Evidence(likeness(linked), likeness(of_pool), share, is_clear)
    shift, nodes_in_sample = sample.shift(), num_nodes * len(linked) / len(observed)
    evidence = embedding.new_empty(len(observed))
    for part in chunks(len(observed), 1 << 19):
        evidence[part] = likeness(standard(describe(observed[part], is_linked=True)))

    @cache
    def error_at(cut: float | None) -> float:
        assert labels is not None
        weights = Rule(cut, None).logits(evidence, evidence[:0]).sigmoid_()
        smoothed = pairs.adjacency(weights).pagerank(
            embedding[:, None], _SMOOTHING_STEPS, _TELEPORT
        )
        return Proxy(l2_normalize(smoothed[:, 0]), labels).error

    if labels is None:
        cut = -shift if is_clear else None
    else:
        cut = improve(
            Rule(None, None),
            lambda rule: error_at(rule.cut),
            lambda rule: sample.fakes_a_node(rule, nodes_in_sample),
        ).cut
    rule = Rule(cut, _CANDIDATE_LEVEL if is_clear else None)
    probabilities = rule.logits(evidence, likeness(of_pool)).sigmoid_()
    num_others = count_pairs(num_nodes) - len(observed) - len(pool)
    missing = link_probability(linked, linked[:, -2], len(observed), of_pool, random, num_others)
    return FittedPrior.merged(
        Rated(observed, evidence.add_(shift).sigmoid_(), probabilities[: len(observed)]),
        Rated(pool, missing.float(), probabilities[len(observed) :]),
        share,
        rule,
    )


class _Describer:
    """Cosines among the two ends' embeddings and their sums of neighbours, then their degrees."""

    def __init__(self, pairs: StreamedPairs, num_pairs: int, embedding: Tensor) -> None:
        adjacency = pairs.adjacency(embedding.new_ones(num_pairs))
        self._own = embedding[:, None]
        self._around = adjacency.multiply(self._own).sub_(self._own)
        self._by_node = torch.stack(
            [
                adjacency.degree.flatten() - 1,
                self._own.square().sum(dim=(1, 2)),
                (self._own * self._around).sum(dim=(1, 2)),
                self._around.square().sum(dim=(1, 2)),
            ],
            dim=1,
        )

    def __call__(self, keys: Keys, is_linked: bool) -> Tensor:
        own, around, link = self._own, self._around, float(is_linked)
        pairs = COO.of_pairs(keys, len(own))
        ends = torch.stack(
            [self._by_node.index_select(0, ids).T for ids in (pairs.columns, pairs.rows)], dim=1
        )
        degree, own_square, own_around, around_square = ends
        cosine, both_around = (entry_dots(pairs, x, x)[:, 0] for x in (own, around))
        # For each end: its neighbours against the other end, and then without that end.
        across = torch.stack(
            [entry_dots(pairs, *xy)[:, 0] for xy in ((around, own), (own, around))]
        )
        other_square = own_square.flip(0)
        squares = around_square - link * (2 * across - other_square)
        scale = torch.where(degree > link, squares.clamp(min=1e-3).rsqrt(), 0)
        across = (across - link * other_square) * scale
        both_around = (both_around - link * (own_around.sum(dim=0) - cosine)) * scale.prod(dim=0)
        log_degree = (degree - link).log1p()
        likeness = cosine, across.sum(dim=0), across.amax(dim=0), both_around
        return torch.stack([*likeness, log_degree.sum(dim=0), log_degree.amin(dim=0)], dim=1)
