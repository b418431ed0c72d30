"""The data that a saved run predicts on: its own again, or new data in the form of its own."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.data.first_formats import as_first_read
from dgl_gsl.data.keyed_nodes import without_labels
from dgl_gsl.data.sheets.recording import tables_like, tables_of_record
from dgl_gsl.data.sources import as_tables, holds_arrays
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.pipeline.as_trained import as_trained
from dgl_gsl.pipeline.drift import check_drift
from dgl_gsl.pipeline.drift.inputs import with_the_runs_inputs
from dgl_gsl.pipeline.migrations import has_first_reading
from dgl_gsl.pipeline.models.direct import LabelpropSettings
from dgl_gsl.pipeline.problems import with_evidence
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.sizing import choose_batch_size, size_of
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.steps.load import Load
from dgl_gsl.pipeline.trainable import warn_of
from dgl_gsl.training import Problem, Validation

_MOST_UNPLACED = 0.1
_HAS_CHANGED = "The data has changed since this run. To score it as it is, give it as DATA."
_NEEDS_ITS_OWN = (
    "This run had no features, and derived them from its own graph and labels. They mean "
    "nothing on other data: train it again, with the default evidence."
)


def data_to_predict(
    run: SavedRun,
    data: Any,
    root: str | Path | None,
    device: torch.device,
    allow_drift: bool = False,
) -> tuple[Dataset, Problem]:
    """With no `data`, the run's own. New data is scaled as the run's was, and needs no labels."""
    if data is None or (run.record["data"]["derived_features"] and run.evidence is None):
        if state := _load_as_trained(run, data, root):
            return state.require("dataset"), run.problem(state, device)
        raise DataError(_HAS_CHANGED if data is None else _NEEDS_ITS_OWN)
    dataset = _load_new_data(run.record, data, root, allow_drift)
    warn_of(check_drift(run, dataset, allow_drift))
    index, labels = run.known_in(dataset)
    problem = problem_to_predict(run, dataset, labels, device)
    if run.evidence is None:
        assert dataset.features is not None
        problem = replace(problem, features=run.scaling(dataset.features))
    else:
        problem = with_evidence(problem, dataset, run.inputs, run.evidence, index)
    _check_placed(run, problem, index)
    return dataset, problem


def problem_to_predict(
    run: SavedRun, dataset: Dataset, labels: Tensor, device: torch.device
) -> Problem:
    """With no features yet, and no node to train or validate on."""
    nobody = torch.empty(0, dtype=torch.int64)
    return Problem(
        dataset.graph,
        torch.empty(dataset.num_nodes, 0),
        labels,
        nobody,
        dataset.num_classes,
        Validation(nobody, labels[nobody], run.record["metric"]),
        batch_size=choose_batch_size(run.settings, size_of(dataset, device)),
        molecules=dataset.molecules,
        strengths=dataset.strengths,
    )


def own_data(run: SavedRun, data: Any, root: str | Path | None) -> State:
    """The run's data as it was trained on: from where it was, or from `data`."""
    if state := _load_as_trained(run, data, root):
        return state
    raise DataError(
        f"{'The data has changed since' if data is None else 'This is not the data of'} this run. "
        "Give the data that it was trained on as DATA."
    )


def _check_placed(run: SavedRun, problem: Problem, index: Tensor) -> None:
    """Far from all of a run's nodes, positions and nearby labels say nothing."""
    has_labels = problem.task.is_labelled(problem.labels).any()
    if isinstance(run.settings, LabelpropSettings) and not has_labels:
        raise DataError(
            "Label propagation spreads the labels of the run's training nodes, and the new data "
            "has none of those. Give it together with the old nodes and edges, or train on it."
        )
    if problem.evidence is None:
        return
    count, linked = problem.evidence.count_strangers()
    knows_none = count == linked > 0 or (len(index) > 0 and bool((index < 0).all()))
    if knows_none and not problem.evidence.has_columns:
        raise DataError(
            "This run had no features, and knows a node by its links to the run's own nodes. The "
            "new data has none of those: give its edges together with the old ones, or train on it."
        )
    if count > _MOST_UNPLACED * linked:
        warn_of(
            [
                f"{count:,} nodes are not linked to any of the run's, so their position and the "
                "labels near them are unknown. To score whole new graphs as well as can be, train "
                "with --set evidence=features."
            ]
        )


