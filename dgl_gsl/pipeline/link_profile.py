"""What a dataset's edges say beside their ends, in a few numbers that `result.json` holds."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from dgl_gsl.data.links import Links

MOST_RELATIONS = 100
_ROWS_SAMPLED = 100_000


def profile_of(links: Links | None) -> dict[str, Any] | None:
    """Shares of the rows: those that are `negative`, and those of the commonest `relations`.

    The `time` and each of the `columns` have the share that is `filled`, and a usual `size`.
    """
    if links is None or len(links) == 0:
        return None
    if len(links) > _ROWS_SAMPLED:
        links = links.take(np.random.default_rng(0).integers(len(links), size=_ROWS_SAMPLED))
    shares = relation_shares(links)
    common = sorted(shares, key=shares.__getitem__, reverse=True)[:MOST_RELATIONS]
    return {
        "directed": bool(links.directed),
        "negative": 0.0 if links.sign is None else float((links.sign < 0).mean()),
        "relations": {name: shares[name] for name in common},
        "time": None if links.time is None else _profile_of_column(links.time),
        "columns": {name: _profile_of_column(x) for name, x in links.columns.items()},
    }


def relation_shares(links: Links) -> dict[str, float]:
    if links.relation is None:
        return {}
    counts = np.bincount(links.relation + 1, minlength=len(links.relation_names) + 1)[1:]
    return dict(zip(links.relation_names, (counts / len(links)).tolist(), strict=True))


def _profile_of_column(values: Any) -> dict[str, Any]:
    """The size is None for text, and 0 if no number is other than 0."""
    if not isinstance(values, np.ndarray):
        return {"filled": float(np.mean(pc.not_equal(values, "").fill_null(False))), "size": None}
    sizes = np.abs(values.astype(np.float64))
    usual = sizes[np.isfinite(sizes) & (sizes > 0)]
    size = float(np.median(usual)) if len(usual) else 0.0
    return {"filled": float(np.isfinite(sizes).mean()) if sizes.size else 0.0, "size": size}
