"""The one order in which validation ranks epochs, trials, class factors and tuned settings."""

from typing import NamedTuple

_HOPELESS_GAP = 0.03
_HOPELESS_SHARE = 0.1


class Score(NamedTuple):
    """Higher is better: the metric decides, and the log-likelihood breaks ties."""

    metric: float
    log_likelihood: float

    @classmethod
    def of(
        cls, metric: float | None, log_loss: float | None = None, lower_is_better: bool = False
    ) -> "Score":
        """What is undefined counts as 0, so that it ties."""
        return cls((-1 if lower_is_better else 1) * (metric or 0.0), -(log_loss or 0.0))

    def is_far_behind(self, other: "Score", times: float = 1) -> bool:
        """By so many `times` 3 points of a share, or a tenth of an error in the target's unit."""
        if self.metric < 0:
            return self.metric < (1 + times * _HOPELESS_SHARE) * other.metric
        return self.metric + times * _HOPELESS_GAP < other.metric
