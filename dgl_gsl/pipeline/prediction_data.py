"""The data that a saved run predicts on: its own again, or new data in the form of its own."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.data.first_formats import as_first_read
from dgl_gsl.data.sheets.recording import tables_like, tables_of_record
from dgl_gsl.data.sources import as_tables, holds_arrays
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.pipeline.drift import check_drift
from dgl_gsl.pipeline.fingerprints import Fingerprints
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.sizing import choose_batch_size, size_of
from dgl_gsl.pipeline.state import Pipeline, State
from dgl_gsl.pipeline.steps.corrupt import Corrupt
from dgl_gsl.pipeline.steps.load import Load
from dgl_gsl.pipeline.trainable import warn_of
from dgl_gsl.training import Problem, Validation


def data_to_predict(
    run: SavedRun,
    data: Any,
    root: str | Path | None,
    device: torch.device,
    allow_drift: bool = False,
) -> tuple[Dataset, Problem]:
    """With no `data`, the run's own. New data is scaled as the run's was, and needs no labels."""
    if data is None or run.record["data"]["derived_features"]:
        state = _load_as_trained(run.record, data, root)
        return state.require("dataset"), run.problem(state, device)
    dataset = _load_new_data(run.record, data, root, allow_drift)
    warn_of(check_drift(run, dataset, allow_drift))
    assert dataset.features is not None
    nobody, features = torch.empty(0, dtype=torch.int64), run.scaling(dataset.features)
    known = run.labels_on(dataset, features)
    return dataset, Problem(
        dataset.graph,
        features,
        dataset.labels if known is None else known,
        nobody,
        dataset.num_classes,
        Validation(nobody, nobody, run.record["metric"]),
        batch_size=choose_batch_size(run.settings, size_of(dataset, device)),
        molecules=dataset.molecules,
        strengths=dataset.strengths,
    )


def _load_as_trained(result: Mapping[str, Any], data: Any, root: str | Path | None) -> State:
    source, config = result["source"], result["config"]
    if data is None and source is None:
        raise SettingError("This run was trained on data in memory. Pass that data to predict.")
    given = data
    if given is None:
        is_tables = "nodes" in source
        given = tables_of_record(source, result["reading"]) if is_tables else source["data"]
        root = root or source.get("root")
    else:
        given = _tables_like_the_runs(result, given) or given
    given = _arrays_like_the_runs(result, given)
    if result["format_version"] < 3 and result["reading"] and isinstance(given, Tables):
        from dgl_gsl.data.sheets.loading import load_tables

        # Those runs took every label for a class, and made no features of dates or vectors.
        given = load_tables(given, {**result["reading"], "classes": result["data"]["classes"]})
    split, seed = None if config["split"] == "drawn" else config["split"], result["seed"]
    step = Load(given, root, split=split, metric=config["metric"], task=(source or {}).get("task"))
    state = replace(Pipeline(step)(State(config.get("split_seed", seed))), seed=seed)
    state = Pipeline(*map(Corrupt, config["corrupt"]))(state)
    if Fingerprints(state.require("dataset"), state.split).of_data == result["data_fingerprint"]:
        return state
    if data is None:
        raise DataError(
            "The data has changed since this run. To score it as it is, give it as DATA."
        )
    raise DataError(
        "This run had no features, and derived them from its own graph and labels. They mean "
        "nothing on other data: train on the new data, or add feature columns."
    )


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
        dataset = load(_arrays_like_the_runs(result, data), root)
        encodings = [
            None if r is None else r["encodings"] for r in (dataset.reading, result["reading"])
        ]
        if encodings[0] != encodings[1]:
            raise DataError("Give the new data in the form of the run's: both tables, or neither.")
    width = 0 if dataset.features is None else dataset.features.shape[1]
    wanted = result["data"]["features"]
    if width != wanted:
        raise DataError(
            f"{dataset.name} has {width} features, but the run was trained on {wanted}."
        )
    unit = result["data"]["weight_unit"]
    if dataset.strengths and not unit:
        warn_of(["The edge weights are not used, since the run was trained without any."])
    strengths = dataset.strengths.in_unit(unit) if unit and dataset.strengths else None
    return replace(dataset, class_names=tuple(result["data"]["classes"]), strengths=strengths)


def _arrays_like_the_runs(result: Mapping[str, Any], data: Any) -> Any:
    """Arrays by name are read with the keys that the run read."""
    if not holds_arrays(data):
        return data
    if result["format_version"] < 3:
        return as_first_read(data, result["data"]["classes"], bool(result["data"]["weight_unit"]))
    source = result["source"] or {}
    return Tables(data, task=source.get("task")).with_columns(source.get("columns", {}))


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
    usual = Tables(None).columns()
    own = {
        role: name
        for role, name in tables.columns().items()
        if name != usual[role] or role in tables.named
    }
    return tables.with_columns(reading["columns"] | {"weight": reading["weight"]} | own)
