"""What is predicted. A task holds all that depends on it: loss, link, metrics and output columns.

    task             labels                         link       log p(y | z)
    Classification   [N] class indices, or −1       softmax    log softmax(z)_y
    MultiLabel       [N, C] of 0 and 1, or NaN      sigmoid    Σ_c log σ(±z_c)
    Regression       [N, C] of numbers, or NaN      μ + σ z    −Σ_c (z_c − (y_c − μ_c) / σ_c)²

−1 and NaN stand for unknown, and add nothing to a likelihood.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl._runtime.checks import check_node_ids, first_index
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.ops.row_sums import sum_over_rows

_RARE = 0.3


class Task(ABC):
    """Unless a subclass says otherwise, a node's label is a row, with NaN where it is unknown."""

    name: ClassVar[str]
    is_exclusive: ClassVar[bool] = False  # whether each node has exactly one class
    unknown: ClassVar[float] = math.nan
    metrics: ClassVar[tuple[str, ...]]  # those that can select a model
    reported_metrics: ClassVar[tuple[str, ...]]  # those that every result has
    diagnostics: ClassVar[tuple[str, ...]] = ()  # and what else it has

    @abstractmethod
    def link(self, logits: Tensor) -> Tensor:
        """From a network's outputs [..., C] to predictions."""

    @abstractmethod
    def entropy(self, probabilities: Tensor) -> Tensor:
        """In nats, over the last axis."""

    @abstractmethod
    def default_metric(self, labels: Tensor, most_classes: float = 4) -> str:
        """The metric that suits these known labels."""

    @abstractmethod
    def _log_terms(self, logits: Tensor, labels: Tensor, class_weight: Tensor | None) -> Tensor:
        """From logits [n, S, C] to the terms [n, S, any] that sum to the log-likelihood."""

    @abstractmethod
    def _wrong(self, labels: Tensor, num_outputs: int | None) -> tuple[Tensor, str]:
        """Which entries are no label, and what a label must be."""

    def fitted_to(self, labels: Tensor) -> "Task":
        """This task, with what it needs to know of the training labels."""
        return self

    def as_record(self) -> dict[str, Any]:
        """What `fitted_to` learned, as plain numbers for `restored`."""
        return {}

    def restored(self, record: Mapping[str, Any]) -> "Task":
        return self

    def log_likelihood(
        self, logits: Tensor, nodes: Tensor, labels: Tensor, class_weight: Tensor | None = None
    ) -> Tensor:
        """Σ log p(y) over `nodes`, which have these `labels`, for each sample: [N, S, C] to [S].

        `class_weight` [C] multiplies each label's term by its class's weight. With multi-label
        data it multiplies the positive terms, like torch's `pos_weight`.
        """
        logits = at_least_float32(logits)
        if class_weight is not None:
            class_weight = _checked_weight(class_weight, logits.shape[-1]).detach().to(logits)

        def total(logits: Tensor, labels: Tensor) -> Tensor:
            return self._log_terms(logits, labels, class_weight).sum(dim=(0, 2))

        return sum_over_rows(logits, nodes, labels, total)

    def total_weight(self, labels: Tensor, class_weight: Tensor | None = None) -> float:
        """What the log-likelihood of these labelled nodes is divided by, to give a mean."""
        return len(labels)

    def is_labelled(self, labels: Tensor) -> Tensor:
        return ~labels.isnan().all(dim=1)

    def hide(self, labels: Tensor, hidden: Tensor) -> Tensor:
        """A copy in which the labels of the `hidden` nodes are unknown."""
        labels = labels.clone()
        labels[hidden] = self.unknown
        return labels

    def strata(self, labels: Tensor) -> Tensor:
        """Each node's group for a stratified split, or −1 if it has no label."""
        return self.is_labelled(labels).long() - 1

    def as_rows(self, labels: Tensor, num_outputs: int) -> Tensor:
        """The labels of n labelled nodes as numbers [n, C], with 0 where unknown."""
        return labels.nan_to_num()

    def columns(
        self, predictions: Tensor, names: np.ndarray, votes: Tensor | None = None
    ) -> dict[str, np.ndarray]:
        """What a table of predictions has before its column for each of the outputs' `names`.

        `votes` pick the class in place of the predictions.
        """
        return {}

    def check(
        self, labels: Tensor, num_outputs: int | None, name: str, nodes: Tensor | None = None
    ) -> None:
        """Refuse any entry that is neither a label nor unknown. These are the rows of `nodes`."""
        wrong, rule = self._wrong(labels, num_outputs)
        wrong &= ~labels.isnan()
        if wrong.any():
            index = first_index(wrong)
            row = index[0] if nodes is None else int(nodes[index[0]])
            raise DataError(f"{name}, row {row}: {labels[tuple(index)].item()} must be {rule}.")

    def labelled_nodes(
        self,
        labels: Tensor,
        mask: Tensor,
        num_nodes: int,
        num_outputs: int | None,
        place: str = "train_mask",
    ) -> tuple[Tensor, Tensor]:
        """The labelled nodes that a mask or a list of ids picks, and their labels, checked."""
        labels = torch.as_tensor(labels)
        labels = labels if labels.is_floating_point() else labels.long()
        if self.is_exclusive and labels.shape == (num_nodes, 1):
            labels = labels[:, 0]  # OGB's shape
        wanted = (num_nodes,) if self.is_exclusive else (num_nodes, num_outputs)
        if labels.shape != wanted:
            raise DataError(f"labels has shape {list(labels.shape)}, but must have {list(wanted)}.")
        nodes = _picked_nodes(torch.as_tensor(mask), num_nodes, place).to(labels.device)
        picked = labels[nodes]
        self.check(picked, num_outputs, "labels", nodes)
        known = self.is_labelled(picked)
        if not known.any():
            raise DataError(f"{place} picks no labelled node.")
        return nodes[known], picked[known]


