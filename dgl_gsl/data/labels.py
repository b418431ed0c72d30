"""Turns an array of labels into class indices, 0/1 targets for many tasks, or numbers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.data.arrays import Array, as_numbers, as_numpy, refuse
from dgl_gsl.data.markers import Markers
from dgl_gsl.data.meaning import TASKS, LabelCells, LabelReader, Labels
from dgl_gsl.data.splits import Split
from dgl_gsl.errors import DataError, require_known
from dgl_gsl.tasks import Ranking, Regression, task_of

UNLABELLED = "(unlabelled)"

_LISTS = (list, tuple, set, frozenset, np.ndarray)


def as_labels(
    labels: Array, names: Array | None, place: str, task: str | None = None
) -> tuple[Tensor, tuple[str, ...]]:
    """The labels in the form that `Dataset` holds, and a name for each class, task or target."""
    if task is not None:
        require_known("task", task, TASKS)
    array = _with_lists_as_text(labels, place)
    if array.ndim not in (1, 2) or array.size == 0:
        raise DataError(
            f"{place}: the shape is {list(array.shape)}. Give one label for each node, "
            "or 0/1 targets of shape [nodes, tasks]."
        )
    if array.size == len(array):
        are_named = task is None and names is not None and len(as_numpy(names, place).ravel()) > 1
        task, encoded, values, _ = _read_column(array.ravel(), place, task, are_named)
    else:
        encoded, values = _read_rows(array, place, task), np.arange(array.shape[1])
    if (np.isnan(encoded) if encoded.ndim == 2 else encoded < 0).all():
        return torch.full((len(array),), -1), ()
    can_rank = encoded.ndim == 1 and (encoded < 0).any() and not _holds_signs(array)
    if len(values) < 2 and task != "number" and not can_rank:
        raise DataError(
            f"{place}: every label is {values[0]}. Give at least two classes, or leave the "
            "nodes to be ranked without a label."
            + " If -1 is one of them, add --task classes; if not, add --columns missing=-1, or "
            "write NaN for it." * _holds_signs(array)
        )

    names = values if names is None else as_numpy(names, place).ravel()
    if len(names) != len(values):
        # Then the labels must be positions in a list that also names classes without a node.
        if encoded.ndim == 2 or values.dtype.kind != "i" or values[-1] >= len(names):
            raise DataError(
                f"{place}: {len(names)} class names do not fit {len(values)} classes, from "
                f"{values[0]} to {values[-1]}. Give one name for each class."
            )
        encoded = np.where(encoded >= 0, values[encoded], -1)
    if len(values) < 2 and can_rank:
        encoded, names = against_the_rest(encoded, _as_text(names))
    return torch.from_numpy(encoded), tuple(_as_text(names).tolist())


def against_the_rest(classes: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The only class that has labels becomes class 1, and all other nodes class 0."""
    return (classes >= 0).astype(np.int64), np.array([UNLABELLED, names[classes.max()]])


def has_only_positives(class_names: Sequence[str]) -> bool:
    return len(class_names) == 2 and class_names[0] == UNLABELLED


def suited_metric(
    labels: Tensor, names: Sequence[str], splits: Sequence[Split], most_classes: float = 4
) -> str:
    """Judged on the training labels, if there is a split."""
    task = Regression() if labels.shape[1:] == (1,) else task_of(labels)
    task = Ranking() if has_only_positives(names) else task
    known = splits[0].train if splits else task.is_labelled(labels)
    return task.default_metric(labels[known], most_classes) if known.any() else "accuracy"


def _with_lists_as_text(labels: Array, place: str) -> np.ndarray:
    """Where each node has a list of tags, as in [["news"], ["news", "sport"]]."""
    holds_objects = str(getattr(labels, "dtype", "")) == "object" and labels.ndim == 1
    if isinstance(labels, list | tuple) or holds_objects:
        rows = [row for row in labels if isinstance(row, _LISTS)]
        are_ragged = len(set(map(len, rows))) > 1 or 0 < len(rows) < len(labels)
        if are_ragged or any(isinstance(tag, str) for row in rows for tag in row):
            return np.array(
                [str([*map(str, row)]) if isinstance(row, _LISTS) else row for row in labels],
                object,
            )
        labels = rows or labels
    return as_numpy(labels, place)


def _read_column(labels: np.ndarray, place: str, task: str | None, are_named: bool) -> Labels:
    from pandas import isna  # slow to import

    is_known, is_text = ~isna(labels), labels.dtype.kind in "USO"
    known = _as_text(labels[is_known]) if is_text else as_numbers(labels, place)[is_known]
    values, places = np.unique(known, return_inverse=True)
    if not is_text and (np.abs(values, dtype=float) < 2**63).all() and (values % 1 == 0).all():
        values = values.astype(np.int64)
    rows = np.full(len(labels), -1)
    rows[is_known] = places

    def means_missing(marker: str) -> bool:
        if marker.lstrip("-")[:1].isdigit():
            return marker[0] == "-" and task != "number"
        if task or are_named or not is_known.all():  # or the unlabelled would be written so too
            return False
        raise DataError(
            f"{place}: {marker!r} may be a class, or mean that a node has no label. For no label, "
            'write "" in its place. If it is a class, add --task classes.'
        )

    markers = Markers(real=["-1"] if task == "classes" and _holds_signs(labels) else [])
    reader = LabelReader(place, means_missing, "classes" if are_named else task, markers)
    result = reader.read(LabelCells.of(_as_text(values) if task == "tags" else values, rows))
    if result.task == "classes" and not is_text and task is None:
        is_wrong = (result.targets >= 0) & ((labels < -1) | np.isinf(labels))
        refuse(is_wrong, labels, place, "is not a label. Use 0 or more, or -1 for unknown.")
    return result


def _read_rows(labels: np.ndarray, place: str, task: str | None) -> np.ndarray:
    if task == "number":
        raise DataError(f"{place}: a node has {labels.shape[1]} numbers. Give one as its target.")
    targets = encode_tasks(labels, place)
    if task != "classes":
        return targets
    counts = (targets == 1).sum(axis=1)
    refuse(counts > 1, counts, place, "classes are set for one node. Add --task tags instead.")
    return np.where(counts == 1, (targets == 1).argmax(axis=1), -1)


def _holds_signs(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "if" and set(np.unique(labels[~np.isnan(labels)])) == {-1, 1}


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
