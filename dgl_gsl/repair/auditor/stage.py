"""The audit of one graph. It needs no labels and no validation, and the prior does not read it."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from dgl_gsl.features.autocorrelation import columns_that_vary
from dgl_gsl.features.inputs import (
    compress,
    similarity_embedding,
    similarity_features,
    tells_nodes_apart,
)
from dgl_gsl.ops.overlap import symmetric_matrix
from dgl_gsl.ops.pairs import Keys, contains, decode, distinct
from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.auditor import missing
from dgl_gsl.repair.auditor.chance import look_alikes
from dgl_gsl.repair.auditor.context import Context
from dgl_gsl.repair.auditor.facts import facts_of, facts_of_links
from dgl_gsl.repair.auditor.features import AuditFeatures
from dgl_gsl.repair.auditor.kinds import Kinds
from dgl_gsl.repair.auditor.rings import find_rings
from dgl_gsl.repair.auditor.rounds import judge
from dgl_gsl.repair.auditor.verdict import concluded
from dgl_gsl.repair.budget import AuditBudget, audit_budget_for
from dgl_gsl.repair.cross_fitted import NARROW
from dgl_gsl.repair.grounds import Grounds

_NO_PAIRS = np.empty(0, np.int64)
_DOUBT_IN_A_RING = 0.65


class Auditor:
    """`observed` must have enough pairs for `can_fit`."""

    def __init__(
        self, observed: Keys, num_nodes: int, feat: Tensor | None, context: Context, seed: int
    ) -> None:
        self.observed, self.num_nodes, self.traits = observed, num_nodes, context.traits
        self.matrix = symmetric_matrix(observed, np.ones(len(observed), np.float32), num_nodes)
        self.kinds = Kinds(observed, context.kinds, num_nodes, self.matrix)
        self.budget = audit_budget_for(num_nodes, len(observed))
        self.likeness = _likeness(feat, observed, self.budget)
        self.features = AuditFeatures(observed, num_nodes, self.likeness, self.budget, seed)
        # Each part has draws of its own, so that a small change in one leaves the others' alone.
        self._search, self._rounds, self._rings = np.random.default_rng(seed).spawn(3)

    def run(
        self,
        listed: Keys | None = None,
        wanted: Keys = _NO_PAIRS,
        with_labels: EdgeAudit | None = None,
    ) -> EdgeAudit:
        """`listed` are the sorted candidates, or None to search for some.

        The `wanted` pairs are scored too, and change no other score.
        """
        observed, kinds, count = self.observed, self.kinds, self.budget.random
        alike, pool = self._look_alikes(), self._pool(listed)
        others, num_others = missing.other_pairs(observed, pool, kinds, count, self._search)
        alike, *samples = (x[:: 1 + len(x) // count] for x in (alike, others, pool))
        judged, described = judge(self.features, kinds, self.traits, alike, samples, self._rounds)
        judged = judged if with_labels is None else judged.with_labels(with_labels)
        real, shared = expit(judged.log_odds), judged.links.shared.numpy()

        asked = distinct(wanted, _NO_PAIRS if listed is None else listed)
        unlinked = distinct(pool, asked[~contains(observed, asked)])
        rows = self.features(unlinked, np.full(len(unlinked), -1), 1 - real, self._rounds)
        score = missing.fit_missing(judged.links, described[0], described[1], len(pool), num_others)
        linked = score(rows).numpy() * kinds.can_link(unlinked)
        linked[kinds.are_unplaced(unlinked) & ~contains(wanted, unlinked)] = 0
        # As many of the likeliest are listed as there are nodes, beside those asked for.
        stays, among = contains(asked, unlinked), np.flatnonzero(contains(pool, unlinked))
        stays[among[np.argsort(-linked[among], kind="stable")[: self.num_nodes]]] = True
        unlinked, rows, linked = unlinked[stays], rows[stays], linked[stays]
        if with_labels is not None:
            linked = missing.with_labels(unlinked, linked, with_labels)

        rings = find_rings(observed, kinds, judged.p_values, shared, self._rings)
        in_a_ring = rings.belief[np.stack(decode(observed))].max(axis=0)
        # Scattered fakes give a community the look of a ring, so then a ring counts for less.
        real *= 1 - _DOUBT_IN_A_RING * (1 - judged.share.estimate) * in_a_ring

        degree = np.diff(self.matrix.indptr)
        of_links = facts_of_links(observed, judged, in_a_ring, degree, kinds)
        of_unlinked = facts_of(unlinked, rows, judged.chance, degree, kinds)
        places = np.searchsorted(observed, unlinked)
        keys, is_observed, scores, facts = (
            torch.from_numpy(np.insert(old, places, new, axis=0))
            for old, new in (
                (observed, unlinked),
                (np.ones(len(observed), bool), False),
                (real, linked),
                (of_links, of_unlinked),
            )
        )
        phrases = tuple(phrase for trait in self.traits for phrase in trait.phrases)
        ring_of, table = map(torch.from_numpy, (rings.ring_of, rings.table))
        grounds = Grounds(facts, ring_of, table, phrases)
        audit = EdgeAudit(keys.numpy(), is_observed, scores, None, grounds=grounds)
        return concluded(audit, judged.share, self.num_nodes, rings.belief)

    def _look_alikes(self) -> Keys:
        alike = _NO_PAIRS if self.likeness is None else look_alikes(self.likeness[0], self._search)
        return alike[~contains(self.observed, alike) & self.kinds.can_link(alike)]

    def _pool(self, listed: Keys | None) -> Keys:
        """A prior's candidates serve, unless some of them cannot link."""
        pool = _NO_PAIRS if listed is None else listed[self.kinds.may_propose(listed)]
        if listed is not None and len(pool) == len(listed):
            return pool
        embedding = None if self.likeness is None or self.budget.is_large else self.likeness[1]
        count = self.budget.candidates
        given = self.observed, self.matrix, self.kinds, embedding, count, self._search
        return distinct(pool, missing.search(*given))


def _likeness(
    feat: Tensor | None, observed: Keys, budget: AuditBudget
) -> tuple[Tensor, Tensor] | None:
    """Unit rows, wide and narrow, from the columns that vary along the links."""
    if feat is None:
        return None
    stays = columns_that_vary(feat, observed)
    feat = feat if stays.all() else feat[:, stays]
    if not stays.any() or not tells_nodes_apart(feat):
        return None
    if budget.is_large:
        embedding = similarity_embedding(feat, budget.width, quick=True)
        return embedding, embedding
    features = similarity_features(feat)
    return features, compress(features, NARROW, quick=True)