class Categorical(Task):
    """A task whose predictions are probabilities [N, C]."""

    metrics: ClassVar[tuple[str, ...]] = ("accuracy", "rocauc", "f1", "ap")
    reported_metrics: ClassVar[tuple[str, ...]] = ("accuracy", "rocauc", "f1")
    diagnostics: ClassVar[tuple[str, ...]] = ("log_loss", "calibration")

    @abstractmethod
    def embed(self, labels: Tensor, vectors: Tensor) -> Tensor:
        """Each node's labels as a sum of the classes' `vectors` [C, F]; 0 where unknown."""

    @abstractmethod
    def decide(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest labels, and the probability of each."""

    @abstractmethod
    def tempered(self, probabilities: Tensor, temperature: float) -> Tensor:
        """What the link would give for the logits divided by `temperature`."""

    @abstractmethod
    def tally(self, probabilities: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        """For each class, its true positives, its predicted ones and its actual ones."""

    @abstractmethod
    def probability_of(self, probabilities: Tensor, labels: Tensor) -> Tensor:
        """That of each known label of labelled nodes."""

    @abstractmethod
    def one_against_rest(self, labels: Tensor, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Which labelled nodes have class `index`, and which are known not to."""


@dataclass(frozen=True)
class Classification(Categorical):
    """One class for each node."""

    name = "classification"
    is_exclusive = True
    unknown = -1
    diagnostics: ClassVar[tuple[str, ...]] = (*Categorical.diagnostics, "confusion")

    def link(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=-1)

    def entropy(self, probabilities: Tensor) -> Tensor:
        return torch.special.entr(probabilities).sum(dim=-1)

    def default_metric(self, labels: Tensor, most_classes: float = 4) -> str:
        """Accuracy would reward a model that never predicts a rare class.

        Benchmarks with many classes often have a rare one, and are still scored by accuracy.
        """
        counts = labels.bincount()
        counts = counts[counts > 0]
        has_rare_class = counts.min() < _RARE * counts.float().mean()
        return "f1" if has_rare_class and len(counts) <= most_classes else "accuracy"

    def _log_terms(self, logits: Tensor, labels: Tensor, class_weight: Tensor | None) -> Tensor:
        classes = labels.long()[:, None, None]
        terms = logits.log_softmax(dim=-1).gather(-1, classes.expand(-1, logits.shape[1], 1))
        return terms if class_weight is None else terms * class_weight[classes]

    def _wrong(self, labels: Tensor, num_outputs: int | None) -> tuple[Tensor, str]:
        wrong = (labels < -1) | (labels >= (num_outputs or math.inf)) | (labels % 1 != 0)
        span = "a whole number" if num_outputs is None else f"a class from 0 to {num_outputs - 1}"
        return wrong, f"{span}, or -1 if unknown"

    def total_weight(self, labels: Tensor, class_weight: Tensor | None = None) -> float:
        if class_weight is None:
            return len(labels)
        total = float(torch.as_tensor(class_weight, device=labels.device)[labels.long()].sum())
        if total == 0:
            raise DataError("class_weight is 0 for every label. Give one of their classes more.")
        return total

    def is_labelled(self, labels: Tensor) -> Tensor:
        return labels >= 0

    def strata(self, labels: Tensor) -> Tensor:
        return labels

    def as_rows(self, labels: Tensor, num_outputs: int) -> Tensor:
        return F.one_hot(labels, num_outputs).float()

    def embed(self, labels: Tensor, vectors: Tensor) -> Tensor:
        return F.pad(vectors, (0, 0, 1, 0)).index_select(0, labels + 1)

    def decide(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        confidence, classes = probabilities.max(dim=1)
        return classes, confidence

    def tempered(self, probabilities: Tensor, temperature: float) -> Tensor:
        powers = probabilities.pow(1 / temperature)
        return powers.div_(powers.sum(dim=1, keepdim=True))

    def tally(self, probabilities: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        said, count = self.decide(probabilities)[0], probabilities.shape[1]
        return tuple(x.bincount(minlength=count) for x in (labels[said == labels], said, labels))

    def probability_of(self, probabilities: Tensor, labels: Tensor) -> Tensor:
        return probabilities.gather(1, labels[:, None])

    def one_against_rest(self, labels: Tensor, index: int) -> tuple[np.ndarray, np.ndarray]:
        has_it = labels.numpy() == index
        return has_it, ~has_it

    def columns(
        self, predictions: Tensor, names: np.ndarray, votes: Tensor | None = None
    ) -> dict[str, np.ndarray]:
        classes = self.decide(predictions if votes is None else votes)[0]
        confidence = self.probability_of(predictions, classes)[:, 0]
        return {"prediction": names[classes.numpy()], "confidence": confidence.numpy()}


@dataclass(frozen=True)
class Ranking(Classification):
    """Class 1 is labelled and class 0 is all the rest, so only the order of the scores counts."""

    name = "ranking"
    metrics = ("rocauc", "ap")
    reported_metrics = ("rocauc",)
    diagnostics = ()

    def default_metric(self, labels: Tensor, most_classes: float = 4) -> str:
        return "rocauc"


@dataclass(frozen=True)
class MultiLabel(Categorical):
    """Each output is a yes-or-no question of its own."""

    name = "multi-label classification"

    def link(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def entropy(self, probabilities: Tensor) -> Tensor:
        of_yes = torch.special.entr(probabilities).sum(dim=-1)
        return of_yes + torch.special.entr((1 - probabilities).clamp(min=0)).sum(dim=-1)

    def default_metric(self, labels: Tensor, most_classes: float = 4) -> str:
        return "rocauc"

    def _log_terms(self, logits: Tensor, labels: Tensor, class_weight: Tensor | None) -> Tensor:
        is_yes, weight = labels[:, None] > 0, ~labels[:, None].isnan()
        if class_weight is not None:
            weight = torch.where(is_yes, class_weight, weight)
        return F.logsigmoid((2 * is_yes.to(logits) - 1) * logits) * weight

    def _wrong(self, labels: Tensor, num_outputs: int | None) -> tuple[Tensor, str]:
        return (labels != 0) & (labels != 1), "0 or 1, or NaN if unknown"

    def embed(self, labels: Tensor, vectors: Tensor) -> Tensor:
        return (2 * labels.to(vectors) - 1).nan_to_num() @ vectors

    def decide(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        return probabilities > 0.5, probabilities.maximum(1 - probabilities)

    def tempered(self, probabilities: Tensor, temperature: float) -> Tensor:
        return probabilities.logit().div_(temperature).sigmoid_()

    def tally(self, probabilities: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        said, actual = self.decide(probabilities)[0] & ~labels.isnan(), labels > 0
        return tuple(x.sum(dim=0) for x in (said & actual, said, actual))

    def probability_of(self, probabilities: Tensor, labels: Tensor) -> Tensor:
        return torch.where(labels > 0, probabilities, 1 - probabilities)[~labels.isnan()]

    def one_against_rest(self, labels: Tensor, index: int) -> tuple[np.ndarray, np.ndarray]:
        column = labels[:, index].numpy()
        return column > 0, column == 0

    def columns(
        self, predictions: Tensor, names: np.ndarray, votes: Tensor | None = None
    ) -> dict[str, np.ndarray]:
        is_yes, confidence = (x.numpy() for x in self.decide(predictions))
        joined = np.array(["|".join(names[row]) for row in is_yes], dtype=object)
        return {"prediction": joined, "confidence": confidence.mean(axis=1)}


@dataclass(frozen=True, eq=False)
class Regression(Task):
    """Numbers, which the network gives in units of the training targets' mean and deviation."""

    name = "regression"
    metrics = reported_metrics = ("rmse",)

    mean: Tensor = torch.zeros(())  # noqa: RUF009  (never changed in place)
    deviation: Tensor = torch.ones(())  # noqa: RUF009

    def fitted_to(self, labels: Tensor) -> "Regression":
        mean = labels.double().nanmean(dim=0).nan_to_num()  # squares can leave float32's range
        deviation = (labels - mean).square().nanmean(dim=0).sqrt().to(labels.dtype)
        return Regression(mean.to(labels.dtype), torch.where(deviation > 0, deviation, 1))

    def as_record(self) -> dict[str, Any]:
        return {name: x.tolist() for name, x in vars(self).items()}

    def restored(self, record: Mapping[str, Any]) -> "Regression":
        return replace(self, **{name: torch.tensor(x) for name, x in record.items()})

    def link(self, logits: Tensor) -> Tensor:
        return self.mean.to(logits.device) + self.deviation.to(logits.device) * logits

    def standardised(self, numbers: Tensor) -> Tensor:
        """The inverse of `link`."""
        return (numbers - self.mean.to(numbers.device)) / self.deviation.to(numbers.device)

    def entropy(self, probabilities: Tensor) -> Tensor:
        raise SettingError("A regression predicts numbers, which have no entropy.")

    def default_metric(self, labels: Tensor, most_classes: float = 4) -> str:
        return "rmse"

    def _log_terms(self, logits: Tensor, labels: Tensor, class_weight: Tensor | None) -> Tensor:
        if class_weight is not None:
            raise SettingError("A regression has no classes. Leave class_weight out.")
        targets = self.standardised(labels[:, None])
        return -((logits - targets.nan_to_num()) * ~targets.isnan()).square()

    def _wrong(self, labels: Tensor, num_outputs: int | None) -> tuple[Tensor, str]:
        return labels.isinf(), "finite, or NaN if unknown"


def task_of(labels: Tensor, metric: str | None = None) -> Task:
    """Only the `metric` tells a regression from rows of 0 and 1."""
    return Regression() if metric in Regression.metrics else categorical_task_of(labels)


def categorical_task_of(labels: Tensor) -> Categorical:
    return MultiLabel() if labels.ndim == 2 else Classification()


def class_shares(labels: Tensor, num_classes: int) -> Tensor:
    return labels.bincount(minlength=num_classes) / len(labels)


def _checked_weight(class_weight: Tensor, num_classes: int) -> Tensor:
    weight = torch.as_tensor(class_weight)
    if weight.shape != (num_classes,):
        raise DataError(
            f"class_weight has shape {list(weight.shape)}, but must have [{num_classes}]."
        )
    if not (weight.isfinite() & (weight >= 0)).all():
        raise DataError(f"class_weight must be finite and 0 or more, but is {weight.tolist()}.")
    return weight


def _picked_nodes(mask: Tensor, num_nodes: int, place: str) -> Tensor:
    # As ids, one 0 or 1 for each node would pick nodes 0 and 1 over and over.
    is_mask = mask.shape == (num_nodes,) and bool(((mask == 0) | (mask == 1)).all())
    if is_mask:
        return mask.nonzero().flatten()
    if mask.ndim != 1 or mask.dtype in (torch.bool, torch.uint8):
        raise DataError(f"{place} has shape {list(mask.shape)}, but must have [{num_nodes}].")
    check_node_ids(mask, num_nodes, place)
    return mask.long()
