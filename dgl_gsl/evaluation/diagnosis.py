"""What a result says of a model's errors, beside its metrics. None of it is computed per epoch."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from dgl_gsl.evaluation.intervals import share_interval
from dgl_gsl.evaluation.metrics import calibration_error, log_loss, reliability
from dgl_gsl.tasks import Task

_MOST_CLASSES_CONFUSED = 20


def diagnostics(
    task: Task,
    predictions: Tensor,
    labels: Tensor,
    names: Sequence[str],
    votes: Tensor | None = None,
) -> dict[str, Any]:
    """Those that the task has, as plain numbers. `names` are the classes'.

    `votes` pick the class in place of the predictions.
    """
    compared = predictions, labels
    ways: dict[str, Callable[[], dict[str, Any]]] = {
        "log_loss": lambda: {"log_loss": log_loss(*compared)},
        "calibration": lambda: {
            "calibration_error": calibration_error(*compared),
            "reliability": reliability(*compared, bins=10).tolist(),
        },
        "confusion": lambda: _confusion(predictions if votes is None else votes, labels, names),
    }
    return {key: value for name in task.diagnostics for key, value in ways[name]().items()}


def coverage(low: Tensor, high: Tensor, targets: Tensor) -> dict[str, Any]:
    """The share of the targets [n] inside their intervals, and the mean width; or None."""
    if low.isnan().any():
        return {"coverage": None, "width": None}
    inside = (low <= targets) & (targets <= high)
    return {"coverage": float(inside.double().mean()), "width": float((high - low).double().mean())}


def _confusion(probabilities: Tensor, labels: Tensor, names: Sequence[str]) -> dict[str, Any]:
    """The matrix has a row for each true class. A share of nothing is None."""
    width, decisions = len(names), probabilities.argmax(dim=1)
    matrix = (labels * width + decisions).bincount(minlength=width**2).view(width, width)
    columns = (x.tolist() for x in (matrix.diagonal(), matrix.sum(dim=0), matrix.sum(dim=1)))
    by_class = {
        name: {
            "precision": hits / said if said else None,
            "recall": hits / count if count else None,
            "count": count,
            "precision_interval": share_interval(hits, said),
            "recall_interval": share_interval(hits, count),
        }
        for name, hits, said, count in zip(names, *columns, strict=True)
    }
    is_small = len(names) <= _MOST_CLASSES_CONFUSED
    return {"by_class": by_class} | ({"confusion": matrix.tolist()} if is_small else {})
