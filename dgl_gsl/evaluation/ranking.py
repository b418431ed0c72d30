"""Scores for a ranking, in which label 1 marks a known positive and 0 an unlabelled node."""

import numpy as np
from torch import Tensor

TOPS = (1, 5, 10)


def found_in_tops(probabilities: Tensor, labels: Tensor) -> dict[str, float]:
    """For each k, the share of the positives that outscore all but k% of the unlabelled nodes.

    A positive that ties with some has the same chance of each place among them.
    """
    positives, rest = (np.sort(probabilities[labels == side, 1].numpy()) for side in (1, 0))
    if len(positives) == 0 or len(rest) == 0:
        return {}
    best, worst = (len(rest) - rest.searchsorted(positives, side) for side in ("right", "left"))
    chances = {k: (len(rest) * k // 100 - best + 1) / (worst - best + 1) for k in TOPS}
    return {f"top_{k}": float(chance.clip(0, 1).mean()) for k, chance in chances.items()}
