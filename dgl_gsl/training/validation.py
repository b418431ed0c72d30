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

    def score(self, probabilities: Tensor) -> tuple[float | None, float | None]:
        """The metric and the log loss."""
        if len(self.nodes) == 0:
            return None, None
        chosen = probabilities[self.nodes].cpu()
        return METRICS[self.metric](chosen, self.labels), log_loss(chosen, self.labels)
