"""Ranks among tens of millions of scores, without sorting their indices."""

import numpy as np


def lowest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` lowest scores, lowest first. Ties keep their order."""
    if count >= len(scores):
        return np.argsort(scores, kind="stable")
    near = np.flatnonzero(scores <= np.partition(scores, count)[count])
    return near[np.argsort(scores[near], kind="stable")[:count]]


def area_under_roc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with half for a tie."""
    positives, negatives = scores[is_positive], scores[~is_positive]
    positives.sort()
    negatives.sort()
    few, many = sorted((positives, negatives), key=len)
    below = sum(int(np.searchsorted(many, few, side).sum()) for side in ("left", "right"))
    share = below / (2 * len(few) * len(many))
    return share if few is positives else 1 - share
