"""Features for a graph that has none: its training labels, spread over the edges.

A model must not see the label that it is to predict. So the training nodes are dealt into folds,
and a step predicts one fold from the labels of the others. Predictions use all training labels.
"""

from dataclasses import dataclass

import dgl
import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl._runtime.checks import side_by_side
from dgl_gsl.ops.propagation import adjacency_of
from dgl_gsl.tasks import task_of

_FOLDS = 5
_FEWEST_LABELS_A_CLASS = 50
_MOST_NUMBERS = 1 << 26
_STEPS = 30
_DECAY = 0.9


@dataclass(frozen=True)
class Fold:
    """Training nodes, and what is made of the other labels, to go beside the `fixed` features."""

    nodes: Tensor
    fixed: Tensor
    of_labels: Tensor

    @property
    def features(self) -> Tensor:
        return side_by_side(self.fixed, self.of_labels)


def with_label_features(
    features: Tensor, graph: dgl.DGLGraph, labels: Tensor, train_nodes: Tensor, num_classes: int
) -> tuple[Tensor, tuple[Fold, ...]]:
    """The features for predicting, and the folds for training.

    With few labels, a fold is too few to learn from; on a huge graph, the copies would not fit.
    """
    is_huge = len(features) * (features.shape[1] + num_classes) > _MOST_NUMBERS
    if is_huge or len(train_nodes) < _FEWEST_LABELS_A_CLASS * num_classes:
        return features, ()
    rows = task_of(labels).as_rows(labels[train_nodes], num_classes)
    generator = torch.Generator().manual_seed(0)
    fold_of = torch.randperm(len(train_nodes), generator=generator) % _FOLDS

    def spread(shown: Tensor) -> Tensor:
        return spread_labels(graph, train_nodes[shown], rows[shown])

    folds = (Fold(train_nodes[fold_of == k], features, spread(fold_of != k)) for k in range(_FOLDS))
    return torch.cat([features, spread(fold_of >= 0)], dim=1), tuple(folds)


def spread_labels(graph: dgl.DGLGraph, nodes: Tensor, rows: Tensor) -> Tensor:
    """Label propagation with the known rows held fixed, as shares of what reaches each node."""
    rows = F.pad(rows, (0, 1), value=1)[:, None]
    adjacency = adjacency_of(graph, None, like=rows)
    z = rows.new_zeros(graph.num_nodes(), *rows.shape[1:])
    for _ in range(_STEPS):
        z = adjacency.propagate(z).mul_(_DECAY)
        z[nodes] = rows
    by_class, reach = z[:, 0].split([z.shape[2] - 1, 1], dim=1)
    # At the length of a row of standardised features, the labels weigh as much as those do.
    return torch.cat([8 * (by_class / reach.clamp(min=1e-20)), reach], dim=1)
