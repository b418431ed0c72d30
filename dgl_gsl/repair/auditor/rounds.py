"""The odds that each link is real, and the share of fakes.

Each round describes the links and some rewired pairs, and weighs one against the other. The second
counts a link less if the first doubted it, and knows at which nodes the doubts gather.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from scipy.special import expit, logit

from dgl_gsl.ops.pairs import Keys
from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.auditor.chance import p_values, rewired
from dgl_gsl.repair.auditor.context import Trait
from dgl_gsl.repair.auditor.features import OWN_COLUMNS, AuditFeatures, Rows
from dgl_gsl.repair.auditor.kinds import Kinds
from dgl_gsl.repair.auditor.mixture import weigh, weigh_look_alikes, weigh_traits, with_overlap
from dgl_gsl.repair.auditor.share import (
    Share,
    chance_share,
    overlooked_share,
    slope_of,
    stated_share,
)
from dgl_gsl.repair.evidence import shift_for
from dgl_gsl.repair.grounds import Fact

_WITHIN_A_SIDE = -3.0  # the most log odds for a link that breaks a two-sided graph
_MOST_LOG_ODDS = 30


@dataclass(frozen=True, eq=False)
class Judged:
    """The last round's rows of the links and of the rewired pairs, and what they say of each link.

    facts, phrases: as in `Grounds.pairs`, of the tests that the rows alone do not show.
    """

    links: Rows
    chance: Rows
    share: Share
    log_odds: np.ndarray
    p_values: np.ndarray
    facts: np.ndarray
    phrases: np.ndarray

    def with_labels(self, rough: EdgeAudit) -> "Judged":
        """Averaged with the `rough` scores of a prior that read labels.

        Those can see an attack that builds its own support, and so the interval reaches up to them.
        """
        other = logit(rough.real_probability[rough.observed].numpy())
        other = _calibrated(other.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS), self.share.estimate)
        least, most = self.share.interval
        return replace(
            self,
            share=self.share._replace(interval=(least, max(most, rough.fake_share or 0.0))),
            log_odds=_calibrated((self.log_odds + other) / 2, self.share.estimate),
            facts=self.facts + Fact.LABELS_DOUBT * ((other < 0) & (self.log_odds > 0)),
        )


def judge(
    features: AuditFeatures,
    kinds: Kinds,
    traits: tuple[Trait, ...],
    look_alikes: Keys,
    others: list[Keys],
    rng: np.random.Generator,
) -> tuple[Judged, list[Rows]]:
    """The last round also describes the unlinked `look_alikes`, and gives the rows of `others`."""
    observed, budget = features.observed, features.budget
    fakeness, shares, slopes = np.zeros(len(observed)), list[float](), list[float]()
    for rounds_left in reversed(range(budget.rounds)):
        if not (budget.is_large and shares):
            chance, folds = rewired(observed, features.folds, kinds.of_node, budget.rewired, rng)
            extra = [] if rounds_left and not budget.is_large else [look_alikes, *others]
            keys = [observed, chance, *extra]
            folds = np.concatenate([features.folds, folds, *map(features.folds_of, extra)])
            rows = features(np.concatenate(keys), folds, fakeness, rng)
        else:
            degrees, doubt = features.of_the_ends(np.concatenate(keys), folds, fakeness)
            rows = replace(rows, degrees=degrees, doubt=doubt)
        links, null, *rest = (rows[a:b] for a, b in pairwise(np.cumsum([0, *map(len, keys)])))
        log_odds, p = weigh(links, null)
        # The first round has less power and errs high. In the second, doubts feed back a little.
        shares.append(chance_share(p))
        slopes.append(slope_of(p))
        estimate, slope = float(np.mean(shares)), max(float(np.mean(slopes)), 0.0)
        if not rounds_left and not kinds.are_two_sided:
            log_odds = with_overlap(log_odds, p, links, slope)
        shifts, phrases = weigh_traits(traits, p, links.end_degrees())
        log_odds = _calibrated(log_odds + shifts, estimate)
        fakeness = expit(-log_odds)

    facts = np.zeros(len(observed), np.int64)
    among, weighed, share = weigh_look_alikes(links, rest[0])
    if weighed is not None and share > 0:
        own = _calibrated(weighed.log_odds, share)
        log_odds[among], facts[among] = _both(log_odds[among], own), Fact.LOOK_ALIKE * (own < 0)
        estimate = min(estimate + share * float(among.mean()), 1.0)
    is_odd = ~kinds.can_link(observed)
    log_odds[is_odd] = _both(log_odds[is_odd], _WITHIN_A_SIDE)
    real_others = links.degrees[:, 3].expm1().numpy()
    overlooked = overlooked_share(p, links.shared.numpy(), real_others, _by_columns(links, null))
    stated = stated_share(estimate, overlooked + slope, len(links), len(null))
    return Judged(links, null, stated, log_odds, p, facts, phrases), rest[1:]


def _by_columns(links: Rows, chance: Rows) -> np.ndarray | None:
    """The links' p-values, from their ends' columns alone."""
    if OWN_COLUMNS[1] not in links.names:
        return None
    cosines = torch.cat([x.column(OWN_COLUMNS[1]) for x in (links, chance)]).numpy()
    return p_values(cosines, np.zeros((2, len(cosines))), len(links))


def _both(first: np.ndarray, second: np.ndarray | float) -> np.ndarray:
    """The log odds of being real, against two kinds of fake."""
    return -np.logaddexp(-first, -np.asarray(second))


def _calibrated(log_odds: np.ndarray, share: float) -> np.ndarray:
    """Shifted, so that the mean belief in a fake is the `share`."""
    sample = torch.from_numpy(log_odds[:: 1 + len(log_odds) // 100_000])
    return log_odds.astype(np.float64) + shift_for(sample, share)
