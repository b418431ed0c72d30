"""Tests of whether some numbers have moved, beyond both chance and ordinary change."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

FEWEST_KNOWN = 8
MANY = 20
CHANCE = 1e-4  # of a false alarm on a fair sample, over all columns
_MOST_MOVE = 0.3  # in spreads
_FAR = 2
_STANDARD_ERRORS = 4
_LEAST_GAP, _NEARLY_APART = 0.35, 0.9  # between two cumulative distributions


class Finding(NamedTuple):
    """One that is not grave has an ordinary explanation too, and is only told."""

    text: str
    is_grave: bool = True


def spread_of(values: np.ndarray) -> float:
    """The standard deviation, unless outliers inflate it. Never 0."""
    low, high = np.quantile(values, [0.25, 0.75])
    return float((high - low) / 1.35 or values.std() or abs(high) or 1)


def rank_correlations(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Along the first axis: 1 whatever the unit, NaN if both are constant, and 0 if one is."""
    from scipy.stats import rankdata  # slow to import

    first, second = (rankdata(x, axis=0) - (len(x) + 1) / 2 for x in (old, new))
    sizes = np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0)
    products = (first * second).sum(axis=0) / np.maximum(sizes[0] * sizes[1], 1e-9)
    return np.where(sizes[0] + sizes[1] > 0, products, np.nan)


def has_moved(old: np.ndarray, new: np.ndarray, spread: float) -> bool:
    """For the same nodes or pairs, then and now. A few that changed a lot do not count."""
    if len(old) < FEWEST_KNOWN or np.array_equal(old, new):
        return False
    agreement = np.nan_to_num(rank_correlations(old, new), nan=1)
    move = np.minimum(np.abs(np.sort(new) - np.sort(old)) / spread, _FAR).mean()
    # Values that were measured afresh move by chance, and those that were converted do not.
    chance = _STANDARD_ERRORS * np.sqrt(max(1 - agreement**2, 0) / len(old))
    return bool(move > _MOST_MOVE + chance or (agreement < -0.9 and len(old) >= MANY))


def lies_apart(
    old: np.ndarray, new: np.ndarray, chance: float, groups: Iterable[np.ndarray] = ()
) -> bool:
    """For other nodes or pairs, by Kolmogorov and Smirnov's test.

    A sample is seldom a fair draw, so it must also differ from each of the `groups` of `old`.
    """
    from scipy.stats import kstwo  # slow to import

    if len(new) < 3 or len(old) < FEWEST_KNOWN:
        return False
    least, gap = min(_LEAST_GAP + 1.5 / len(new) ** 0.5, _NEARLY_APART), _gap(old, new)
    return bool(
        gap > least
        and kstwo.sf(gap, round(len(old) * len(new) / (len(old) + len(new)))) < chance
        and all(_gap(group, new) > least for group in groups if len(group) >= FEWEST_KNOWN)
    )


def ranges(old: np.ndarray, new: np.ndarray, as_written: Callable[..., np.ndarray]) -> str:
    def usual(values: np.ndarray) -> str:
        ends = as_written(np.quantile(values, [0.1, 0.9], method="nearest"))
        return " to ".join(dict.fromkeys(map(number, ends)))

    return f"mostly {usual(new)}, against {usual(old)} in training"


def number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def _gap(old: np.ndarray, new: np.ndarray) -> float:
    """Values that differ only by rounding count as equal."""
    step = 1e-4 * spread_of(old)
    first, second = (np.sort(np.round(x / step)) for x in (old, new))
    points = np.concatenate([first, second])
    below = [np.searchsorted(x, points, side="right") / len(x) for x in (first, second)]
    return float(np.abs(below[0] - below[1]).max())
