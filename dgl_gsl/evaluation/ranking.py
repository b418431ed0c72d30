"""Scores for a ranking, in which label 1 marks a known positive and 0 an unlabelled node."""

from torch import Tensor

TOPS = (1, 5, 10)


def found_in_tops(probabilities: Tensor, labels: Tensor) -> dict[str, float]:
    """For each k, the share of the positives that outscore all but k% of the unlabelled nodes."""
    positives, rest = (probabilities[labels == side, 1] for side in (1, 0))
    if len(positives) == 0 or len(rest) == 0:
        return {}
    bars = {k: rest.kthvalue(len(rest) - len(rest) * k // 100).values for k in TOPS}
    return {f"top_{k}": float((positives > bar).double().mean()) for k, bar in bars.items()}
