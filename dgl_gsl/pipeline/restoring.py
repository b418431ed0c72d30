"""The state of a finished run, from its folder and its data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from safetensors.torch import load_file

from dgl_gsl.ops.pairs import encode
from dgl_gsl.pipeline.problems import problem_of
from dgl_gsl.pipeline.run_folder import damage_explained
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.steps.evaluate import Evaluate
from dgl_gsl.pipeline.steps.train import Train
from dgl_gsl.pipeline.table_readers import read_pairs, read_predictions
from dgl_gsl.repair import EdgeAudit
from dgl_gsl.training import Epoch, Fit
from dgl_gsl.training.devices import seeded


def restored(state: State, train: Train) -> State:
    """`state` has the data, and the `folder` and `result` of the run that `train` made from it."""
    folder, result = state.require("folder"), state.require("result")
    dataset, chosen = state.require("dataset"), result["chosen"]
    settings = train.config.variants[0].with_chosen(chosen)
    given = dataset, state.require("split"), settings.scaling, train.device
    problem = problem_of(*given, chosen.get("batch_size"))
    with damage_explained(folder):
        weights = load_file(folder / "weights.safetensors")
        history = _read_history(folder, problem.validation.lower_is_better)
        table = read_predictions(folder)
        ids, table = pa.array(table.iloc[:, 0]), table.iloc[:, -dataset.num_classes :]
        audit = _audit_of(read_pairs(folder, ids), result["audit"]) if "audit" in result else None
    with seeded(state.seed, train.device):
        objective = settings.restore(problem, weights)
    objective.model.to(train.device).eval()
    probabilities = torch.from_numpy(np.array(table, dtype=np.float32, order="C"))
    score, log_loss = problem.validation.score(probabilities)
    best = replace(history[result["best_epoch"] - 1], val_score=score, val_log_loss=log_loss)
    trained = replace(
        state,
        features=problem.features,
        scaling=problem.scaling,
        model=objective.model,
        objective=objective,
        fit=Fit(history, best, probabilities, class_factors=chosen.get("class_factors")),
        chosen=chosen,
        audit=audit,
    )
    return Evaluate()(trained)


def _read_history(folder: Path, lower_is_better: bool) -> list[Epoch]:
    table = pd.read_csv(folder / "history.csv", engine="pyarrow")
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [Epoch(**row, lower_is_better=lower_is_better) for row in rows]


def _audit_of(table: pd.DataFrame, scores: dict[str, float | None]) -> EdgeAudit:
    table = table[table["real_probability"].notna()]
    keys = encode(table["source"], table["target"])
    order = np.argsort(keys)
    observed = torch.from_numpy(table["observed"].to_numpy(bool)[order])
    real = torch.from_numpy(table["real_probability"].to_numpy(np.float64)[order])
    return EdgeAudit(keys[order], observed, real, scores["estimated_fake_share"])
