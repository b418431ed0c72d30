"""Makes `labels.csv`. It reads the test labels, so nothing that it finds goes back to a model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.evidence import Fitted
from dgl_gsl.features.scaling import standardise
from dgl_gsl.labels.audit import LabelAudit, audit_labels
from dgl_gsl.labels.guesses import Clues
from dgl_gsl.labels.reasons import reasons_for
from dgl_gsl.ops.propagation import adjacency_of
from dgl_gsl.pipeline.label_correction import clues_of, stored_correction
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.pipeline.node_names import Namer
from dgl_gsl.pipeline.problems import bare_problem, evidence_of, is_huge
from dgl_gsl.pipeline.state import State
from dgl_gsl.tasks import Regression

_MOST_REASONS = 100_000


def label_table(state: State, for_spreadsheets: bool = False) -> pd.DataFrame:
    """`labels.csv` for any trained model: each labelled node, the most doubtful first."""
    dataset, split = state.require("dataset"), state.require("split")
    audit = _audit(state)
    rows, _, errors = audit.doubts.ranked(np.arange(len(audit.nodes)))
    if dataset.only_positives:  # the other class is only those that have no label
        is_labelled = dataset.labels.numpy()[audit.nodes[rows]] == 1
        rows, errors = rows[is_labelled], errors[is_labelled]
    nodes, name = audit.nodes[rows], Namer.of(dataset, for_spreadsheets)
    labels, names = dataset.labels.numpy()[nodes], dataset.class_names
    reasons = reasons_for(dataset.task, names, audit, rows[:_MOST_REASONS], labels[:_MOST_REASONS])
    parts = [x.numpy()[nodes] for x in vars(split).values()]
    columns = {
        "node" if dataset.molecules is None else "graph": name(nodes),
        "split": np.select(parts, list(vars(split)), "none"),
        "given": _cells(dataset, labels, name),
        "suggested": _cells(dataset, audit.doubts.suggested[rows], name),
        "error_probability": errors,
        "reason": name.text(pa.array(reasons + [""] * (len(rows) - len(reasons)), pa.string())),
    }
    return pd.DataFrame(columns | name.named({"name": nodes}))


def has_label_table(state: State) -> bool:
    """A run of `auto` writes one, and so does any whose labels were corrected."""
    return state.config.get("model") == "auto" or stored_correction(state.evidence) is not None


def _audit(state: State) -> LabelAudit:
    """On a huge graph, only the labelled nodes' own columns and the model have a say."""
    dataset, features = state.require("dataset"), state.require("dataset").features
    given = dataset.labels, state.probabilities, _held_out(state)
    if state.evidence is not None or dataset.molecules is not None or not is_huge(dataset):
        return audit_labels(dataset.task, _clues(state), *given)
    nodes = dataset.task.is_labelled(dataset.labels).nonzero().flatten()
    nothing = torch.empty(len(nodes), 0)
    clues = Clues(nothing if features is None else features[nodes], nothing, None)
    audit = audit_labels(dataset.task, clues, *(x[nodes] for x in given))
    return audit._replace(nodes=nodes.numpy())


def _held_out(state: State) -> Tensor:
    is_held_out = ~state.require("split").train
    if (correction := stored_correction(state.evidence)) is not None:
        is_held_out[correction.nodes] = False  # it only repeats the guesses that it was taught
    return is_held_out


def _clues(state: State) -> Clues:
    dataset = state.require("dataset")
    nothing = torch.empty(len(dataset.labels), 0)
    if (molecules := dataset.molecules) is not None:
        graphs = torch.arange(len(nothing)).repeat_interleave(molecules.atom_counts)
        kinds = molecules.atoms + torch.tensor([0, *molecules.atom_sizes[:-1]]).cumsum(0)
        counts = torch.zeros(len(nothing), sum(molecules.atom_sizes))
        counts.index_put_((graphs[:, None], kinds), torch.ones(()), accumulate=True)
        return Clues(counts.log1p_(), nothing, None)
    if state.evidence is None:
        features, adjacency = dataset.features, adjacency_of(dataset.graph, None, nothing)
        return Clues(nothing if features is None else features, nothing, adjacency)
    # A copy, so that the run keeps nothing that is fitted here.
    fitted, split = Fitted(dict(state.evidence.tensors)), state.require("split")
    settings = state.config.get("settings", {})
    inputs = Inputs(**{name: settings[name] for name in Inputs._fields if name in settings})
    evidence = evidence_of(bare_problem(dataset, split), dataset, inputs, fitted, None)
    clues, dropped = clues_of(evidence, inputs.evidence != "columns"), evidence.columns.dropped
    if isinstance(dataset.task, Regression) and dropped.shape[1]:
        # A few wild numbers can make a good column look meaningless.
        return replace(clues, columns=torch.cat([clues.columns, standardise(dropped)], dim=1))
    return clues


def _cells(dataset: Dataset, labels: np.ndarray, name: Namer) -> pd.Series:
    """A class's name, a node's tags joined by |, or a number; several are joined likewise."""
    names = np.array(dataset.class_names, dtype=object)
    if isinstance(dataset.task, Regression):
        if labels.shape[1] == 1:
            return pd.Series(labels[:, 0].astype(np.float32))
        cells = ["|".join("" if np.isnan(x) else f"{x:.6g}" for x in row) for row in labels]
    elif dataset.task.is_exclusive:
        cells = list(names[labels])
    else:
        cells = ["|".join(names[row > 0]) for row in labels]
    return name.text(pa.array(cells, pa.string()))
