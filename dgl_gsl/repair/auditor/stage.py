"""The audit of one graph. It needs no labels and no validation, and the prior does not read it.

Two rounds each describe the links and some rewired pairs, and weigh one against the other. The
second counts a link less if the first doubted it, and knows at which nodes the doubts gather.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor

from dgl_gsl.features.autocorrelation import columns_that_vary
from dgl_gsl.features.inputs import compress, similarity_features, tells_nodes_apart
from dgl_gsl.ops.overlap import symmetric_matrix
from dgl_gsl.ops.pairs import Keys, contains, decode, distinct
from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.auditor import missing
from dgl_gsl.repair.auditor.chance import look_alikes, p_values, rewired
from dgl_gsl.repair.auditor.context import Context
from dgl_gsl.repair.auditor.facts import facts_of, usual_shared
from dgl_gsl.repair.auditor.features import OWN_COLUMNS, AuditFeatures, Rows
from dgl_gsl.repair.auditor.kinds import Kinds
from dgl_gsl.repair.auditor.mixture import weigh, weigh_look_alikes, weigh_traits
from dgl_gsl.repair.auditor.rings import Rings, find_rings
from dgl_gsl.repair.auditor.share import Share, chance_share, overlooked_share, stated_share
from dgl_gsl.repair.auditor.verdict import concluded
from dgl_gsl.repair.budget import audit_budget_for
from dgl_gsl.repair.cross_fitted import NARROW, fold_of
from dgl_gsl.repair.evidence import shift_for
from dgl_gsl.repair.grounds import Fact, Grounds

_NO_PAIRS = np.empty(0, np.int64)
_WITHIN_A_SIDE = -3.0  # the most log odds for a link that breaks a two-sided graph
_MOST_LOG_ODDS = 30
_DOUBTED_END_ODDS, _DOUBT_IN_A_RING = 0.5, 0.65


class _Round(NamedTuple):
    """The rows of the links, of rewired pairs and of any `others`; then what the links' say."""

    links: Rows
    chance: Rows
    others: list[Rows]
    log_odds: np.ndarray
    p_values: np.ndarray
    phrases: np.ndarray


