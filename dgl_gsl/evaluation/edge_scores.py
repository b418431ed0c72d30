"""Scores an audit against the changes that a corruption is known to have made."""

import numpy as np

from dgl_gsl.ops.pairs import Keys, contains
from dgl_gsl.ops.ranking import area_under_roc
from dgl_gsl.repair import EdgeAudit
from dgl_gsl.transforms import EdgeChanges

_TOP = 100


def score_audit(audit: EdgeAudit, changes: EdgeChanges) -> dict[str, float | None]:
    """A score is None where the corruption made no change of its kind.

    In `precision_at_k`, k is the true number of fake or of removed pairs.
    """
    observed = audit.observed.numpy()
    is_fake = contains(changes.added, audit.keys)[observed]
    has_both = 0 < np.count_nonzero(is_fake) < len(is_fake)
    auroc = area_under_roc(audit.real_probability.numpy()[observed], ~is_fake) if has_both else None
    return {
        "true_fake_share": float(is_fake.mean()) if len(is_fake) else None,
        "fake_auroc": auroc,
        **_precisions("fake", audit, True, changes.added),
        **_precisions("missing", audit, False, changes.removed),
    }


def _precisions(
    kind: str, audit: EdgeAudit, observed: bool, truth: Keys
) -> dict[str, float | None]:
    hits = contains(truth, audit.keys[audit.top(observed, max(_TOP, len(truth)))])
    return {
        f"{kind}_precision_at_{name}": float(hits[:k].mean()) if len(truth) and len(hits) else None
        for name, k in ((_TOP, _TOP), ("k", len(truth)))
    }
