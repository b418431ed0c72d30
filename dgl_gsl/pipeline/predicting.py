"""A saved run's model on the same data, or on a graph with new nodes and edges."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from dgl_gsl._runtime.files import replacing
from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.errors import RunFolderError
from dgl_gsl.pipeline.prediction_data import data_to_predict
from dgl_gsl.pipeline.run_folder import damage_explained
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.table_writers import prediction_table, write_csv
from dgl_gsl.pipeline.trainable import unused_parts, warn_of
from dgl_gsl.training import Finish

_CPU = torch.device("cpu")


@memory_explained("Prediction")
def predict(
    run: str | Path,
    data: Any = None,
    *,
    root: str | Path | None = None,
    out: str | Path | None = None,
    allow_drift: bool = False,
) -> pd.DataFrame:
    """The table of `predictions.csv` for `data`, which is by default what the run trained on.

    Tables are read with the run's columns and encodings, and need no labels. Data that has moved,
    as by a change of unit or a loss of edges, is refused unless you `allow_drift`.
    """
    saved = SavedRun(run)
    record = saved.record
    if not saved.has_model:
        raise RunFolderError(f"{saved.folder} holds an audit, and no model. Train one with run.")
    if out is not None:
        out = Path(out).expanduser()
        _check_replaceable(out, saved.folder)
    dataset, problem = data_to_predict(saved, data, root, _CPU, allow_drift)
    warn_of(unused_parts(dataset, saved.inputs))
    problem = replace(problem, fitted_task=problem.task.restored(record.get("task", {})))
    finish = Finish.of_result(record, problem.task)
    new_graph = None if saved.knows_the_graph(dataset) else dataset
    with saved.rebuilt(problem, _CPU, new_graph) as objective, torch.no_grad():
        probabilities = finish(objective.predict(final=True))
    if (ranked := saved.ranked_on(dataset)) is not None:
        probabilities = ranked.levelled(probabilities, dataset.graph)
    table = partial(prediction_table, dataset, probabilities, finish, ranked)
    if out is not None:
        _write(table(for_spreadsheets=True), out)
    return table(for_spreadsheets=False)


def _check_replaceable(path: Path, folder: Path) -> None:
    """Only an earlier table with this run's header is replaced, and never one of a run folder."""
    if not path.exists():
        return
    is_a_runs = path.name == "predictions.csv" and path.with_name("result.json").exists()
    if path.is_file() and not is_a_runs:
        with (
            damage_explained(folder),
            (folder / "predictions.csv").open("rb") as own,
            path.open("rb") as other,
        ):
            if own.readline() == other.readline():
                return
    raise RunFolderError(f"{path} exists, and predict would replace it. Choose another name.")


def _write(table: pd.DataFrame, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            write_csv(lambda: table, draft)
    except OSError as error:
        raise RunFolderError(f"Cannot write {path}: {error}") from error
