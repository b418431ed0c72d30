"""The labels to train on, where the given ones are shown to be noisy. Others stay as they are.

The guesses learn from the training labels. Validation labels only help to fit the few numbers of
`Noise`, and to test it. If there is noise, each training node takes its likeliest class, or is left
out if that is unsure. Few labels are then topped up with sure guesses for other nodes
(pseudo-labels), never for validation's.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.labels.classes import ClassGuesses
from dgl_gsl.labels.guesses import Clues, at_most
from dgl_gsl.labels.noise import Noise
from dgl_gsl.ops.significance import is_clearly_worse

FEWEST_LABELS = 100
_BORNE_RATE = 0.1  # sets that count as clean have up to so much noise, and training bears it
_CLEAR_GAIN = 4.0  # in log probability
_MOST_RATE, _LEAST_MEAN_BELIEF = 0.5, 0.7
_FOREST = {"n_estimators": 48, "min_samples_leaf": 3, "max_features": 0.5, "random_state": 0}
_SURE = 0.8
_ENOUGH_LABELS, _CANDIDATES = 500, 2_000


class Correction(NamedTuple):
    """The `labels` of the `nodes` to train on; the given ones' share of errors, and their T."""

    nodes: Tensor
    labels: Tensor
    wrong_share: Tensor
    transitions: Tensor


def corrected(
    clues: Clues, labels: Tensor, num_classes: int, train: Tensor, val: Tensor
) -> Correction | None:
    """None unless the labels are noisy. Of `labels` [N], only `train`'s and `val`'s are read."""
    guesses = ClassGuesses.of(clues, labels, num_classes, train, torch.cat([train, val]))
    noise = Noise.fit(*(evidence := guesses.evidence()))
    if not _is_clear(noise, *evidence) or _a_forest_explains_more(guesses, noise, *evidence):
        return None
    guesses = guesses.under(noise)
    noise = Noise.fit(*(evidence := guesses.evidence()))

    given, parts = labels[train], (train[part] for part in chunks(len(train)))
    posteriors = (noise.posterior(guesses.scores(x), labels[x].numpy()) for x in parts)
    chosen = torch.cat([_sure_classes(x) for x in posteriors])
    is_lost = ~torch.isin(given, chosen)  # no class may vanish
    chosen[is_lost] = given[is_lost]

    is_free = torch.ones(len(labels), dtype=torch.bool).index_fill_(0, torch.cat([train, val]), 0)
    others = is_free.nonzero().flatten()
    others = others[at_most(_CANDIDATES, len(others))]
    guessed = _sure_classes(noise.beliefs(guesses.scores(others)))
    others, guessed = others[guessed >= 0], guessed[guessed >= 0]
    some = at_most(max(_ENOUGH_LABELS - int((chosen >= 0).sum()), 0), len(others))
    nodes, order = torch.cat([train[chosen >= 0], others[some]]).sort()
    classes = torch.cat([chosen[chosen >= 0], guessed[some]])[order]
    wrong_share = torch.tensor(noise.errors(*evidence).mean())
    return Correction(nodes, classes, wrong_share, torch.from_numpy(noise.transitions))


def _is_clear(noise: Noise, scores: np.ndarray, given: np.ndarray) -> bool:
    """On hard data, much disagreement fits as noise too. But there the guesses stay unsure."""
    return bool(
        _BORNE_RATE < noise.errors(scores, given).mean() < _MOST_RATE
        and noise.beliefs(scores).max(axis=1).mean() >= _LEAST_MEAN_BELIEF
        and Noise.fit(scores, given, most=_BORNE_RATE).cost - noise.cost >= _CLEAR_GAIN
    )


def _a_forest_explains_more(
    guesses: ClassGuesses, noise: Noise, scores: np.ndarray, given: np.ndarray
) -> bool:
    """Linear guesses can take a rule such as XOR for noise, but nothing can predict real noise."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import

    columns, rows = guesses.clues.own[guesses.sample].numpy(), np.eye(scores.shape[1])[given]
    forest = ExtraTreesRegressor(bootstrap=True, oob_score=True, **_FOREST)
    rivals = noise.beliefs(scores) @ noise.transitions, forest.fit(columns, rows).oob_prediction_
    of_noise, of_forest = (torch.from_numpy(x - rows).square().sum(dim=1) for x in rivals)
    return is_clearly_worse(of_noise, of_forest, share=0)


def _sure_classes(probabilities: np.ndarray) -> Tensor:
    """−1 where none is sure."""
    confidence, classes = torch.from_numpy(probabilities).max(dim=1)
    return classes.masked_fill(confidence < _SURE, -1)
