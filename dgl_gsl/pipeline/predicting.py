"""A saved run's model on the same data, or on a graph with new nodes and edges."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from safetensors.torch import load_file

from dgl_gsl._runtime.files import replacing
from dgl_gsl.data import Dataset
from dgl_gsl.errors import RunFolderError
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.pipeline.config import configure
from dgl_gsl.pipeline.fingerprints import Fingerprints
from dgl_gsl.pipeline.models.base import ModelSettings
from dgl_gsl.pipeline.problems import problem_of
from dgl_gsl.pipeline.reloading import load_as_trained, load_new_data
from dgl_gsl.pipeline.run_folder import damage_explained, read_result
from dgl_gsl.pipeline.sizing import choose_batch_size, size_of
from dgl_gsl.pipeline.table_readers import read_pairs, read_predictions
from dgl_gsl.pipeline.table_writers import prediction_table, write_csv
from dgl_gsl.training import Problem, Validation
from dgl_gsl.training.devices import seeded
from dgl_gsl.training.validation import prior_adjusted

_CPU = torch.device("cpu")


def predict(
    run: str | Path,
    data: Any = None,
    *,
    root: str | Path | None = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """The table of `predictions.csv` for `data`, which is by default what the run trained on.

    Tables are read with the run's columns and encodings, and need no labels.
    """
    folder = Path(run).expanduser()
    result = read_result(folder)
    if out is not None:
        out = Path(out).expanduser()
        _check_replaceable(out, folder)
    settings = _settings_of(result)
    with damage_explained(folder):
        weights = load_file(folder / "weights.safetensors")
        scaling = Scaling.from_tensors(load_file(folder / "scaling.safetensors"))
    if data is None or result["data"]["derived_features"]:
        state = load_as_trained(result, data, root)
        dataset, size = state.require("dataset"), result["chosen"].get("batch_size")
        problem = problem_of(dataset, state.require("split"), settings.scaling, _CPU, size)
    else:
        dataset = load_new_data(result, data, root)
        problem = _unlabelled_problem(dataset, settings, scaling, result)
    with seeded(result["seed"], _CPU):
        if Fingerprints(dataset).of_graph == result["data"]["graph_fingerprint"]:
            objective = settings.restore(problem, weights)
        else:
            known = lambda: _known_pairs(folder, dataset)  # noqa: E731  (only VGCN reads them)
            objective = settings.carry_over(problem, weights, result["chosen"], known)
        objective.model.eval()
        with torch.no_grad():
            probabilities = prior_adjusted(
                objective.predict(final=True), result["chosen"].get("class_factors")
            )
    if out is not None:
        _write(prediction_table(dataset, probabilities, for_spreadsheets=True), out)
    return prediction_table(dataset, probabilities, for_spreadsheets=False)


def _settings_of(result: Mapping[str, Any]) -> ModelSettings:
    config = result["config"]
    if "graph_fingerprint" not in result["data"]:
        raise RunFolderError(
            "This run does not record how its features were scaled. Train it again."
        )
    asked = configure(config["model"], None, config["settings"]).variants[0]
    return asked.with_chosen(result["chosen"])


def _unlabelled_problem(
    dataset: Dataset, settings: ModelSettings, scaling: Scaling, result: Mapping[str, Any]
) -> Problem:
    assert dataset.features is not None
    nobody = torch.empty(0, dtype=torch.int64)
    return Problem(
        dataset.graph,
        scaling(dataset.features),
        dataset.labels,
        nobody,
        dataset.num_classes,
        Validation(nobody, nobody, result["metric"]),
        batch_size=choose_batch_size(settings, size_of(dataset, _CPU)),
        molecules=dataset.molecules,
        strengths=dataset.strengths,
    )


def _known_pairs(folder: Path, dataset: Dataset) -> tuple[pd.DataFrame, np.ndarray]:
    """The run's pairs whose ends are still there, by their new places; and which nodes it knew."""
    with damage_explained(folder):
        old_ids = pa.array(read_predictions(folder).iloc[:, 0])
        pairs = read_pairs(folder, old_ids)
    ids = pa.array(np.arange(dataset.num_nodes)) if dataset.node_ids is None else dataset.node_ids
    place = pc.index_in(old_ids.cast(pa.string()), ids.cast(pa.string())).fill_null(-1).to_numpy()
    pairs = pairs.assign(source=place[pairs["source"]], target=place[pairs["target"]])
    is_known = np.isin(np.arange(dataset.num_nodes), place)
    return pairs[(pairs["source"] >= 0) & (pairs["target"] >= 0)], is_known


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