class Auditor:
    """`observed` must have enough pairs for `can_fit`."""

    def __init__(
        self,
        observed: Keys,
        num_nodes: int,
        feat: Tensor | None,
        context: Context,
        seed: int,
    ) -> None:
        self.observed, self.num_nodes, self.context, self.seed = observed, num_nodes, context, seed
        self.budget = audit_budget_for(num_nodes, len(observed))
        self.matrix = symmetric_matrix(observed, np.ones(len(observed), np.float32), num_nodes)
        self.kinds = Kinds(observed, context.kinds, num_nodes, self.matrix)
        self.likeness = _likeness(feat, observed)
        self.folds = fold_of(observed, self.budget.folds, seed)
        self.features = AuditFeatures(observed, self.folds, num_nodes, self.likeness)

    def run(
        self,
        listed: Keys | None = None,
        wanted: Keys = _NO_PAIRS,
        with_labels: EdgeAudit | None = None,
    ) -> EdgeAudit:
        """`listed` are the sorted candidates, or None to search for some.

        The `wanted` pairs are scored too, and change no other score. `with_labels` holds the
        scores of a prior that read labels, and so can see an attack that builds its own support.
        """
        observed, budget, rng = self.observed, self.budget, np.random.default_rng(self.seed)
        pool = _NO_PAIRS if listed is None else listed[self.kinds.can_link(listed)]
        if listed is None or len(pool) < len(listed):
            given = self.matrix, self.kinds, self.likeness and self.likeness[1], budget.candidates
            pool = distinct(pool, missing.search(observed, *given, rng))
        others, num_others = missing.other_pairs(observed, pool, self.kinds, budget.random, rng)
        alike = _NO_PAIRS if self.likeness is None else look_alikes(self.likeness[0], rng)
        alike = alike[~contains(observed, alike) & self.kinds.can_link(alike)]

        shares, fakeness = list[float](), np.zeros(len(observed))
        for _ in range(budget.rounds - 1):
            *_, log_odds, p, _ = self._round(fakeness, [], rng)
            shares.append(chance_share(p))
            fakeness = expit(-_calibrated(log_odds, shares[-1]))
        samples = [x[:: 1 + len(x) // budget.random] for x in (alike, others, pool)]
        last = self._round(fakeness, samples, rng)
        # The first round has less power and errs high. In the second, doubts feed back a little.
        share, log_odds, is_look_alike = self._judged(last, [*shares, chance_share(last.p_values)])
        rings = find_rings(observed, self.num_nodes, last.p_values, last.links.shared.numpy(), rng)

        unlinked = distinct(pool, wanted, _NO_PAIRS if listed is None else listed)
        unlinked = unlinked[~contains(observed, unlinked)]
        rows = self._rows(unlinked, np.full(len(unlinked), -1), expit(-log_odds), rng)
        score = missing.fit_missing(last.links, *last.others[1:], len(pool), num_others)
        linked = score(rows).numpy() * self.kinds.can_link(unlinked)
        # As many of the likeliest are listed as there are nodes, beside those asked for.
        stays = contains(distinct(wanted, _NO_PAIRS if listed is None else listed), unlinked)
        among = np.flatnonzero(contains(pool, unlinked))
        stays[among[np.argsort(-linked[among], kind="stable")[: self.num_nodes]]] = True
        unlinked, rows, linked = unlinked[stays], rows[stays], linked[stays]

        of_links = self._facts_of_links(last, expit(log_odds), is_look_alike, rings)
        if with_labels is not None:
            other = logit(with_labels.real_probability[with_labels.observed].numpy())
            other = _calibrated(other.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS), share.estimate)
            of_links[(other < 0) & (log_odds > 0), 0] += Fact.LABELS_DOUBT.value
            log_odds = _calibrated((log_odds + other) / 2, share.estimate)
            most = max(share.interval[1], with_labels.fake_share or 0.0)
            share = share._replace(interval=(share.interval[0], most))
        real = expit(log_odds)
        of_unlinked = self._facts(unlinked, rows, last.chance, is_linked=False)
        # Scattered fakes give a community the look of a ring, so then a ring counts for less.
        doubt = _DOUBT_IN_A_RING * (1 - share.estimate)
        real *= 1 - doubt * rings.belief[np.stack(decode(observed))].max(axis=0)
        places = np.searchsorted(observed, unlinked)
        keys, is_observed, scores, facts = (
            np.insert(old, places, new, axis=0)
            for old, new in (
                (observed, unlinked),
                (np.ones(len(observed), bool), False),
                (real, linked),
                (of_links, of_unlinked),
            )
        )
        phrases = tuple(phrase for trait in self.context.traits for phrase in trait.phrases)
        grounds = Grounds(*map(torch.from_numpy, (facts, rings.ring_of, rings.table)), phrases)
        audit = EdgeAudit(keys, torch.from_numpy(is_observed), torch.from_numpy(scores), None)
        return concluded(replace(audit, grounds=grounds), share, self.num_nodes, rings.belief)

    def _round(self, fakeness: np.ndarray, others: list[Keys], rng: np.random.Generator) -> _Round:
        given = self.observed, self.folds, self.kinds.of_node, self.budget.rewired
        chance, folds = rewired(*given, rng)
        keys = [self.observed, chance, *others]
        of_others = (fold_of(x, self.budget.folds, self.seed) for x in others)
        folds = np.concatenate([self.folds, folds, *of_others])
        rows = self._rows(np.concatenate(keys), folds, fakeness, rng)
        bounds = np.cumsum([0, *map(len, keys)]).tolist()
        links, null, *rest = (rows[start:stop] for start, stop in pairwise(bounds))
        log_odds, p = weigh(links, null)
        shifts, phrases = weigh_traits(self.context.traits, p, links.end_degrees())
        return _Round(links, null, rest, log_odds + shifts, p, phrases)

    def _rows(
        self, keys: Keys, folds: np.ndarray, fakeness: np.ndarray, rng: np.random.Generator
    ) -> Rows:
        noise = rng.standard_normal((self.num_nodes, self.budget.width), np.float32)
        return self.features(keys, folds, *map(torch.from_numpy, (fakeness.astype("f"), noise)))

    def _judged(self, last: _Round, shares: list[float]) -> tuple[Share, np.ndarray, np.ndarray]:
        """The share, each link's log odds of being real, and whether it is a doubted look-alike."""
        links, chance, estimate = last.links, last.chance, float(np.mean(shares))
        log_odds, is_look_alike = _calibrated(last.log_odds, estimate), np.zeros(len(links), bool)
        by_columns = None
        if self.likeness is not None:
            cosines = torch.cat([x.column(OWN_COLUMNS[1]) for x in (links, chance)]).numpy()
            by_columns = p_values(cosines, np.zeros((2, len(cosines))), len(links))
            among, weighed, share = weigh_look_alikes(links, last.others[0])
            if weighed is not None and share > 0:
                own = _calibrated(weighed.log_odds, share)
                log_odds[among] = -np.logaddexp(-log_odds[among], -own)
                is_look_alike[among] = own < 0
                estimate = min(estimate + share * float(among.mean()), 1.0)
        is_odd = ~self.kinds.can_link(self.observed)
        log_odds[is_odd] = -np.logaddexp(-log_odds[is_odd], -_WITHIN_A_SIDE)
        others = links.degrees[:, 3].expm1().numpy()
        overlooked = overlooked_share(last.p_values, links.shared.numpy(), others, by_columns)
        return stated_share(estimate, overlooked, len(links), len(chance)), log_odds, is_look_alike

    def _facts(self, keys: Keys, rows: Rows, chance: Rows, *, is_linked: bool) -> np.ndarray:
        others = self._other_links(keys, is_linked)
        facts = facts_of(rows, chance, others, self.kinds.are_two_sided)
        facts[~self.kinds.can_link(keys), 0] = Fact.ONE_SIDE if is_linked else Fact.NEVER_LINK
        return facts

    def _facts_of_links(
        self, last: _Round, real: np.ndarray, is_look_alike: np.ndarray, rings: Rings
    ) -> np.ndarray:
        facts = self._facts(self.observed, last.links, last.chance, is_linked=True)
        is_doubted = real < 0.9
        usual = logit(np.clip(1 - real.mean(), 0.01, 0.99))
        has_others = last.links.doubt[:, 1].numpy() > max(usual + 1, np.log(_DOUBTED_END_ODDS))
        facts[is_look_alike, 0] &= ~Fact.ALIKE.value
        facts[:, 0] += (
            Fact.LOOK_ALIKE * is_look_alike
            + Fact.DOUBTED_END * (is_doubted & has_others)
            + Fact.IN_A_RING * (rings.belief[np.stack(decode(self.observed))].max(axis=0) > 0.5)
        )
        facts[:, 2] = usual_shared(last.links, self._other_links(self.observed, True), real)
        facts[:, 3] = np.where(is_doubted, last.phrases, -1)
        return facts

    def _other_links(self, keys: Keys, is_linked: bool) -> np.ndarray:
        """Of each pair's quieter end."""
        return np.diff(self.matrix.indptr)[np.stack(decode(keys))].min(axis=0) - is_linked


def _likeness(feat: Tensor | None, observed: Keys) -> tuple[Tensor, Tensor] | None:
    """Unit rows, wide and narrow, from the columns that vary along the links."""
    if feat is None:
        return None
    stays = columns_that_vary(feat, observed)
    feat = feat if stays.all() else feat[:, stays]
    if not stays.any() or not tells_nodes_apart(feat):
        return None
    features = similarity_features(feat)
    return features, compress(features, NARROW)


def _calibrated(log_odds: np.ndarray, share: float) -> np.ndarray:
    """Shifted, so that the mean belief in a fake is the `share`."""
    sample = torch.from_numpy(log_odds[:: 1 + len(log_odds) // 100_000])
    return log_odds.astype(np.float64) + shift_for(sample, share)