def _load_as_trained(run: SavedRun, data: Any, root: str | Path | None) -> State | None:
    result, source = run.record, run.record["source"]
    if data is None and source is None:
        raise SettingError("This run was trained on data in memory. Pass that data too.")
    given = data
    if given is None:
        is_tables = "nodes" in source
        given = tables_of_record(source, result["reading"]) if is_tables else source["data"]
        root = root or source.get("root")
    else:
        given = _tables_like_the_runs(result, given) or given
    options = {"metric": result["config"]["metric"], "task": (source or {}).get("task")}
    load = Load(_with_the_runs_keys(result, given), root, **options)
    if has_first_reading(result):
        first = as_first_read(given, result["data"]["classes"], result["reading"])
        load = load if first is None else load.with_first_reading(first)
    return as_trained(result, load, run.split)


def _load_new_data(
    result: Mapping[str, Any], data: Any, root: str | Path | None, allow_drift: bool
) -> Dataset:
    from dgl_gsl.data.sheets.loading import load_tables

    if (tables := _tables_like_the_runs(result, data)) is not None:
        dataset = load_tables(tables, result["reading"])
        has_no_table = (dataset.reading or {}).get("edge_rows") is None
        if has_no_table and result["reading"]["edge_rows"] and not allow_drift:
            raise DataError(
                "The run had a table of edges, and the new data has none. Name it with --edges; "
                "or, to score the nodes with no links, add --allow-drift."
            )
        warn_of(dataset.notices)
    else:
        dataset = _load_arrays(result, data, root)
        encodings = [
            None if r is None else r["encodings"] for r in (dataset.reading, result["reading"])
        ]
        if encodings[0] != encodings[1]:
            raise DataError("Give the new data in the form of the run's: both tables, or neither.")
    dataset = with_the_runs_inputs(dataset, result["data"])
    unit = result["data"]["weight_unit"]
    if dataset.strengths and not unit:
        warn_of(["The edge weights are not used, since the run was trained without any."])
    strengths = dataset.strengths.in_unit(unit) if unit and dataset.strengths else None
    return replace(dataset, class_names=tuple(result["data"]["classes"]), strengths=strengths)


def _load_arrays(result: Mapping[str, Any], data: Any, root: str | Path | None) -> Dataset:
    """Labels and a split are not needed, so those that are refused or absent are done without."""
    if not holds_arrays(data.nodes if isinstance(data, Tables) else data):
        return load(data, root)
    options = _with_the_runs_keys(result, data)
    try:
        first = has_first_reading(result) and as_first_read(data, result["data"]["classes"])
        return first or load(options)
    except DataError:
        return load(without_labels(options))


def _with_the_runs_keys(result: Mapping[str, Any], data: Any) -> Any:
    """Arrays by name are read with the run's keys, wherever `data` names none of its own."""
    options, source = data if isinstance(data, Tables) else Tables(data), result["source"] or {}
    if not holds_arrays(options.nodes):
        return data
    task = {"task": source["task"]} if source.get("task") else {}
    texts = {"text": names} if (names := result["data"].get("texts")) else {}
    return options.with_columns(texts | source.get("columns", {}) | task | options.chosen())


def _tables_like_the_runs(result: Mapping[str, Any], data: Any) -> Tables | None:
    """With the run's file names and columns, wherever `data` names none of its own."""
    reading, source = result["reading"], result["source"] or {}
    if reading is None:
        return None
    if isinstance(data, str | Path):
        data = tables_like(source, reading, Path(data).expanduser()) or data
    tables = as_tables(data)
    if tables is None:
        return None
    return tables.with_columns(reading["columns"] | {"weight": reading["weight"]} | tables.chosen())
