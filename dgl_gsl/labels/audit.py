"""Judges every label of a dataset by all the others, and by a trained model where it may."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.labels.classes import ClassGuesses
from dgl_gsl.labels.guesses import Clues, Guess, ridge_regression
from dgl_gsl.labels.noise import Noise
from dgl_gsl.labels.ranking import Doubts, as_scores, doubts_of
from dgl_gsl.tasks import Categorical, Task

_OUTLYING = 0.01  # the share of numbers at each end that may not drag the guesses further


class LabelAudit(NamedTuple):
    """For each of the labelled `nodes`: its labelled neighbours' number, and the sum of their rows.

    With tags or numbers, `counts` has a column for each.
    """

    nodes: np.ndarray
    doubts: Doubts
    counts: np.ndarray
    sums: np.ndarray


def audit_labels(
    task: Task, clues: Clues, labels: Tensor, predictions: Tensor, is_held_out: Tensor
) -> LabelAudit:
    """The model's `predictions` [N, C] count only for the nodes that it `is_held_out` for."""
    nodes = task.is_labelled(labels).nonzero().flatten()
    given, width = labels[nodes], predictions.shape[1]
    own: Callable[[Tensor], np.ndarray]
    if task.is_exclusive:
        guesses = ClassGuesses.of(clues, labels, width, nodes, nodes)
        guesses = guesses.under(Noise.fit(*guesses.evidence()))
        own, sums = guesses.scores, guesses.votes[nodes]
        counts = sums.sum(dim=1, keepdim=True)
    else:
        sums = clues.sum_over_neighbours(nodes, given.nan_to_num())
        counts = clues.sum_over_neighbours(nodes, (~given.isnan()).float())
        rows = _tamed(task, given)
        ridge, usual = ridge_regression(clues, nodes, rows), rows.mean(dim=0)
        near = (clues.sum_over_neighbours(nodes, rows * ~given.isnan()) + usual) / (counts + 1)
        own, sums, counts = _of_rows(task, ridge, near), sums[nodes], counts[nodes]

    def scores(at: np.ndarray) -> np.ndarray:
        """Where the model has no say, the other guesses get further weights."""
        some = nodes[at]
        found, model = own(some), as_scores(task, predictions[some].numpy())[..., None]
        is_ours = is_held_out[some].numpy()[:, None, None]
        return np.dstack([found, ~is_ours * found, is_ours * model])

    doubts = doubts_of(task, scores, given.numpy())
    return LabelAudit(nodes.numpy(), doubts, counts.numpy(), sums.numpy())


def _tamed(task: Task, given: Tensor) -> Tensor:
    """With the mean for what is unknown, and numbers clipped to their usual range."""
    if not isinstance(task, Categorical):
        known = np.where(given.isnan().all(dim=0), 0, given)
        low, high = np.nanquantile(known, [_OUTLYING, 1 - _OUTLYING], axis=0, method="nearest")
        given = given.clamp(torch.from_numpy(low), torch.from_numpy(high))
    return torch.where(given.isnan(), given.nanmean(dim=0).nan_to_num(), given)


def _of_rows(task: Task, ridge: Guess, near: Tensor) -> Callable[[Tensor], np.ndarray]:
    def scores(nodes: Tensor) -> np.ndarray:
        found = torch.stack([ridge(nodes), near[nodes].double()], dim=2).numpy()
        return as_scores(task, found.clip(0.01, 0.99) if isinstance(task, Categorical) else found)

    return scores
