"""Turns labels as people store them into class indices, or into 0/1 targets for many tasks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.data.arrays import Array, as_integers, as_numbers, as_numpy, refuse
from dgl_gsl.data.splits import Split
from dgl_gsl.errors import DataError
from dgl_gsl.tasks import task_of

TASKS = ("classes", "tags", "number")
_UNKNOWN_TEXTS = ("", "-1", "nan")


def as_labels(
    labels: Array, names: Array | None, place: str, task: str | None = None
) -> tuple[Tensor, tuple[str, ...]]:
    """The labels in the form that `Dataset` holds, and a name for each class or task."""
    array = as_numpy(labels, place)
    if array.ndim not in (1, 2) or array.size == 0:
        raise DataError(
            f"{place}: the shape is {list(array.shape)}. Give one label for each node, "
            "or 0/1 targets of shape [nodes, tasks]."
        )
    if array.size == len(array):
        encoded, values = _encode_classes(array.ravel(), place)
    else:
        encoded, values = encode_tasks(array, place), np.arange(array.shape[1])
    if not (encoded >= 0).any():
        return torch.full((len(array),), -1), ()
    if len(values) < 2:
        raise DataError(f"{place}: every label is {values[0]}. Give at least two classes.")

    names = values if names is None else as_numpy(names, place).ravel()
    if len(names) != len(values):
        # Then the labels must be positions in a list that also names classes without a node.
        if encoded.ndim == 2 or values.dtype.kind != "i" or values[-1] >= len(names):
            raise DataError(
                f"{place}: {len(names)} class names do not fit {len(values)} classes, from "
                f"{values[0]} to {values[-1]}. Give one name for each class."
            )
        encoded = np.where(encoded >= 0, values[encoded], -1)
    return torch.from_numpy(encoded), tuple(_as_text(names).tolist())


def suited_metric(labels: Tensor, splits: Sequence[Split], most_classes: float = 4) -> str:
    """Judged on the training labels, if there is a split."""
    task = task_of(labels)
    known = splits[0].train if splits else task.is_labelled(labels)
    if not known.any():
        return "accuracy"
    return task.default_metric(labels[known], most_classes)


def _encode_classes(labels: np.ndarray, place: str) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind in "USO":
        from pandas import isna  # slow to import

        missing, labels = isna(labels), _as_text(labels)
        known = ~(missing | np.isin(labels, _UNKNOWN_TEXTS))
    else:
        if labels.dtype.kind == "f":
            labels = np.where(np.isnan(labels), -1, labels)
        labels = as_integers(labels, place)
        refuse(labels < -1, labels, place, "is not a label. Use 0 or more, or -1 for unknown.")
        known = labels >= 0
    classes = np.full(len(labels), -1, dtype=np.int64)
    values, classes[known] = np.unique(labels[known], return_inverse=True)
    return classes, values


def encode_tasks(labels: np.ndarray, place: str) -> np.ndarray:
    labels = as_numbers(labels, place)
    known = (labels == 0) | (labels == 1)
    bad = ~(known | np.isnan(labels) | (labels == -1))
    refuse(bad, labels, place, "is not a target. With many tasks use 0, 1, or NaN for unknown.")
    return np.where(known, labels.astype(np.float32), np.float32("nan")).copy(order="C")


def _as_text(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "S":
        return np.char.decode(values, "utf-8", "replace")
    return values.astype(str)
