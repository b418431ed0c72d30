"""The held-out nodes on which every choice is made."""

from dataclasses import dataclass

from torch import Tensor

from dgl_gsl.evaluation import METRICS, log_loss


@dataclass(frozen=True)
class Validation:
    """The nodes that select the model, and their labels."""

    nodes: Tensor
    labels: Tensor
    metric: str

    @property
    def lower_is_better(self) -> bool:
        return self.metric == "rmse"

    def score(self, probabilities: Tensor) -> tuple[float | None, float | None]:
        """The metric, and the log loss unless the task is a regression."""
        if len(self.nodes) == 0:
            return None, None
        chosen = probabilities[self.nodes].cpu()
        score = METRICS[self.metric](chosen, self.labels)
        return score, None if self.lower_is_better else log_loss(chosen, self.labels)
