"""The held-out nodes on which every choice is made."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dgl_gsl.evaluation import METRICS, is_error, log_loss
from dgl_gsl.tasks import Categorical, task_of
from dgl_gsl.training.finish import Finish, fit_bands, fit_temperature, prior_adjusted
from dgl_gsl.training.selection import Score

_EXPONENTS = (0.5, 0.75, 1.0)  # with less, the few rare validation labels often lose the class


@dataclass(frozen=True)
class Validation:
    """The nodes that select the model, and their labels.

    Given each class's `shares` of the training labels, they also choose how far to move the
    threshold toward rare classes, by the factors share^−t.

    If the labels are noisy, `transitions` [C, C] has the chance of each for each true class.
    Probabilities are then calibrated to the true classes.
    """

    nodes: Tensor
    labels: Tensor
    metric: str
    shares: Tensor | None = None
    transitions: Tensor | None = None

    @property
    def lower_is_better(self) -> bool:
        return is_error(self.metric)

    def with_noise(self, probabilities: Tensor) -> Tensor:
        """From the probabilities of the true classes to those of labels like these."""
        noise = self.transitions
        return probabilities if noise is None else probabilities @ noise.to(probabilities)

    def class_factors(self, probabilities: Tensor) -> list[float] | None:
        if self.shares is None:
            return None
        options = [torch.where(self.shares > 0, self.shares**-t, 1).tolist() for t in _EXPONENTS]
        if len(self.nodes) == 0:
            return options[0]
        chosen, metric = probabilities[self.nodes].cpu(), METRICS[self.metric]
        # By the metric alone: the log loss would always favour the smallest adjustment.
        return max(options, key=lambda f: Score.of(metric(prior_adjusted(chosen, f), self.labels)))

    def score(self, probabilities: Tensor) -> tuple[float | None, float | None]:
        """The metric, and the log loss if the task has one."""
        if len(self.nodes) == 0:
            return None, None
        chosen = probabilities[self.nodes].cpu()
        score = METRICS[self.metric](chosen, self.labels)
        has_log_loss = "log_loss" in task_of(self.labels, self.metric).diagnostics
        return score, log_loss(chosen, self.labels) if has_log_loss else None

    def adjusted_score(self, raw: Tensor) -> tuple[float | None, float | None]:
        """`score` under the best class factors. Epochs and trials are ranked by it."""
        return self.score(prior_adjusted(raw, self.class_factors(raw)))

    def finish(self, raw: Tensor) -> Finish:
        """The calibration, threshold or interval for a model's final predictions [N, C]."""
        task, chosen = task_of(self.labels, self.metric), raw[self.nodes.long()].cpu()
        if isinstance(task, Categorical):
            temperature, factors = (
                fit_temperature(task, chosen, self.labels, self.with_noise),
                self.class_factors(raw),
            )
            # With this power, they pick among calibrated probabilities as they did among raw ones.
            factors = factors and [factor ** (1 / temperature) for factor in factors]
            return Finish(task, temperature, factors)
        if raw.shape[1] > 1:
            return Finish(task)
        cuts, half_widths = fit_bands(chosen.flatten(), self.labels.flatten())
        return Finish(task, cuts=cuts, half_widths=half_widths)
