"""The training labels as an input, so that a node can learn from its neighbours' labels."""

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import remembered, uploaded
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.tasks import Categorical, Task, categorical_task_of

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

    def __init__(self, out_feats: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.empty(out_feats, width))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.uniform_(self.vectors, -(bound := len(self.vectors) ** -0.5), bound)

    def forward(self, labels: Tensor) -> Tensor:
        scale = 1 / (1 - _HIDDEN_SHARE) if self.training else 1
        return categorical_task_of(labels).embed(labels, scale * self.vectors)

    def shown(self, labels: Tensor) -> Tensor:
        """Those that one pass may see: in training a fresh random part, and otherwise all."""
        if not self.training:
            return labels
        draws = torch.rand(len(labels) + 1, device=labels.device)
        hidden = (draws[1:] < _HIDDEN_SHARE) | (draws[0] < _CHANCE_TO_HIDE_ALL)
        return categorical_task_of(labels).hide(labels, hidden)

    def certainty(self, labels: Tensor) -> Tensor:
        """[N, out_feats], to add to the logits: it settles each shown label."""
        eye = torch.eye(len(self.vectors), dtype=self.vectors.dtype, device=self.vectors.device)
        return categorical_task_of(labels).embed(labels, _CERTAIN_LOGIT * eye)


def require_classes(task: Task) -> None:
    if not isinstance(task, Categorical):
        raise SettingError(f"known_labels is for classes and tags. Leave it out of a {task.name}.")


@eager
def labels_for(encoder: LabelEncoder | None, labels: Tensor | None, nodes: int) -> Tensor | None:
    """A call's `known_labels`, checked, in the form and on the device of the model's `encoder`."""
    if encoder is None:
        if labels is not None:
            raise SettingError("To give it known_labels, build the model with with_labels=True.")
        return None
    outputs = len(encoder.vectors)
    if not isinstance(labels, Tensor) or labels.shape not in ((nodes,), (nodes, outputs)):
        raise DataError(
            f"This model takes known_labels: the training labels as a tensor [{nodes}] with −1 for "
            f"all other nodes, or as tags [{nodes}, {outputs}] with NaN."
        )
    task = categorical_task_of(labels)
    remembered(type(task).check, task, labels, outputs, "known_labels")
    labels = uploaded(labels, encoder.vectors.device)
    return labels.nan_to_num(task.unknown).long() if task.is_exclusive else labels.float()
