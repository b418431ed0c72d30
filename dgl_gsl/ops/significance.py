"""Whether one model's errors are lower than another's, beyond the noise of a few nodes."""

from torch import Tensor

_CLEAR = 3.0  # standard errors


def standard_errors_gained(before: Tensor, after: Tensor) -> float:
    """The paired t statistic of two errors [n] at the same nodes."""
    gain = before - after
    return float((gain.mean() / gain.std() * len(gain) ** 0.5).nan_to_num()) if len(gain) > 1 else 0


def is_clearly_worse(errors: Tensor, than: Tensor, share: float) -> bool:
    """By more than this `share` of the lower mean error, and beyond the noise."""
    is_large = bool(errors.mean() > (1 + share) * than.mean())
    return is_large and standard_errors_gained(errors, than) > _CLEAR
