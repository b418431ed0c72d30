"""95% intervals: how far a score could move on other nodes, with the model as it is.

A metric s is a mean of parts s_k, one for each class, and part k rests on n_k nodes. Its standard
error e comes from each node's influence (the delta method; DeLong's for ROC-AUC). That alone would
give 100% on four nodes no width, though a share u_k = 1 − 0.025^(1/n_k) of the class may be unlike
all that were seen. With d the root sum of squares of what those shares take from s, or add to it,

    end = s ∓ (d/2 + √((1.96 e)² + d²/4))

as in Wilson's interval. For accuracy this is close to Clopper and Pearson's exact one.
Nodes count as independent. Linked ones often err together, so the true width can be greater.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.evaluation.metrics import is_error, scored_columns
from dgl_gsl.tasks import categorical_task_of

_TAIL, _Z = 0.025, 1.96
_MOST_NODES = 100_000


class _Part(NamedTuple):
    """`influence` [n] is what each node adds to the score's error."""

    score: float
    nodes: int
    influence: np.ndarray


def interval(metric: str, score: float, predictions: Tensor, labels: Tensor) -> list[float] | None:
    """Around the `score` that `metric` gave. None for a metric with no formula here."""
    if metric not in _PARTS:
        return None
    some = np.random.default_rng(0).choice(len(labels), min(len(labels), _MOST_NODES), False)
    shrink, influence = len(some) / len(labels), np.zeros(len(some))
    scores, counts = [], []
    for part in _PARTS[metric](predictions[some], labels[some]):
        influence += part.influence
        scores.append(part.score)
        counts.append(part.nodes / shrink)
    if not scores:
        return None
    error = math.sqrt(shrink * float(influence @ influence)) / len(scores)
    if is_error(metric):
        return _around_an_error(score, error, sum(counts))
    unseen = (1 - _TAIL ** (1 / np.array(counts))) / len(scores)
    rooms = np.array(scores), 1 - np.array(scores)
    halves = (float(np.linalg.norm(unseen * room)) / 2 for room in rooms)
    down, up = (half + math.hypot(_Z * error, half) for half in halves)
    return [max(score - down, 0.0), min(score + up, 1.0)]


def share_interval(hits: int, count: int) -> list[float] | None:
    """Clopper and Pearson's exact interval."""
    from scipy.special import betaincinv

    if count == 0:
        return None
    low = betaincinv(hits, count - hits + 1, _TAIL) if hits else 0
    high = betaincinv(hits + 1, count - hits, 1 - _TAIL) if hits < count else 1
    return [float(low), float(high)]


def _around_an_error(score: float, error: float, count: float) -> list[float]:
    """A scaled χ², with Satterthwaite's degrees of freedom but no more than normal errors have.

    It is too narrow if the test has missed a few huge errors.
    """
    from scipy.special import chdtri

    freedom = min(count, (score / error) ** 2 / 2) if error and score else count
    return [score * math.sqrt(freedom / chdtri(freedom, tail)) for tail in (_TAIL, 1 - _TAIL)]


def _ratio(above: np.ndarray, below: np.ndarray, count: int) -> _Part:
    score = above.sum() / below.sum()
    return _Part(score, count, (above - score * below) / below.sum())


def _accuracy(probabilities: Tensor, labels: Tensor) -> Iterator[_Part]:
    hits = categorical_task_of(labels).decide(probabilities)[0] == labels
    by_node = [x.view(len(labels), -1).sum(dim=1).numpy() for x in (hits, ~labels.isnan())]
    yield _ratio(by_node[0], by_node[1], len(labels))


def _f1(probabilities: Tensor, labels: Tensor) -> Iterator[_Part]:
    task = categorical_task_of(labels)
    decisions = task.decide(probabilities)[0]
    for index in range(probabilities.shape[1]):
        actual, no = task.one_against_rest(labels, index)
        said = task.one_against_rest(decisions, index)[0] & (actual | no)
        if count := int((said | actual).sum()):
            yield _ratio(2 * (said & actual), said.astype(int) + actual, count)


def _rocauc(probabilities: Tensor, labels: Tensor) -> Iterator[_Part]:
    for scores, yes, no in scored_columns(probabilities, labels):
        wins, losses = (
            _share_below(scores[yes], scores[no]),
            _share_below(-scores[no], -scores[yes]),
        )
        influence = np.zeros(len(scores))
        influence[yes], influence[no] = ((x - x.mean()) / len(x) for x in (wins, losses))
        yield _Part(wins.mean(), min(len(wins), len(losses)), influence)


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    return (others.searchsorted(scores) + others.searchsorted(scores, "right")) / (2 * len(others))


def _average_precision(probabilities: Tensor, labels: Tensor) -> Iterator[_Part]:
    """A node also moves the precision of each positive that it outranks."""
    for scores, yes, no in scored_columns(probabilities, labels):
        ranked = np.sort(scores[yes])
        hits, said = (len(x) - x.searchsorted(ranked) for x in (ranked, np.sort(scores[yes | no])))
        precision, last = hits / said, ranked.searchsorted(scores, "right")
        gain, loss = (np.append(0, (x / said).cumsum())[last] for x in (1, precision))
        own = precision[last - 1] - precision.mean()
        influence = (yes * (own + gain) - (yes | no) * loss) / len(ranked)
        yield _Part(precision.mean(), len(ranked), influence)


def _rmse(predictions: Tensor, targets: Tensor) -> Iterator[_Part]:
    for squares in (predictions.double() - targets).square().T:
        if count := int((~squares.isnan()).sum()):
            score = math.sqrt(squares.nanmean())
            influence = torch.nan_to_num((squares - score**2) / (2 * score * count), 0, 0, 0)
            yield _Part(score, count, influence.numpy())


_PARTS: dict[str, Callable[[Tensor, Tensor], Iterator[_Part]]] = {
    "accuracy": _accuracy,
    "f1": _f1,
    "rocauc": _rocauc,
    "ap": _average_precision,
    "rmse": _rmse,
}
