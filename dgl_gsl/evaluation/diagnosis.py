"""What a result says of a model's errors, beside its metrics. None of it is computed per epoch."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from dgl_gsl.evaluation.metrics import calibration_error, log_loss, reliability
from dgl_gsl.tasks import Task

_MOST_CLASSES_CONFUSED = 20


def diagnostics(
    task: Task, predictions: Tensor, labels: Tensor, names: Sequence[str]
) -> dict[str, Any]:
    """Those that the task has, as plain numbers. `names` are the classes'."""
    compared = predictions, labels
    ways: dict[str, Callable[[], dict[str, Any]]] = {
        "log_loss": lambda: {"log_loss": log_loss(*compared)},
        "calibration": lambda: {
            "calibration_error": calibration_error(*compared),
            "reliability": reliability(*compared, bins=10).tolist(),
        },
        "confusion": lambda: _confusion(*compared, names),
    }
    return {key: value for name in task.diagnostics for key, value in ways[name]().items()}


def _confusion(probabilities: Tensor, labels: Tensor, names: Sequence[str]) -> dict[str, Any]:
    """The matrix has a row for each true class. A share of nothing is None."""
    from sklearn.metrics import confusion_matrix  # slow to import

    decisions = probabilities.argmax(dim=1).numpy()
    matrix = confusion_matrix(labels.numpy(), decisions, labels=range(len(names)))
    columns = (x.tolist() for x in (matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1)))
    by_class = {
        name: {
            "precision": hits / said if said else None,
            "recall": hits / count if count else None,
            "count": count,
        }
        for name, hits, said, count in zip(names, *columns, strict=True)
    }
    is_small = len(names) <= _MOST_CLASSES_CONFUSED
    return {"by_class": by_class} | ({"confusion": matrix.tolist()} if is_small else {})
