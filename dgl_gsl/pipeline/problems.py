"""From a run's data to what a model may see of it, and to its batches. Test labels stay out."""

import dgl
import torch

from dgl_gsl.data import Dataset, Split
from dgl_gsl.features.inputs import fit_scaling, input_features, tells_nodes_apart
from dgl_gsl.features.labels import Fold, with_label_features
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.tasks import class_shares
from dgl_gsl.training import Batches, Checkpoints, Problem, Validation
from dgl_gsl.training.partition import find_clusters


def problem_of(
    dataset: Dataset,
    split: Split,
    scaling: str,
    device: torch.device,
    batch_size: int | None = None,
    checkpoints: Checkpoints = Checkpoints(),  # noqa: B008  (it is frozen)
) -> Problem:
    device = device if batch_size is None else torch.device("cpu")
    labels = dataset.task.hide(dataset.labels, ~split.train)
    train_nodes, val_nodes = (mask.nonzero().flatten() for mask in (split.train, split.val))
    features, folds = dataset.features, tuple[Fold, ...]()
    is_derived = features is None or not tells_nodes_apart(features)
    fitted = Scaling("none", {})
    if features is None or (is_derived and dataset.molecules is None):
        given = dataset.graph, labels, train_nodes, dataset.num_classes
        features, folds = with_label_features(input_features(None, dataset.graph), *given)
    elif dataset.molecules is None:
        fitted = fit_scaling(features, scaling)
        features = fitted(features)
    shares = None
    if dataset.metric == "f1" and dataset.task.is_exclusive:
        shares = class_shares(labels[train_nodes], dataset.num_classes)
    return Problem(
        dataset.graph,
        features.to(device),
        labels.to(device),
        train_nodes.to(device),
        dataset.num_classes,
        Validation(val_nodes, dataset.labels[val_nodes], dataset.metric, shares),
        derived=is_derived,
        scaling=fitted,
        strengths=dataset.strengths,
        folds=tuple(Fold(fold.nodes.to(device), fold.features.to(device)) for fold in folds),
        batch_size=batch_size,
        molecules=dataset.molecules,
        checkpoints=checkpoints,
    )


def batches_of(problem: Problem, seed: int) -> Batches | None:
    size = problem.batch_size
    if size is None:
        return None
    if problem.molecules is not None:
        return Batches.of_rows(problem.train_nodes, size)
    kept = problem.checkpoints.keep(
        "clusters", lambda: {"of_node": find_clusters(problem.graph, size, seed)}
    )
    return Batches.of_clusters(kept["of_node"], size, len(problem.train_nodes))


def two_nodes(device: torch.device) -> Problem:
    """The smallest problem that a model can be built on."""
    graph, nodes = dgl.graph(([0, 1], [1, 0])), torch.arange(2, device=device)
    validation = Validation(nodes[:0], nodes[:0], "accuracy")
    return Problem(graph, torch.eye(2, device=device), nodes, nodes, 2, validation)
