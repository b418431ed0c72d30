"""The tables of a run folder."""

import re

import numpy as np
import pandas as pd

from dgl_gsl.nn import VGCN
from dgl_gsl.ops.pairs import decode
from dgl_gsl.pipeline.state import State
from dgl_gsl.transforms import EdgeChanges

_STARTS_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def run_tables(state: State) -> dict[str, pd.DataFrame]:
    tables = {
        "predictions.csv": _predictions(state),
        "history.csv": pd.DataFrame(state.require("fit").history),
    }
    if isinstance(state.model, VGCN):
        tables["edges.csv"] = _edges(state.model)
    if state.changes is not None:
        tables["changes.csv"] = _changes(state.changes)
    return tables


def as_text(value: str) -> str:
    """Put an apostrophe before a value that a spreadsheet would run as a formula."""
    return f"'{value}" if _STARTS_FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def _predictions(state: State) -> pd.DataFrame:
    dataset, probabilities = state.require("dataset"), state.probabilities.numpy()
    names = np.array([as_text(name) for name in dataset.class_names], dtype=object)
    if dataset.multilabel:
        prediction = np.array(["|".join(names[row]) for row in probabilities > 0.5], dtype=object)
        confidence = np.maximum(probabilities, 1 - probabilities).mean(axis=1)
    else:
        prediction, confidence = names[probabilities.argmax(axis=1)], probabilities.max(axis=1)
    nodes = np.arange(dataset.num_nodes)
    summary = pd.DataFrame({"node": nodes, "prediction": prediction, "confidence": confidence})
    return pd.concat([summary, pd.DataFrame(probabilities, columns=names)], axis=1)


def _edges(model: VGCN) -> pd.DataFrame:
    graph = model.posterior_graph()
    source, target = (ids.numpy() for ids in graph.edges())
    probability = graph.edata["probability"].numpy()
    columns = {
        "source": source,
        "target": target,
        "observed": graph.edata["observed"].numpy().astype(np.int8),
        "probability": probability,
        "real_probability": probability,
    }
    return pd.DataFrame(columns)[source < target].sort_values(["source", "target"])


def _changes(changes: EdgeChanges) -> pd.DataFrame:
    source, target = decode(np.append(changes.added, changes.removed))
    change = np.repeat(["added", "removed"], [len(changes.added), len(changes.removed)])
    return pd.DataFrame({"source": source, "target": target, "change": change})
