"""The training labels as an input, so that a node can learn from its neighbours' labels."""

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import remembered, uploaded
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.tasks import Regression, Task, categorical_task_of

_HIDDEN_SHARE = 0.45
_CHANCE_TO_HIDE_ALL = 0.1  # so that the model also serves a graph with no known label
_CERTAIN_LOGIT = 25.0


class LabelEncoder(nn.Module):
    """A learned vector for each known label, and 0 for a node that has none.

    In training, a step sees a random part of the labels. A label that it sees is its own node's
    prediction, so a loss over all training nodes teaches only the hidden ones, and nothing leaks.
    After Shi et al., "Masked Label Prediction" (IJCAI 2021).

    Shapes: classes [N] with −1 for unknown, or tags [N, out_feats] with NaN, to [N, width].
    """

    vectors_an_output = 1

    def __init__(self, out_feats: int, width: int) -> None:
        super().__init__()
        self.out_feats = out_feats
        self.vectors = nn.Parameter(torch.empty(self.vectors_an_output * out_feats, width))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.vectors, -(bound := len(self.vectors) ** -0.5), bound)

    def forward(self, labels: Tensor) -> Tensor:
        scale = 1 / (1 - _HIDDEN_SHARE) if self.training else 1
        return self._embed(labels, scale * self.vectors)

    def task_of(self, labels: Tensor) -> Task:
        return categorical_task_of(labels)

    def _embed(self, labels: Tensor, vectors: Tensor) -> Tensor:
        return categorical_task_of(labels).embed(labels, vectors)

    def shown(self, labels: Tensor) -> Tensor:
        """Those that one pass may see: in training a fresh random part, and otherwise all."""
        if not self.training:
            return labels
        draws = torch.rand(len(labels) + 1, device=labels.device)
        hidden = (draws[1:] < _HIDDEN_SHARE) | (draws[0] < _CHANCE_TO_HIDE_ALL)
        return self.task_of(labels).hide(labels, hidden)

    def settle(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The logits [N, S, out_feats], with each shown label as its node's prediction."""
        eye = torch.eye(len(self.vectors), dtype=self.vectors.dtype, device=self.vectors.device)
        return logits + self._embed(labels, _CERTAIN_LOGIT * eye)[:, None]


class NumberEncoder(LabelEncoder):
    """For numbers [N, out_feats] with NaN: a vector times the standardised number, plus another.

    The second tells a known number that is at the mean from an unknown one.
    """

    vectors_an_output = 2

    def __init__(self, out_feats: int, width: int, task: Regression) -> None:
        super().__init__(out_feats, width)
        self.task = task

    def task_of(self, labels: Tensor) -> Task:
        return self.task

    def _embed(self, labels: Tensor, vectors: Tensor) -> Tensor:
        numbers = self.task.standardised(labels).to(vectors)
        return torch.cat([numbers.nan_to_num(), ~numbers.isnan()], dim=1) @ vectors

    def settle(self, logits: Tensor, labels: Tensor) -> Tensor:
        numbers = self.task.standardised(labels)[:, None]
        return torch.where(numbers.isnan(), logits, numbers)


def label_encoder(out_feats: int, width: int, task: Task | None) -> LabelEncoder:
    if isinstance(task, Regression):
        return NumberEncoder(out_feats, width, task)
    return LabelEncoder(out_feats, width)


@eager
def labels_for(encoder: LabelEncoder | None, labels: Tensor | None, nodes: int) -> Tensor | None:
    """A call's `known_labels`, checked, in the form and on the device of the model's `encoder`."""
    if encoder is None:
        if labels is not None:
            raise SettingError("To give it known_labels, build the model with with_labels=True.")
        return None
    outputs = encoder.out_feats
    is_of_numbers = isinstance(encoder, NumberEncoder)
    if is_of_numbers and (not isinstance(labels, Tensor) or labels.shape != (nodes, outputs)):
        raise DataError(
            f"This model takes known_labels: the training numbers as a tensor [{nodes}, {outputs}] "
            "with NaN for all other nodes."
        )
    if not isinstance(labels, Tensor) or labels.shape not in ((nodes,), (nodes, outputs)):
        raise DataError(
            f"This model takes known_labels: the training labels as a tensor [{nodes}] with −1 for "
            f"all other nodes, or as tags [{nodes}, {outputs}] with NaN."
        )
    task = encoder.task_of(labels)
    remembered(type(task).check, task, labels, outputs, "known_labels")
    labels = uploaded(labels, encoder.vectors.device)
    return labels.nan_to_num(task.unknown).long() if task.is_exclusive else labels.float()
