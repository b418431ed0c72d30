"""From a run's data to what a model may see of it, and to its batches. Test labels stay out."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import dgl
import torch
from torch import Tensor

from dgl_gsl.data import Dataset, Split
from dgl_gsl.evidence import Evidence, Fitted, Targets
from dgl_gsl.features.inputs import fit_scaling, input_features, tells_nodes_apart
from dgl_gsl.features.labels import Fold, with_label_features
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.pipeline.label_correction import correction_chosen, correction_of, trained_on
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.repair import FittedPrior
from dgl_gsl.tasks import class_shares
from dgl_gsl.training import Batches, Checkpoints, Problem, Validation
from dgl_gsl.training.partition import find_clusters

_HUGE_FROM_NODES, _HUGE_FROM_EDGES = 1_500_000, 40_000_000
_DOUBTED_FROM_SHARE_CUT = 0.05


def problem_of(
    dataset: Dataset,
    split: Split,
    inputs: Inputs,
    device: torch.device,
    batch_size: int | None = None,
    checkpoints: Checkpoints = Checkpoints(),  # noqa: B008  (it is frozen)
    *,
    prior_of: Callable[[Problem], FittedPrior | None] = lambda problem: None,
    fitted: Fitted | None = None,
) -> Problem:
    """`prior_of` tells which links are in doubt. A saved run gives what it had `fitted`."""
    problem = replace(bare_problem(dataset, split), batch_size=batch_size, checkpoints=checkpoints)
    if has_features_only(dataset, inputs):
        problem = _with_features(problem, dataset, inputs.scaling)
        problem = replace(problem, prior=prior_of(problem))
    else:
        fitted = fitted or Fitted(checkpoints.read("evidence") or {})
        known = len(fitted.tensors)
        problem = with_evidence(problem, dataset, inputs, fitted, prior_of=prior_of)
        if len(fitted.tensors) > known:  # so that a run resumes with the choices that it made
            checkpoints.write("evidence", fitted.tensors)
    return _moved(problem, device) if batch_size is None else problem


def bare_problem(dataset: Dataset, split: Split) -> Problem:
    """With no features yet."""
    return Problem(
        dataset.graph,
        torch.empty(dataset.num_nodes, 0),
        dataset.task.hide(dataset.labels, ~split.train),
        split.train.nonzero().flatten(),
        dataset.num_classes,
        validation_of(dataset, split),
        strengths=dataset.strengths,
        molecules=dataset.molecules,
    )


def validation_of(dataset: Dataset, split: Split) -> Validation:
    nodes, shares = split.val.nonzero().flatten(), None
    if dataset.metric == "f1" and dataset.task.is_exclusive:
        shares = class_shares(dataset.labels[split.train], dataset.num_classes)
    return Validation(nodes, dataset.labels[nodes], dataset.metric, shares)


def with_evidence(
    problem: Problem,
    dataset: Dataset,
    inputs: Inputs,
    fitted: Fitted,
    index: Tensor | None = None,
    prior_of: Callable[[Problem], FittedPrior | None] = lambda problem: None,
) -> Problem:
    """On new data, `index` has the new row of each of the run's nodes, or −1."""
    evidence = evidence_of(problem, dataset, inputs, fitted, index)
    if index is None and (correction := correction_of(problem, dataset, inputs, evidence)):
        problem = trained_on(problem, correction)
        evidence = evidence_of(problem, dataset, inputs, fitted, index)

    def wants_graph() -> bool:
        if inputs.evidence is None and inputs.for_a_network:
            return evidence.needs_the_graph()
        return inputs.evidence != "columns" or not evidence.has_columns

    with_graph = bool(fitted.one("with_graph", wants_graph))
    fitted.one("table_has_graph", lambda: with_graph or inputs.evidence is None)
    problem = replace(
        problem,
        features=evidence.columns.inputs,
        derived=with_graph,
        scaling=evidence.columns.scaling,
        typed_edges=evidence.edges.typed,
        evidence=evidence,
    )
    prior = prior_of(problem)
    if prior is not None and with_graph:  # new links are judged alike, and have no validation
        evidence.settle_likeness()
    evidence = evidence.repaired(*_doubted_by(prior))
    problem = replace(problem, prior=prior, evidence=evidence)
    if not (with_graph and inputs.for_a_network):
        return problem
    features, folds, label_free = evidence.inputs()
    return replace(problem, features=features, folds=folds, label_free=label_free)


