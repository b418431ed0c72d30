"""The share of fakes, with an interval; or the reason why the data supports none.

A fake's p-value is uniform, and a real link's is seldom large. So the rate of large ones gives
the share of links that are no better supported than chance (Storey's estimator). The interval
reaches down by the real links that may be among them. Nothing here bounds the fakes that have
support of their own, so the upper end is no limit on all fakes.
"""

import math
from typing import NamedTuple

import numpy as np

UNSUPPORTED = 0.6  # the p-value above which a link has no support
_STANDARD_ERRORS = 2
_FEWEST_WITNESSES = 30
_MOST_SHARE = 0.85
_WIDEST, _WIDER_BY = 0.1, 0.2


class Share(NamedTuple):
    """`estimate` is also there when it is `withheld`, for the ranking."""

    estimate: float
    interval: tuple[float, float]
    withheld: str | None


TOO_FEW = Share(0.0, (0.0, 1.0), "there are too few links to learn what a real one looks like")


def chance_share(p_values: np.ndarray) -> float:
    return min(float((p_values > UNSUPPORTED).mean()) / (1 - UNSUPPORTED), 1.0)


def slope_of(p_values: np.ndarray) -> float:
    """How much the large p-values thin out. Those of fakes do not, so it shows weak real links."""
    return float((p_values > 0.4).mean() / 0.6 - (p_values > 0.8).mean() / 0.2)


def overlooked_share(
    p_values: np.ndarray, shared: np.ndarray, others: np.ndarray, by_columns: np.ndarray | None
) -> float:
    """The share of links that are real, and that neither the graph nor the columns show.

    The real links with no `shared` neighbour are estimated from those with one and with two, as
    Chao counts unseen species. Longer paths show some, but not where an end has hardly any
    real `others`. `by_columns` has p-values from the ends' columns alone. On the links that have a
    shared neighbour, they tell how often the columns miss a real link.
    """
    none, one, two = np.bincount(np.minimum(shared, 3).astype(np.int64), minlength=3)[:3].tolist()
    if len(shared) - none < _FEWEST_WITNESSES:
        return 1.0
    unseen = min(one * (one - 1) / (2 * (two + 1)), none)
    shown = none * (1 - chance_share(p_values[shared == 0])) if none else 0
    missed = 1.0 if by_columns is None else chance_share(by_columns[shared > 0])
    thin = min(unseen, np.count_nonzero(others < 2))
    return float(max(min(unseen - shown, missed * unseen), missed * thin)) / len(shared)


def stated_share(estimate: float, overlooked: float, num_links: int, num_chance: int) -> Share:
    """`num_chance` pairs gave the p-values."""
    rate = max(estimate * (1 - UNSUPPORTED), 1 / num_links)
    variance = rate * (1 - rate) / num_links + estimate**2 * 0.25 / max(num_chance, 1)
    error = _STANDARD_ERRORS * math.sqrt(variance) / (1 - UNSUPPORTED)
    least, most = max(estimate - overlooked - error, 0.0), min(estimate + error, 1.0)
    withheld = None
    if estimate > _MOST_SHARE:
        withheld = "its links look like chance, so nothing shows what a real one looks like"
    elif max(estimate - least, error) > _WIDEST + _WIDER_BY * least:
        withheld = (
            f"it could be anything from {least:.0%} to {most:.0%}, since "
            + ("there are few links" if error > overlooked else "real links can look like chance")
            + " here"
        )
    return Share(estimate, (least, most), withheld)
