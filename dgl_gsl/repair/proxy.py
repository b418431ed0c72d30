"""A cheap classifier that stands in for the network: ridge regression on smoothed embeddings.

It serves twice. Its validation error ranks candidate priors, and its class beliefs are a pair
feature.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl.errors import DataError
from dgl_gsl.ops.significance import is_clearly_worse
from dgl_gsl.tasks import Task, categorical_task_of

_RIDGE = 3.0
_SHARPNESSES = 2 ** torch.arange(0, 6, 0.25, dtype=torch.float32)
_MOST_VALIDATION_NODES, _GUESSES_AT_A_TIME = 5_000, 1 << 20
_BINS = 5
_MUCH = 0.05
_FAINT = 1e-3


@dataclass(frozen=True)
class KnownLabels:
    """The only labels that the fit sees, as rows of 0 and 1."""

    train_nodes: Tensor
    train_targets: Tensor
    val_nodes: Tensor
    val_targets: Tensor
    task: Task

    @classmethod
    def pick(
        cls, labels: Tensor, train_mask: Tensor, val_mask: Tensor | None, num_nodes: int
    ) -> "KnownLabels":
        """With no `val_mask`, a third of the training nodes serve as one."""
        labels = torch.as_tensor(labels).cpu()
        task = categorical_task_of(labels.squeeze(1) if labels.ndim == 2 else labels)
        shape = num_nodes, None if task.is_exclusive else labels.shape[1]
        train, known = task.labelled_nodes(labels, train_mask, *shape)
        if val_mask is None or (
            not torch.as_tensor(val_mask).any() and len(val_mask) in (0, num_nodes)
        ):
            order = torch.randperm(len(train), generator=torch.Generator().manual_seed(0))
            nodes, known, count = train[order], known[order], len(train) - len(train) // 3
        else:
            val, held_out = task.labelled_nodes(labels, val_mask, *shape, "val_mask")
            if torch.isin(val, train).any():
                raise DataError("train_mask and val_mask overlap. Put each node in one at most.")
            nodes, known, count = torch.cat([train, val]), torch.cat([known, held_out]), len(train)
        if task.is_exclusive:  # only the classes that occur get a column
            known = known.unique(return_inverse=True)[1]
        rows = task.as_rows(known, shape[1] or int(known.max()) + 1).float()
        val_part = slice(count, None, 1 + (len(nodes) - count) // _MOST_VALIDATION_NODES)
        return cls(nodes[:count], rows[:count], nodes[val_part], rows[val_part], task)


def quantile_classes(numbers: Tensor, train_nodes: Tensor) -> Tensor:
    """A regression's labels [N, C] as classes [N]: the training fifths of its fullest column."""
    column = numbers[:, (~numbers[train_nodes].isnan()).sum(dim=0).argmax()].contiguous()
    cuts = column[train_nodes].nanquantile(torch.arange(1, _BINS).to(column) / _BINS)
    return torch.bucketize(column, cuts).masked_fill(column.isnan(), -1)


class Proxy:
    """Fitted to the training rows of `smoothed`. `errors` are Brier scores on validation."""

    def __init__(self, smoothed: Tensor, labels: KnownLabels) -> None:
        self._labels = labels
        x, y = smoothed[labels.train_nodes], labels.train_targets
        centred = x - x.mean(dim=0)
        gram = centred.T @ centred + _RIDGE * torch.eye(x.shape[1], dtype=x.dtype)
        self._weight = torch.linalg.solve(gram, centred.T @ y)
        self._bias = y.mean(dim=0) - x.mean(dim=0) @ self._weight
        scores = self._scores(smoothed[labels.val_nodes])
        parts = _SHARPNESSES[:, None, None].split(1 + _GUESSES_AT_A_TIME // (1 + scores.numel()))
        misses = (labels.task.link(part * scores) - labels.val_targets for part in parts)
        errors = torch.cat([miss.square_().sum(dim=2) for miss in misses])
        best = errors.sum(dim=1).argmin()
        self._sharpness, self.errors = _SHARPNESSES[best], errors[best]

    def beliefs(self, smoothed: Tensor) -> Tensor:
        """A distribution over the classes for each node. Training nodes keep their labels."""
        beliefs = self._labels.task.link(self._sharpness * self._scores(smoothed))
        beliefs[self._labels.train_nodes] = self._labels.train_targets
        return F.normalize(beliefs, p=1)

    def _scores(self, smoothed: Tensor) -> Tensor:
        undecided = 0.0 if self._labels.task.is_exclusive else 0.5  # a softmax needs no midpoint
        return torch.addmm(self._bias, smoothed, self._weight) - undecided


def label_rows_if_better(
    embedding: Tensor, labels: KnownLabels, smooth: Callable[[Tensor], Tensor]
) -> Tensor | None:
    """The training labels [N, C], if spreading them predicts clearly better than the embedding."""
    rows = embedding.new_zeros(len(embedding), labels.train_targets.shape[1])
    rows[labels.train_nodes] = labels.train_targets
    of_embedding, of_rows = (Proxy(smooth(x), labels).errors for x in (embedding, rows))
    return rows if is_clearly_worse(of_embedding, of_rows, _MUCH) else None


def lifts(spread: Tensor, labels: KnownLabels) -> Tensor:
    """From spread labels, rows whose dot product says how much two nodes agree beyond chance.

    So a rare class that they share counts for more, and a node that no label reaches is neutral.
    """
    shares = F.normalize(labels.train_targets.sum(dim=0).clamp(min=1), p=1, dim=0)
    spread = spread.index_copy(0, labels.train_nodes, labels.train_targets)
    return F.normalize(spread + _FAINT * shares, p=1) / shares.sqrt()
