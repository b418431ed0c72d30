"""What its features say about each pair, learned by setting edges against random pairs.

The observed edges are a mixture of fakes and real links. Against uniform pairs, their density is

    π exp(v · suspicion) + (1 − π) exp(w · similarities + b).

So fakes look like random pairs, except that they may gather at some nodes, as spam does. The
evidence for a pair is the log ratio of the real term to the fake one, without π.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import brentq
from torch import Tensor

from dgl_gsl._runtime.optimizers import LBFGS
from dgl_gsl.features.scaling import standardise
from dgl_gsl.ops.pairs import Keys, decode
from dgl_gsl.repair.pair_features import Columns, Queries
from dgl_gsl.repair.rules import Rule

Score = Callable[[Tensor], Tensor]

_MOST_ROWS = 50_000
_UNLIKE_QUANTILE = 0.25
_WELL_CONNECTED_QUANTILE = 0.8
_LEAST_SHARE = 1e-3
_LEAST_CLEAR_SHARE = 0.1


@dataclass(frozen=True)
class Evidence:
    """observed: the log ratios of the observed queries, with 0 for no evidence.
    candidates: scores that only rank them.
    log_ratio: gives the like of `observed` for other rows of standardised features.
    """

    observed: Tensor
    candidates: Tensor
    log_ratio: Score
    fake_share: float
    tells_links_apart: bool

    def real_probability(self) -> Tensor:
        """For the observed queries, in float64."""
        return self.to_real_probability_(self.observed.to(torch.float64, copy=True))

    def to_real_probability_(self, log_ratios: Tensor) -> Tensor:
        """In place, since a huge graph has no room for a copy."""
        return log_ratios.add_(self.shift).sigmoid_()

    def fakes_a_node(self, rule: Rule, num_nodes: float) -> float:
        """The expected weight of fake edges that `rule` leaves at a node."""
        kept = rule.logits(self.observed, self.observed[:0]).sigmoid()
        return 2 * float(kept.double() @ (1 - self.real_probability())) / num_nodes

    @cached_property
    def shift(self) -> float:
        """The prior log odds at which the mean belief in a fake equals `fake_share`."""
        return shift_for(self.observed, self.fake_share) if len(self.observed) else 0.0


def shift_for(log_ratios: Tensor, fake_share: float) -> float:
    evidence = log_ratios.double()
    real_share = 1 - min(max(fake_share, _LEAST_SHARE), 1 - _LEAST_SHARE)
    reach = float(evidence.abs().max()) + 10
    return brentq(lambda c: float((evidence + c).sigmoid().mean()) - real_share, -reach, reach)


def weigh_evidence(rows: Queries[Tensor], columns: Columns, is_last: bool) -> Evidence:
    """`rows` hold standardised features.

    Degrees count only in the last round, beside the suspicion, and never toward the share.
    Otherwise they would let a hub of fakes vouch for itself.
    """
    observed, random, candidates = rows
    sample = thinned(observed)
    real_term = fit_log_density_ratio(sample, random, slice(columns.degrees.start))
    of_observed, of_random = real_term(observed), real_term(random)
    bound, share, is_clear = estimate_fakes(of_observed, of_random)
    scores = _standard(real_term(candidates))
    if columns.feature_cosine is not None:
        # A candidate that the graph already implies adds little; one between like features, more.
        scores = _standard(scores + 2 * _standard(candidates[:, columns.feature_cosine]))
    if columns.suspicion is None:
        return Evidence(of_observed, scores, real_term, share, is_clear)

    fakes, unlike_random = observed[of_observed <= bound], random[of_random <= bound]
    fake_term = _fit_gathering(thinned(fakes), unlike_random, columns.suspicion)
    if is_last:
        real_term = fit_log_density_ratio(sample, random, slice(columns.degrees.stop))

    def log_ratio(rows: Tensor) -> Tensor:
        return real_term(rows) - fake_term(rows)

    return Evidence(log_ratio(observed), scores, log_ratio, share, is_clear)


def estimate_fakes(of_observed: Tensor, of_random: Tensor) -> tuple[Tensor, float, bool]:
    """The log density ratio below which a pair is surely fake, the share of fakes, and whether any
    links stand clearly apart from random pairs.

    Real links hardly ever look as unlike as the lowest random pairs, and fakes do as often.
    """
    bound = of_random.quantile(_UNLIKE_QUANTILE)
    below = [int((scores <= bound).sum()) / len(scores) for scores in (of_observed, of_random)]
    is_clear = (of_observed > of_random.quantile(0.99)).float().mean() > _LEAST_CLEAR_SHARE
    return bound, min(below[0] / below[1], 1.0), bool(is_clear)


def presume_evidence(rows: Queries[Tensor], columns: Columns, candidates: Keys) -> Evidence:
    """With too few edges to learn from: keep those, and score candidates by a fixed rule."""
    assert columns.feature_cosine is not None
    assert columns.class_agreement is not None
    cosine = rows.candidates[:, columns.feature_cosine]
    agreement = rows.candidates[:, columns.class_agreement]
    # A node that resembles everything should not become a hub.
    ends = torch.from_numpy(np.stack(decode(candidates)))
    usual = ends.flatten().bincount(cosine.repeat(2)) / ends.flatten().bincount().clamp(min=1)
    scores = cosine - usual[ends].mean(dim=0) + 0.3 * agreement

    def log_ratio(rows: Tensor) -> Tensor:
        return rows.new_full((len(rows),), 9.0)

    return Evidence(log_ratio(rows.observed), _standard(scores.float()), log_ratio, 0.0, False)


def fit_log_density_ratio(observed: Tensor, random: Tensor, columns: slice) -> Score:
    """w · `columns` + b, by a balanced logistic fit of the mixture against random pairs."""

    def real_term(rows: Tensor, theta: Tensor) -> Tensor:
        return rows[:, columns] @ theta[:-2] + theta[-2]

    def log_ratio(rows: Tensor, theta: Tensor) -> Tensor:
        share_logit = theta[-1] - 2
        real = F.logsigmoid(-share_logit) + real_term(rows, theta)
        return torch.logaddexp(F.logsigmoid(share_logit), real)

    def loss(theta: Tensor) -> Tensor:
        misses = F.softplus(-log_ratio(observed, theta)), F.softplus(log_ratio(random, theta))
        return misses[0].mean() + misses[1].mean() + 1e-3 * theta[:-2].square().sum()

    theta = minimise(loss, observed[:, columns].shape[1] + 2)
    return lambda rows: real_term(rows, theta)


def _fit_gathering(fakes: Tensor, random: Tensor, suspicion: slice) -> Score:
    """The log density ratio of near-certain fakes to random pairs, linear in the suspicion."""

    def log_ratio(rows: Tensor, v: Tensor) -> Tensor:
        normaliser = (random[:, suspicion] @ v).logsumexp(dim=0) - math.log(len(random))
        return rows[:, suspicion] @ v - normaliser

    def loss(v: Tensor) -> Tensor:
        return (10 * v.square().sum() - log_ratio(fakes, v).sum()) / max(len(fakes), 1)

    v = minimise(loss, random[:, suspicion].shape[1])
    return lambda rows: log_ratio(rows, v)


def fit_link_probability(
    rows: Queries[Tensor], num_observed: float, num_candidates: int, num_others: int
) -> Score:
    """For an unobserved pair, the share of pairs with its features that are linked, in float64.

    This fit weighs pairs at their true rarity, so it attends to the best candidates. Of the `rows`,
    `observed` and `candidates` are samples of so many, and `random` is a uniform sample of the
    `num_others` pairs that are neither.
    """
    observed, others, candidates = rows
    groups = [
        (-1, observed, num_observed),
        (1, candidates, num_candidates),
        (1, others, num_others),
    ]
    groups = [(sign, thinned(rows), n) for sign, rows, n in groups if len(rows)]
    base = math.log(num_observed / max(num_candidates + num_others, 1))

    def logits(rows: Tensor, theta: Tensor) -> Tensor:
        return rows @ theta[:-1] + theta[-1] + base

    def loss(theta: Tensor) -> Tensor:
        total = sum(n * F.softplus(sign * logits(rows, theta)).mean() for sign, rows, n in groups)
        return total / num_observed + 1e-3 * theta[:-1].square().sum()

    theta = minimise(loss, observed.shape[1] + 1)
    return lambda rows: logits(rows, theta).double().sigmoid()


def well_connected(links: Tensor, columns: Columns) -> Tensor:
    """The rows of the links between the busiest nodes, which lose links unnoticed.

    Leaving out a leaf's edge strands the leaf, which would teach that stranded nodes are linked.
    """
    degrees = links[:, columns.degrees.start]
    return links[degrees >= thinned(degrees).quantile(_WELL_CONNECTED_QUANTILE)]


def _standard(scores: Tensor) -> Tensor:
    return standardise(scores[:, None])[:, 0] if len(scores) else scores


def thinned(rows: Tensor) -> Tensor:
    return rows[:: 1 + len(rows) // _MOST_ROWS].contiguous()


@torch.inference_mode(False)
@torch.enable_grad()
def minimise(loss: Callable[[Tensor], Tensor], size: int) -> Tensor:
    theta = torch.zeros(size, dtype=torch.float32, requires_grad=True)
    optimizer = LBFGS([theta], max_iter=60, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = loss(theta)
        value.backward()
        return value.detach()

    optimizer.step(closure)
    return theta.detach()
