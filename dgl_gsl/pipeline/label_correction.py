"""Corrects a problem's training labels if they are noisy. The outcome is kept with the evidence,
so that a run resumes, and predicts again, with the labels that it began with."""

import warnings
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.errors import DataWarning
from dgl_gsl.evidence import Evidence, Fitted
from dgl_gsl.labels.correction import FEWEST_LABELS, Correction, corrected
from dgl_gsl.labels.guesses import Clues
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.tasks import class_shares
from dgl_gsl.training import Problem

_NAME = "corrected labels"
_COUNTS = "changed", "left_out", "guessed"


def clues_of(evidence: Evidence, with_positions: bool) -> Clues:
    """Positions take long on a large graph, so they come only where the run has them anyway."""
    columns = evidence.columns.narrow
    if not evidence.has_graph:
        return Clues(columns, columns[:, :0], None)
    wanted = with_positions or not evidence.has_columns
    positions = evidence.given.positions if wanted else columns[:, :0]
    return Clues(columns, positions, evidence.given.adjacency)


def correction_of(
    problem: Problem, dataset: Dataset, inputs: Inputs, evidence: Evidence
) -> Correction | None:
    """Only classes are corrected. Where one class has labels, the other's are known to be noisy."""
    train, val = problem.train_nodes, problem.validation.nodes
    has_classes = dataset.task.is_exclusive and not dataset.only_positives
    has_clues = evidence.has_columns or evidence.has_graph
    can_tell = has_classes and has_clues and len(train) + len(val) >= FEWEST_LABELS
    if not can_tell or inputs.keeps_labels:
        return None

    def find() -> dict[str, Tensor]:
        labels = problem.labels.index_put((val,), problem.validation.labels)
        clues = clues_of(evidence, inputs.evidence != "columns")
        found = corrected(clues, labels, problem.num_classes, train, val)
        if found is None:
            return {"is_noisy": torch.tensor(False)}
        before = problem.labels[found.nodes]
        changed, guessed = int(((before >= 0) & (before != found.labels)).sum()), (before < 0).sum()
        counts = changed, len(train) - int((before >= 0).sum()), int(guessed)
        warnings.warn(
            f"About {float(found.wrong_share):.0%} of the labels look wrong. Training changes "
            f"{counts[0]:,} of its {len(train):,}, leaves out {counts[1]:,}, and adds guesses for "
            f"{counts[2]:,} other nodes. To train on them as given, set wrong_labels=keep.",
            DataWarning,
            stacklevel=2,
        )
        return found._asdict() | {"counts": torch.tensor(counts)}

    evidence.fitted.keep(_NAME, find)
    return stored_correction(evidence.fitted)


def stored_correction(fitted: Fitted | None) -> Correction | None:
    kept = {} if fitted is None else fitted.keep(_NAME, dict)
    return Correction(*(kept[name] for name in Correction._fields)) if "nodes" in kept else None


def correction_chosen(fitted: Fitted) -> dict[str, Any]:
    """For a run's `chosen`. It is empty if the labels stayed as given."""
    if (correction := stored_correction(fitted)) is None:
        return {}
    counts = dict(zip(_COUNTS, fitted.keep(_NAME, dict)["counts"].tolist(), strict=True))
    return {"corrected_labels": {"wrong_share": round(float(correction.wrong_share), 3), **counts}}


def trained_on(problem: Problem, correction: Correction) -> Problem:
    nodes, labels = correction.nodes, correction.labels
    validation = replace(problem.validation, transitions=correction.transitions)
    if validation.shares is not None:
        validation = replace(validation, shares=class_shares(labels, problem.num_classes))
    on_all = torch.full_like(problem.labels, -1).index_put_((nodes,), labels)
    return replace(problem, labels=on_all, train_nodes=nodes, validation=validation)
