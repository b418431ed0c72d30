"""Makes and writes the tables of a run folder."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.ops.pairs import decode
from dgl_gsl.pipeline.audit_tables import PairTable, node_table
from dgl_gsl.pipeline.label_table import has_label_table, label_table
from dgl_gsl.pipeline.node_names import Namer
from dgl_gsl.pipeline.ranking import Ranked
from dgl_gsl.pipeline.run_folder import DISPLAY_NAMES, LABELS, SUSPECT_NODES, Writer
from dgl_gsl.pipeline.spreadsheet_text import as_text
from dgl_gsl.pipeline.state import State
from dgl_gsl.structure.distribution import EdgeDistribution
from dgl_gsl.tasks import Categorical
from dgl_gsl.training import ElboObjective, Finish
from dgl_gsl.training.mixture import Mixture
from dgl_gsl.transforms import EdgeChanges


def table_writers(state: State) -> dict[str, Writer]:
    """Each table is made only when it is written, so that one at a time is in memory."""
    dataset, fit = state.require("dataset"), state.require("fit")
    given = dataset, fit.probabilities, fit.finish, Ranked.of_data(dataset, state.require("split"))
    tables: dict[str, Callable[[], pd.DataFrame]] = {
        "predictions.csv": partial(prediction_table, *given, for_spreadsheets=True),
        "history.csv": lambda: pd.DataFrame(fit.history).drop(columns="lower_is_better"),
    }
    if has_label_table(state):
        tables[LABELS] = partial(label_table, state, for_spreadsheets=True)
    edges, objective = None, state.objective
    if isinstance(objective, Mixture):
        objective = objective.members.get("vgcn")
    if (posterior := getattr(objective, "edge_posterior", None)) is not None:
        pairs = posterior.support.keys, posterior.support.observed
        edges = PairTable(*pairs, partial(_probabilities, posterior), state.audit)
        tables["uncertainty.csv"] = partial(
            _uncertainty, cast(ElboObjective, objective), Namer.of(dataset)
        )
    elif (prior := state.prior) is not None:
        edges = PairTable.of_audit(prior.audit, np.asarray(prior.probabilities))
    writers = {name: partial(write_csv, make) for name, make in tables.items()}
    return graph_writers(state, edges) | writers


def graph_writers(state: State, edges: PairTable | None) -> dict[str, Writer]:
    """The tables that need no model: the audit's, a corruption's, and the display names."""
    dataset, tables = state.require("dataset"), dict[str, Callable[[], pd.DataFrame]]()
    name, whole = Namer.of(dataset), dict[str, Writer]()
    if edges is not None:
        tables["edges.csv"] = partial(edges.ranked, name)
        if edges.is_huge:
            as_written = Namer.of(dataset, for_spreadsheets=False)
            whole["edges.parquet"] = partial(edges.write_parquet, as_written)
    if state.audit is not None and len(state.audit.node_suspicion):
        tables[SUSPECT_NODES] = partial(node_table, state.audit, name)
    if state.changes is not None:
        tables["changes.csv"] = partial(_changes, state.changes, name)
    if dataset.display_names is not None:
        tables[DISPLAY_NAMES] = partial(_display_names, np.arange(dataset.num_nodes), name)
    return {name: partial(write_csv, make) for name, make in tables.items()} | whole


def write_csv(make_table: Callable[[], pd.DataFrame], path: Path) -> None:
    """Arrow formats numbers several times faster than pandas, but would quote the header."""
    table = make_table()
    rows = pa.Table.from_pandas(table.set_axis(range(table.shape[1]), axis=1), preserve_index=False)
    with path.open("wb") as file:
        table.head(0).to_csv(file, index=False, lineterminator="\n")
        pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=False))


def prediction_table(
    dataset: Dataset, scores: Tensor, finish: Finish, ranked: Ranked | None, for_spreadsheets: bool
) -> pd.DataFrame:
    probabilities, names = scores.numpy(), pa.array(dataset.class_names, pa.string())
    names = np.array((as_text(names) if for_spreadsheets else names).to_pylist(), dtype=object)
    ids = Namer.of(dataset, for_spreadsheets)(np.arange(len(probabilities)))
    leading = {"node" if dataset.molecules is None else "graph": ids}
    if ranked is not None:
        return pd.DataFrame(leading | ranked.columns(scores))
    leading |= finish.task.columns(scores, names, finish.votes(scores))
    if (interval := finish.interval(scores)) is not None:
        ends = {"low": interval[0].numpy(), "high": interval[1].numpy()}
        name = (
            "prediction" if dataset.molecules is None else _class_headers(names, leading | ends)[0]
        )
        return pd.DataFrame(leading | {name: probabilities[:, 0]} | ends)
    by_class = pd.DataFrame(probabilities, columns=_class_headers(names, leading), copy=False)
    return pd.concat([pd.DataFrame(leading), by_class], axis=1)


def _class_headers(names: np.ndarray, taken: Collection[str]) -> list[str]:
    """A class that is named like another column gets `class_` in front, until it is unique."""

    def free(name: str) -> str:
        while name in taken or name in names:
            name = f"class_{name}"
        return name

    return [free(name) if name in taken else name for name in names]


@torch.no_grad()
def _probabilities(posterior: EdgeDistribution, places: np.ndarray) -> np.ndarray:
    return posterior.logits(torch.from_numpy(places)).sigmoid().cpu().numpy()


def _uncertainty(objective: ElboObjective, name: Namer) -> pd.DataFrame:
    total, from_graph = (x.cpu().numpy() for x in objective.uncertainty())
    table = pd.DataFrame(
        {"node": name(np.arange(len(total))), "entropy": total, "graph_uncertainty": from_graph}
    )
    return table if isinstance(objective.model.task, Categorical) else table.drop(columns="entropy")


def _display_names(nodes: np.ndarray, name: Namer) -> pd.DataFrame:
    return pd.DataFrame({"node": name(nodes), **name.named({"name": nodes})})


def _changes(changes: EdgeChanges, name: Namer) -> pd.DataFrame:
    source, target = map(name, decode(np.append(changes.added, changes.removed)))
    change = np.repeat(["added", "removed"], [len(changes.added), len(changes.removed)])
    return pd.DataFrame({"source": source, "target": target, "change": change})
