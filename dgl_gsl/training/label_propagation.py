"""Label propagation, which reads the graph and the training labels and nothing else.

    Z ← (1 − α) Â Z + α Y,    R ← (1 − α) Â R + α K,    prediction = Z / R

Y [N, C] has the known labels and K marks them, so a prediction is a weighted mean of the labels
that reach the node, or of all labels if none does. If `clamped`, each step ends by setting the
known rows back to Y and K (Zhu and Ghahramani, 2002); else they spread (Zhou et al., 2004).
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

import torch
from torch import Tensor

from dgl_gsl.ops.propagation import adjacency_of
from dgl_gsl.tasks import Categorical
from dgl_gsl.training.checkpoints import Tensors
from dgl_gsl.training.direct import Direct
from dgl_gsl.training.problem import Problem
from dgl_gsl.training.progress import Epoch

_LEAST_REACH = 1e-30
_DOUBT = 0.02  # the share of the overall mean in a probability, so that none is 0


class LabelPropagation(Direct):
    """A round is a step, so validation chooses how far labels travel. α is the `teleport`."""

    takes_edge_weights = True

    def __init__(self, problem: Problem, teleport: float, clamped: bool) -> None:
        super().__init__(problem, takes_labels=True)
        self._teleport, self._clamped = teleport, clamped

    def rounds(self) -> Iterator[Epoch]:
        """The loss is how far a step moves the predictions for the validation nodes."""
        validation, mean = self.problem.validation, self._mean()
        nodes, before = validation.nodes.long().cpu(), mean
        validation = replace(validation, nodes=torch.arange(len(nodes)))
        for number, state in zip(count(1), self._steps(mean)):
            now = self._read(state[nodes], mean)
            moved, before = float((now - before).abs().mean().nan_to_num()), now
            yield Epoch(number, moved, *validation.adjusted_score(now), validation.lower_is_better)

    def at_round(self, number: int) -> Tensors:
        return {"steps": torch.tensor(number), "mean": self._mean()}

    def predict(self, final: bool) -> Tensor:
        mean, steps = self.model["mean"], int(self.model["steps"])
        return self._read(next(islice(self._steps(mean), steps - 1, None)), mean)

    def _known(self) -> tuple[Tensor, Tensor, Tensor]:
        """The labelled nodes, their rows of Y, and of K: one column, unless some have gaps."""
        problem, labels = self.problem, self.problem.labels.cpu()
        nodes = problem.task.is_labelled(labels).nonzero().flatten()
        labels = labels[nodes]
        marks = ~labels.isnan() if labels.isnan().any() else torch.ones(len(nodes), 1)
        return nodes, problem.task.as_rows(labels, problem.num_classes).float(), marks.float()

    def _mean(self) -> Tensor:
        _, rows, marks = self._known()
        return (rows.double().sum(dim=0) / marks.sum(dim=0).clamp(min=1)).float()

    def _steps(self, mean: Tensor) -> Iterator[Tensor]:
        """[Z, R] after each step. Z is centred on the `mean`, which keeps large numbers exact."""
        problem, (nodes, rows, marks) = self.problem, self._known()
        given = torch.cat([(rows - mean) * marks, marks], dim=1)[:, None]
        weight = problem.weights_on(problem.graph)
        adjacency = adjacency_of(problem.graph, weight, given, problem.batch_size)
        state = given.new_zeros(problem.graph.num_nodes(), *given.shape[1:])
        state[nodes] = given
        while True:
            state = adjacency.propagate(state).mul_(1 - self._teleport)
            state[nodes] = given if self._clamped else state[nodes] + self._teleport * given
            yield state[:, 0]

    def _read(self, state: Tensor, mean: Tensor) -> Tensor:
        offset, reach = state[:, : len(mean)], state[:, len(mean) :]
        offset = offset / reach.clamp(min=_LEAST_REACH)
        if isinstance(self.problem.task, Categorical):
            return offset.mul_(1 - _DOUBT).add_(mean).clamp_(0, 1)
        return offset.add_(mean)
