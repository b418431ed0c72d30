"""The data of a stored run as that run had it, even where this version would read it otherwise."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgl_gsl.data import Split
from dgl_gsl.data.first_formats import as_first_read
from dgl_gsl.data.sources import as_tables
from dgl_gsl.errors import DataError, DataWarning, RunFolderError, SettingError
from dgl_gsl.pipeline.fingerprints import Fingerprints
from dgl_gsl.pipeline.migrations import has_first_reading, is_format_1
from dgl_gsl.pipeline.run_folder import records_under
from dgl_gsl.pipeline.state import Pipeline, State
from dgl_gsl.pipeline.steps.corrupt import Corrupt
from dgl_gsl.pipeline.steps.load import Load
from dgl_gsl.pipeline.trainable import warn_of


def as_trained(record: Mapping[str, Any], load: Load, split: Split | None = None) -> State | None:
    """What `load` gives, split and corrupted as in the run. None if that is other data."""
    config = record["config"]
    dataset, index = load.dataset, None if config["split"] == "drawn" else config["split"]
    is_split = split is None or len(split.train) == len(dataset.labels)
    if not is_split or list(dataset.class_names) != record["data"]["classes"]:
        return None
    split = split or dataset.choose_split(record["seed"], index)
    state = Pipeline(*map(Corrupt, config["corrupt"]))(
        replace(load(State(record["seed"])), split=split)
    )
    fingerprints = Fingerprints(state.require("dataset"), state.split)
    if fingerprints.of_data != record["data_fingerprint"]:
        return None
    # Format 1 used nothing that only the details cover.
    is_same = is_format_1(record) or record["data"]["details"] == fingerprints.of_details
    return state if is_same else None


def load_for(out: str | Path | None, load: Load) -> Load:
    """`load`, unless `out` has a run that began on the same source as format 1 read it."""
    records = () if out is None or load.task else records_under(Path(out).expanduser())
    record = next(filter(has_first_reading, records), None)
    if record is None:
        return load
    classes = record["data"]["classes"]

    def matching(source: Any) -> Load | None:
        dataset = as_first_read(source, classes)
        if dataset is None:
            return None
        notice = (
            f"The data is read as by the earlier version that began the run in {out}, which may "
            "have left out or misread a part of it. To read it anew, choose another folder."
        )
        first = load.with_first_reading(replace(dataset, notices=(notice,)))
        return first if as_trained(record, first) else None

    if not _quietly(lambda: as_trained(record, load)):
        if first := _quietly(lambda: matching(load.source)):
            warn_of(first.dataset.notices)
            return first
        tables = _quietly(lambda: as_tables(load.source))
        has_edges = tables is not None and tables.edges is not None
        if has_edges and _quietly(lambda: matching(replace(tables, edges=None))):
            raise RunFolderError(
                f"{out} holds a run on these nodes with no edges. To go on with it, add --edges "
                "none; to use the edges, choose another folder."
            )
    load.forget()  # so that it tells its notices
    return load


def _quietly(attempt: Callable[[], Any]) -> Any:
    """None if it is refused. What it would tell may be of a reading that is not used."""
    with warnings.catch_warnings(), suppress(DataError, SettingError):
        warnings.simplefilter("ignore", DataWarning)
        return attempt()
    return None