def evidence_of(
    problem: Problem, dataset: Dataset, inputs: Inputs, fitted: Fitted, index: Tensor | None
) -> Evidence:
    task, validation = problem.task, problem.validation
    known = task.is_labelled(problem.labels).nonzero().flatten()
    train, val = (
        Targets.of(task, nodes, labels, problem.num_classes, fitted)
        for nodes, labels in ((known, problem.labels[known]), (validation.nodes, validation.labels))
    )
    return Evidence(dataset, train, val, fitted, inputs.scaling, inputs.text_model, index)


def inputs_chosen(problem: Problem) -> dict[str, Any]:
    """For a run's `chosen`: which evidence its networks got, and the columns that it left out."""
    if problem.evidence is None:
        return {}
    left_out = problem.evidence.columns.left_out
    chosen: dict[str, Any] = {"evidence": "all" if problem.derived else "columns"}
    chosen |= correction_chosen(problem.evidence.fitted)
    return chosen | ({"meaningless_columns": left_out} if left_out else {})


def has_features_only(dataset: Dataset, inputs: Inputs) -> bool:
    """Molecules have their own encoder. On a huge graph, the rest would take too much memory."""
    wants_more = inputs.evidence == "all" or dataset.texts or dataset.sparse_features is not None
    is_asked = inputs.evidence == "features" or dataset.molecules is not None
    return is_asked or (is_huge(dataset) and not wants_more)


def is_huge(dataset: Dataset) -> bool:
    return dataset.num_nodes >= _HUGE_FROM_NODES or dataset.graph.num_edges() >= _HUGE_FROM_EDGES


def _with_features(problem: Problem, dataset: Dataset, scaling: str) -> Problem:
    """The features as given; or with none, the degree, eigenvectors and spread labels."""
    features, folds, fitted = dataset.features, tuple[Fold, ...](), Scaling("none", {})
    is_derived = features is None or not tells_nodes_apart(features)
    if features is None or (is_derived and dataset.molecules is None):
        given = dataset.graph, problem.labels, problem.train_nodes, dataset.num_classes
        features, folds = with_label_features(input_features(None, dataset.graph), *given)
    elif dataset.molecules is None:
        fitted = fit_scaling(features, scaling)
        features = fitted(features)
    return replace(problem, features=features, derived=is_derived, scaling=fitted, folds=folds)


def _doubted_by(prior: FittedPrior | None) -> tuple[Strengths | None, Strengths | None]:
    """Weights for the observed pairs: all its own, if they matter; and those set node by node."""
    if prior is None or prior.probabilities is None:
        return None, None

    def listed(weights: Tensor, among: Tensor) -> Strengths:
        return Strengths(prior.audit.keys[among.numpy()], weights[among].float().numpy())

    observed, weights, trust = prior.audit.observed, prior.probabilities, prior.trust
    is_cut = observed & (weights < 0.5) & (True if trust is None else trust >= 0.5)
    matters = is_cut.sum() >= _DOUBTED_FROM_SHARE_CUT * observed.sum() > 0
    if not prior.is_damaged:  # the rule was a close call, so its fine shades mean little
        weights = weights.round()
    distrusted = None if trust is None else listed(trust, trust < 1)
    return listed(weights, observed) if matters else None, distrusted


def _moved(problem: Problem, device: torch.device) -> Problem:
    move: Callable[[Any], Any] = cache(lambda x: x.to(device))  # folds share their fixed part
    folds = (Fold(move(x.nodes), move(x.fixed), move(x.of_labels)) for x in problem.folds)
    tensors = {x: getattr(problem, x) for x in ("features", "labels", "train_nodes", "label_free")}
    moved = {name: move(x) for name, x in tensors.items() if x is not None}
    return replace(problem, folds=tuple(folds), **moved)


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
