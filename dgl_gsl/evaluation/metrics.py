"""Metrics of probabilities [n, C] against the labels of n labelled nodes.

Labels are class indices [n], or [n, C] of 0, 1 and NaN (unknown) if the data is multi-label.
A metric is None where it is undefined, as ROC-AUC is with a single class.
"""

from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

Metric = Callable[[Tensor, Tensor], float | None]


def accuracy(probabilities: Tensor, labels: Tensor) -> float:
    """The share of nodes, or of known entries if multi-label, that are predicted rightly."""
    hits = _decisions(probabilities, labels) == labels
    return float(hits[~labels.isnan()].double().mean())


def macro_f1(probabilities: Tensor, labels: Tensor) -> float | None:
    """The mean F1 of the classes that occur among the labels or the predictions."""
    from sklearn.metrics import f1_score

    decisions = _decisions(probabilities, labels)
    if labels.ndim == 1:
        return float(f1_score(labels, decisions, average="macro", zero_division=0))
    tasks = _one_against_rest(decisions, labels)
    return _mean([f1_score(truth, said) for said, truth in tasks if truth.any() or said.any()])


def rocauc(probabilities: Tensor, labels: Tensor) -> float | None:
    """The mean one-against-rest ROC-AUC of the classes with both positives and negatives."""
    from sklearn.metrics import roc_auc_score

    tasks = list(_one_against_rest(probabilities, labels))
    if labels.ndim == 1 and len(tasks) == 2:
        tasks = tasks[1:]  # the other class mirrors it
    return _mean([roc_auc_score(truth, p) for p, truth in tasks if 0 < truth.sum() < len(truth)])


def log_loss(probabilities: Tensor, labels: Tensor) -> float:
    """The mean of −log p(label), in nats."""
    if labels.ndim == 1:
        of_truth = probabilities.gather(1, labels[:, None])
    else:
        of_truth = torch.where(labels > 0, probabilities, 1 - probabilities)[~labels.isnan()]
    return -float(of_truth.double().clamp(min=1e-15).log().mean())


def calibration_error(probabilities: Tensor, labels: Tensor, bins: int = 15) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, in even bins."""
    confidence = (
        probabilities.amax(dim=1) if labels.ndim == 1 else probabilities.maximum(1 - probabilities)
    )
    known = ~labels.isnan()
    confidence, hits = (
        confidence[known].double(),
        (_decisions(probabilities, labels) == labels)[known],
    )
    gaps = (confidence * bins).long().clamp(max=bins - 1).bincount(confidence - hits.double())
    return float(gaps.abs().sum() / len(hits))


METRICS: dict[str, Metric] = {"accuracy": accuracy, "rocauc": rocauc, "f1": macro_f1}


def ogb_score(name: str, probabilities: Tensor, labels: Tensor) -> float:
    """The score that OGB's own evaluator gives."""
    from ogb.nodeproppred import Evaluator  # loads scikit-learn, and PyG if it is there

    if labels.ndim == 1:
        probabilities, labels = probabilities.argmax(dim=1, keepdim=True), labels[:, None]
    evaluator = Evaluator(name)
    return float(evaluator.eval({"y_true": labels, "y_pred": probabilities})[evaluator.eval_metric])


def _decisions(probabilities: Tensor, labels: Tensor) -> Tensor:
    return probabilities.argmax(dim=1) if labels.ndim == 1 else probabilities > 0.5


def _one_against_rest(columns: Tensor, labels: Tensor) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for index, column in enumerate(columns.T):
        if labels.ndim == 1:
            yield column.numpy(), (labels == index).numpy()
        else:
            known = ~labels[:, index].isnan()
            yield column[known].numpy(), (labels[known, index] > 0).numpy()


def _mean(scores: list[float]) -> float | None:
    return fmean(scores) if scores else None
