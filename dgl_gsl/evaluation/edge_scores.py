"""Scores an audit against the changes that a corruption is known to have made."""

from dgl_gsl.ops.pairs import Keys, contains, encode
from dgl_gsl.structure import EdgeAudit
from dgl_gsl.transforms import EdgeChanges

_TOP = 100


def score_audit(audit: EdgeAudit, changes: EdgeChanges) -> dict[str, float | None]:
    """A score is None where the corruption made no change of its kind.

    In `precision_at_k`, k is the true number of fake or of removed pairs.
    """
    from sklearn.metrics import roc_auc_score  # slow to import

    pairs, real_probability = audit.suspects()
    suspects = encode(*pairs.T)
    is_fake = contains(changes.added, suspects)
    has_both = 0 < is_fake.sum() < len(is_fake)
    missing = encode(*audit.missing()[0].T)
    return {
        "true_fake_share": float(is_fake.mean()) if len(is_fake) else None,
        "fake_auroc": float(roc_auc_score(~is_fake, real_probability)) if has_both else None,
        **_precisions("fake", suspects, changes.added),
        **_precisions("missing", missing, changes.removed),
    }


def _precisions(kind: str, ranked: Keys, truth: Keys) -> dict[str, float | None]:
    hits = contains(truth, ranked)
    return {
        f"{kind}_precision_at_{name}": float(hits[:k].mean()) if len(truth) and len(hits) else None
        for name, k in ((_TOP, _TOP), ("k", len(truth)))
    }
