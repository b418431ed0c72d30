"""Metrics of probabilities [n, C] against the labels of n labelled nodes.

Labels are class indices [n], or [n, C] of 0, 1 and NaN (unknown) if the data is multi-label.
A metric is None where it is undefined, as ROC-AUC is with a single class.
These run after every epoch, so they avoid scikit-learn's import and its checks of each call.
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.ranking import area_under_roc
from dgl_gsl.tasks import Regression, categorical_task_of

Metric = Callable[[Tensor, Tensor], float | None]


def accuracy(probabilities: Tensor, labels: Tensor) -> float:
    """The share of nodes, or of known entries if multi-label, that are predicted rightly."""
    hits = categorical_task_of(labels).decide(probabilities)[0] == labels
    return float(hits[~labels.isnan()].double().mean())


def macro_f1(probabilities: Tensor, labels: Tensor) -> float | None:
    """The mean F1 of the classes that occur among the labels or the predictions."""
    hits, said, actual = categorical_task_of(labels).tally(probabilities, labels)
    by_class = 2 * hits.double() / (said + actual)
    return _mean(by_class[~by_class.isnan()].tolist())


def rocauc(probabilities: Tensor, labels: Tensor) -> float | None:
    """The mean one-against-rest ROC-AUC of the classes with both positives and negatives."""
    return _mean([area_under_roc(p, truth) for p, truth in _two_sided_tasks(probabilities, labels)])


def average_precision(probabilities: Tensor, labels: Tensor) -> float | None:
    """The mean one-against-rest average precision of the classes with positives and negatives."""
    return _mean([_average_precision(*task) for task in _two_sided_tasks(probabilities, labels)])


def rmse(predictions: Tensor, targets: Tensor) -> float | None:
    """The root mean squared error over the known targets, averaged over the tasks."""
    by_task = (predictions.double() - targets).square().nanmean(dim=0).sqrt()
    return _mean(by_task[~by_task.isnan()].tolist())


def log_loss(probabilities: Tensor, labels: Tensor) -> float:
    """The mean of −log p(label), in nats."""
    of_truth = categorical_task_of(labels).probability_of(probabilities, labels)
    return -float(of_truth.double().clamp(min=1e-15).log().mean())


def calibration_error(probabilities: Tensor, labels: Tensor, bins: int = 15) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, in even bins."""
    confidence, right, counts = reliability(probabilities, labels, bins).T
    return float((confidence - right).abs() @ counts / counts.sum())


def reliability(probabilities: Tensor, labels: Tensor, bins: int) -> Tensor:
    """For each filled bin of confidence: its mean, the share that is right, the count."""
    decisions, confidence = categorical_task_of(labels).decide(probabilities)
    known = ~labels.isnan()
    confidence = confidence[known].double()
    hits = (decisions == labels)[known]
    bin_of = (confidence * bins).long().clamp(max=bins - 1)
    counts = bin_of.bincount().double()
    means = [bin_of.bincount(x) / counts for x in (confidence, hits.double())]
    return torch.stack([*means, counts], dim=1)[counts > 0]


METRICS: dict[str, Metric] = {
    "accuracy": accuracy,
    "rocauc": rocauc,
    "f1": macro_f1,
    "ap": average_precision,
    "rmse": rmse,
}
OF_DECISIONS = ("accuracy", "f1")  # these read only the predicted classes


def is_error(metric: str) -> bool:
    """Whether lower is better, in the targets' own unit. Every other metric is a share."""
    return metric in Regression.metrics


def ogb_score(name: str, probabilities: Tensor, labels: Tensor) -> float:
    """The score that OGB's own evaluator gives."""
    package = "graphproppred" if name.startswith("ogbg-") else "nodeproppred"
    if categorical_task_of(labels).is_exclusive:  # it takes classes, as a column
        probabilities, labels = probabilities.argmax(dim=1, keepdim=True), labels[:, None]
    evaluator = import_module(f"ogb.{package}").Evaluator(name)  # slow to import
    return float(evaluator.eval({"y_true": labels, "y_pred": probabilities})[evaluator.eval_metric])


def scored_columns(
    probabilities: Tensor, labels: Tensor
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each class that has both: its scores, and the masks of its positives and its negatives."""
    task, width = categorical_task_of(labels), probabilities.shape[1]
    mirrored = task.is_exclusive and width == 2  # the first class mirrors the second
    for index in range(mirrored, width):
        yes, no = task.one_against_rest(labels, index)
        if yes.any() and no.any():
            yield probabilities[:, index].numpy(), yes, no


def _two_sided_tasks(columns: Tensor, labels: Tensor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for scores, yes, no in scored_columns(columns, labels):
        known = yes | no
        yield (scores, yes) if known.all() else (scores[known], yes[known])


def _average_precision(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The mean, over the positives, of the precision among all that score at least as high."""
    positives = np.sort(scores[is_positive])
    hits, said = (len(x) - x.searchsorted(positives) for x in (positives, np.sort(scores)))
    return float((hits / said).mean())


def _mean(scores: list[float]) -> float | None:
    return fmean(scores) if scores else None
