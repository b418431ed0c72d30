"""The training labels that a model takes as input, kept with its run to predict on new data."""

import warnings
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.mapped import chunks_of
from dgl_gsl.errors import DataWarning
from dgl_gsl.nn.label_encoder import LabelEncoder
from dgl_gsl.pipeline.state import State
from dgl_gsl.tasks import categorical_task_of

_LEAST_UNCHANGED = 0.9


def labels_to_keep(state: State) -> dict[str, Tensor] | None:
    """None unless the model takes them."""
    parts = state.require("model").modules()
    if not any(isinstance(x, LabelEncoder) or getattr(x, "takes_labels", False) for x in parts):
        return None
    nodes = state.require("split").train.nonzero().flatten()
    labels, marks = state.require("dataset").labels, _marks(state.require("features"))
    return {"nodes": nodes, "labels": labels[nodes], "marks": marks[nodes]}


def carried_labels(kept: Mapping[str, Tensor], index: np.ndarray, features: Tensor) -> Tensor:
    """A label for each row of the new, scaled `features`; unknown but for the run's training nodes.

    `index` has the new row of each of the run's nodes, by id, or −1. Another graph may reuse the
    ids, such as 0 to N − 1, so the features must show that these are the same nodes.
    """
    rows, labels = torch.tensor(index)[kept["nodes"]].long(), kept["labels"]
    unknown = categorical_task_of(labels).unknown
    out, found = labels.new_full((len(features), *labels.shape[1:]), unknown), rows >= 0
    is_same = _marks(features)[rows[found]].isclose(kept["marks"][found], 1e-3, 1e-4)
    if is_same.sum() >= _LEAST_UNCHANGED * len(is_same):
        out[rows[found]] = labels[found]
    else:
        warnings.warn(
            f"{int((~is_same).sum()):,} of the {len(is_same):,} nodes with the id of a training "
            "node have other features. They are taken as new nodes, with no known label.",
            DataWarning,
            stacklevel=2,
        )
    return out


def _marks(features: Tensor) -> Tensor:
    """One number for each row, which changes with any of its features."""
    direction = torch.arange(1, features.shape[1] + 1, dtype=torch.float64).square().sin()
    return torch.cat([part.cpu().double() @ direction for part in chunks_of(features)])
