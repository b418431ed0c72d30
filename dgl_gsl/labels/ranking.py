"""The probability that each label is wrong, from guesses that were made without it.

classes    the posterior of `Noise`
tags       the same for each tag as a class of two; a node is wrong if any of its tags is
numbers    a mixture: a right one misses the pooled guess by Student's t, and a wrong one is uniform
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.errors import DataError, require_known
from dgl_gsl.labels.guesses import at_most
from dgl_gsl.labels.noise import Noise, sample_size
from dgl_gsl.tasks import Classification, MultiLabel, Regression, Task

# From rows [n] of the labels to the K guesses for each class, tag or number: [n, C, K].
Scores = Callable[[np.ndarray], np.ndarray]

_TASKS: dict[str, Task] = {
    "classes": Classification(),
    "tags": MultiLabel(),
    "number": Regression(),
}
_LEAST_PROBABILITY = 1e-6
_SCORES_A_CHUNK, _MOST_TAGS = 1 << 20, 50_000
_STEPS_FOR_NUMBERS = 20


class RankedLabels(NamedTuple):
    """A row for each labelled node, the most doubtful first. `suggested` is shaped like labels."""

    nodes: np.ndarray
    suggested: np.ndarray
    error_probability: np.ndarray


class Doubts(NamedTuple):
    """Of n labels [n] or [n, C]: the likeliest alternative or the label itself, and p(wrong)."""

    suggested: np.ndarray
    errors: np.ndarray

    def ranked(self, nodes: np.ndarray) -> RankedLabels:
        errors = self.of_nodes()
        order = np.argsort(-errors, kind="stable")
        return RankedLabels(nodes[order], self.suggested[order], errors[order])

    def of_nodes(self) -> np.ndarray:
        if self.errors.ndim == 1:
            return self.errors
        return -np.expm1(np.log1p(-self.errors.clip(max=1 - 1e-16)).sum(axis=1)) + 0.0


def rank_labels(predictions: ArrayLike, labels: ArrayLike, task: str | None = None) -> RankedLabels:
    """Ranks labels by any model's `predictions`, which must not have been fitted to those labels.

    Classes: probabilities [N, C] and labels [N], −1 if unknown. Tags: both [N, C], with labels of
    0, 1 or NaN. With `task="number"`: both [N] or [N, C], NaN if unknown.

    >>> probabilities = [[0.9, 0.1]] * 20 + [[0.1, 0.9]] * 20
    >>> ranked = rank_labels(probabilities, [0] * 19 + [1] * 21)
    >>> int(ranked.nodes[0]), int(ranked.suggested[0])
    (19, 0)
    """
    said, given = _as_numbers(predictions, "predictions"), _as_numbers(labels, "labels")
    task = task or ("tags" if given.ndim == 2 and given.shape[1] > 1 else "classes")
    require_known("task", task, _TASKS)
    kind, shape = _TASKS[task], given.shape
    if task == "number":
        said, given = (x[:, None] if x.ndim == 1 else x for x in (said, given))
    if said.ndim != 2 or said.shape[1] < 1 + kind.is_exclusive:
        raise DataError(
            f"predictions has shape {list(said.shape)}, but needs a row for each node and a "
            "column for each class."
        )
    is_bad = ~np.isfinite(said) if task == "number" else ~((said >= 0) & (said <= 1))
    if is_bad.any():
        row, column = np.argwhere(is_bad)[0]
        rule = "finite" if task == "number" else "a probability"
        raise DataError(f"predictions, row {row}: {said[row, column]} must be {rule}.")
    everyone = torch.ones(len(said), dtype=torch.bool)
    found = kind.labelled_nodes(
        torch.from_numpy(given), everyone, len(said), said.shape[1], "labels"
    )
    nodes, known = (x.numpy() for x in found)
    known = known.astype(np.int64) if kind.is_exclusive else known
    doubts = doubts_of(kind, lambda at: as_scores(kind, said[nodes[at]])[..., None], known)
    ranked = doubts.ranked(nodes)
    return ranked._replace(suggested=ranked.suggested.reshape(-1, *shape[1:]))


def as_scores(task: Task, predictions: np.ndarray) -> np.ndarray:
    """On the scale on which guesses are pooled."""
    if isinstance(task, Regression):
        return predictions
    clipped = predictions.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.log(clipped) if task.is_exclusive else logit(clipped)


def doubts_of(task: Task, scores: Scores, given: np.ndarray) -> Doubts:
    """Each of the `given` rows has at least one label."""
    if task.is_exclusive:
        return _of_classes(scores, given)
    return (_of_numbers if isinstance(task, Regression) else _of_tags)(scores, given)


def _of_classes(scores: Scores, given: np.ndarray) -> Doubts:
    classes = scores(np.arange(1)).shape[1]
    some = at_most(sample_size(classes), len(given)).numpy()
    noise = Noise.fit(scores(some), given[some])

    def judge(at: np.ndarray) -> Doubts:
        found = scores(at)
        errors, likeliest = noise.errors(found, given[at]), noise.posterior(found, given[at])
        guess = np.where(
            errors > 0.5, likeliest.argmax(axis=1), noise.beliefs(found).argmax(axis=1)
        )
        return Doubts(guess, errors)

    return _in_chunks(judge, len(given), classes)


def _of_tags(scores: Scores, given: np.ndarray) -> Doubts:
    """All tags share the weights and the two rates. Each tag's own share is one more guess."""
    usual = logit((np.nansum(given, axis=0) + 0.5) / ((~np.isnan(given)).sum(axis=0) + 1))

    def of_cells(at: np.ndarray) -> np.ndarray:
        found = scores(at)
        found = np.dstack([found, np.broadcast_to(usual, found.shape[:2])])
        return np.stack([-found / 2, found / 2], axis=2).reshape(-1, 2, found.shape[2])

    some = at_most(max(_MOST_TAGS // given.shape[1], 1), len(given)).numpy()
    is_known = ~np.isnan(cells := given[some].ravel())
    noise = Noise.fit(of_cells(some)[is_known], cells[is_known].astype(np.int64))

    def judge(at: np.ndarray) -> Doubts:
        found, own = of_cells(at), given[at]
        errors = noise.errors(found, np.nan_to_num(own).ravel().astype(np.int64))
        errors = np.where(np.isnan(own), 0, errors.reshape(own.shape))
        guess = noise.beliefs(found).argmax(axis=1).reshape(own.shape)
        # Only the most doubtful tag changes on the guess alone. Others must be likelier wrong.
        is_first = (errors == errors.max(axis=1, keepdims=True)) & (guess != own)
        return Doubts(np.where((errors > 0.5) | is_first, 1 - own, own), errors)

    return _in_chunks(judge, len(given), given.shape[1])


def _of_numbers(scores: Scores, given: np.ndarray) -> Doubts:
    found = scores(np.arange(len(given)))
    suggested, errors = np.full(given.shape, np.nan), np.zeros(given.shape)
    for column, is_known in enumerate(~np.isnan(given).T):
        if is_known.any():
            at = is_known, column
            suggested[at], errors[at] = _of_a_number(found[at], given[at].astype(np.float64))
    return Doubts(suggested, errors)


def _of_a_number(guesses: np.ndarray, given: np.ndarray) -> Doubts:
    """By expectation-maximisation, with 4 degrees of freedom so that a large miss may be right."""
    from scipy.optimize import nnls  # slow to import

    if (span := np.ptp(given)) == 0:
        return Doubts(given, np.zeros(len(given)))
    x, y = np.c_[guesses / span, np.ones(len(given)), -np.ones(len(given))], given / span
    pooled = x[:, 0]
    scale, rate = np.median(np.abs(y - pooled)), 0.01
    for _ in range(_STEPS_FOR_NUMBERS):
        scale = max(scale, 1e-9)
        squares = np.square((y - pooled) / scale)
        errors = expit(logit(rate) - np.log(3 / 8 / scale) + 2.5 * np.log1p(squares / 4))
        trust = (1 - errors) * 5 / (4 + squares)
        root = np.sqrt(trust)
        pooled = x @ nnls(x * root[:, None], y * root, maxiter=1000)[0]
        scale = np.sqrt(trust @ np.square(y - pooled) / (1 - errors).sum())
        rate = min((errors.sum() + 0.5) / (len(y) + 10), 0.5)
    return Doubts(span * pooled, errors)


def _in_chunks(judge: Callable[[np.ndarray], Doubts], count: int, width: int) -> Doubts:
    parts = chunks(count, max(_SCORES_A_CHUNK // max(width, 64), 1))
    judged = [judge(np.arange(part.start, part.stop)) for part in parts]
    return Doubts(*map(np.concatenate, zip(*judged, strict=True)))


def _as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        values = values.detach().cpu() if isinstance(values, torch.Tensor) else values
        return np.asarray(values, dtype=np.float64).copy()
    except (TypeError, ValueError):
        raise DataError(f"{name} must be an array of numbers. Give classes by index.") from None
