"""The one order in which validation ranks epochs, trials, class factors and tuned settings."""

from typing import NamedTuple

FAR = 0.03
_OF_AN_ERROR = 10 / 3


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

    def is_far_behind(self, other: "Score", gap: float = FAR) -> bool:
        """By a `gap` in a share. An error has the target's unit, so 0.03 is a tenth of it."""
        if self.metric < 0:
            return self.metric < (1 + _OF_AN_ERROR * gap) * other.metric
        return self.metric + gap < other.metric
