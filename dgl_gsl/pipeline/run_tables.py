"""The tables of a run folder."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch
from torch import Tensor

from dgl_gsl.nn import VGCN
from dgl_gsl.ops.pairs import contains, decode
from dgl_gsl.pipeline.state import State
from dgl_gsl.structure import EdgeAudit
from dgl_gsl.transforms import EdgeChanges

_STARTS_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def run_tables(state: State) -> dict[str, pd.DataFrame]:
    tables = {
        "predictions.csv": _predictions(state),
        "history.csv": pd.DataFrame(state.require("fit").history),
    }
    if isinstance(state.model, VGCN):
        tables["edges.csv"] = _edges(state.model, state.audit)
        tables["uncertainty.csv"] = _uncertainty(state.model, state.require("features"))
    if state.changes is not None:
        tables["changes.csv"] = _changes(state.changes)
    return tables


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Arrow formats numbers several times faster than pandas, but would quote the header."""
    rows = pa.Table.from_pandas(table.set_axis(range(table.shape[1]), axis=1), preserve_index=False)
    with path.open("wb") as file:
        table.head(0).to_csv(file, index=False, lineterminator="\n")
        pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=False))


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


def _edges(model: VGCN, audit: EdgeAudit | None) -> pd.DataFrame:
    """The observed pairs, the least real first; then the candidates, the likeliest first."""
    support = model.edges.support
    probability = model.edges.logits().detach().sigmoid().cpu().numpy()
    real = probability.astype(np.float64)
    if audit is not None:  # its pairs are the ones that the support holds for good
        real[:] = np.nan
        real[np.searchsorted(support.fixed_keys, audit.keys)] = audit.real_probability.numpy()
    observed = contains(support.observed_keys, support.keys)
    source, target = decode(support.keys)
    columns = {
        "source": source,
        "target": target,
        "observed": observed.astype(np.int8),
        "probability": probability,
        "real_probability": real,
    }
    return pd.DataFrame(columns).take(np.lexsort([np.where(observed, real, -real), ~observed]))


def _uncertainty(model: VGCN, features: Tensor) -> pd.DataFrame:
    generator = torch.Generator(features.device).manual_seed(0)
    total, from_graph = (x.cpu().numpy() for x in model.uncertainty(features, generator=generator))
    return pd.DataFrame(
        {"node": np.arange(len(total)), "entropy": total, "graph_uncertainty": from_graph}
    )


def _changes(changes: EdgeChanges) -> pd.DataFrame:
    source, target = decode(np.append(changes.added, changes.removed))
    change = np.repeat(["added", "removed"], [len(changes.added), len(changes.removed)])
    return pd.DataFrame({"source": source, "target": target, "change": change})
