"""The held-out nodes on which every choice is made."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dgl_gsl.evaluation import METRICS, log_loss

_TILTS = (0.5, 0.75, 1.0)  # with less, the few rare validation labels often lose the class


@dataclass(frozen=True)
class Validation:
    """The nodes that select the model, and their labels.

    Given each class's `shares` of the training labels, they also choose how far to tilt the
    probabilities toward rare classes, by the factors share^−t.
    """

    nodes: Tensor
    labels: Tensor
    metric: str
    shares: Tensor | None = None

    @property
    def lower_is_better(self) -> bool:
        return self.metric == "rmse"

    def class_factors(self, probabilities: Tensor) -> list[float] | None:
        if self.shares is None:
            return None
        options = [torch.where(self.shares > 0, self.shares**-tilt, 1).tolist() for tilt in _TILTS]
        if len(self.nodes) == 0:
            return options[0]
        chosen, metric = probabilities[self.nodes].cpu(), METRICS[self.metric]
        return max(options, key=lambda factors: metric(tilted(chosen, factors), self.labels) or 0)

    def score(self, probabilities: Tensor) -> tuple[float | None, float | None]:
        """The metric, and the log loss unless the task is a regression."""
        if len(self.nodes) == 0:
            return None, None
        chosen = probabilities[self.nodes].cpu()
        score = METRICS[self.metric](chosen, self.labels)
        return score, None if self.lower_is_better else log_loss(chosen, self.labels)


def tilted(probabilities: Tensor, factors: list[float] | None) -> Tensor:
    if factors is None:
        return probabilities
    weighted = probabilities * probabilities.new_tensor(factors)
    return weighted.div_(weighted.sum(dim=1, keepdim=True))
