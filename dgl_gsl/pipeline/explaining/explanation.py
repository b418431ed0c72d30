"""All that a run's folder and its model can say about one node."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import torch

from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.data import Dataset
from dgl_gsl.errors import DataError, SettingError, require_known, require_setting
from dgl_gsl.ops.pairs import contains, encode, pairs_of
from dgl_gsl.pipeline.explaining import causes
from dgl_gsl.pipeline.explaining.part import FrozenModel, Part
from dgl_gsl.pipeline.explaining.search import heaviest
from dgl_gsl.pipeline.node_names import ids_of
from dgl_gsl.pipeline.prediction_data import own_data
from dgl_gsl.pipeline.run_folder import damage_explained
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.state import State
from dgl_gsl.tasks import Regression

_NEGLIGIBLE = 1e-6  # of the prediction, as float32 can tell no less
_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class Weights:
    """The last column of each frame is `weight`: how far `score` falls without that one thing.

    about: the class or tag whose probability is the score; None for a number.
    score: the model's, with the node's own label hidden, on the `nodes_used` nearest nodes.
    without: the score with no `links`, and with no `columns`, where there are any.
    neighbours: `node`, `name`, `prediction`, and `observed`: 0 if the model added the link.
    labelled_nodes: training nodes, with their `label`.
    """

    about: str | None
    score: float
    nodes_used: int
    is_training_node: bool
    without: dict[str, float]
    neighbours: pd.DataFrame
    columns: pd.DataFrame
    words: pd.DataFrame
    labelled_nodes: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Explanation:
    """`prediction`, `suspicion` and `label` are the node's rows of the folder's tables, or None.

    `suspicion` also has the node's `rank`. `links` are its observed rows of `edges.csv` with a
    `real_probability` under 0.5, with the other end as `node`. An audit's folder has no `weights`.
    """

    node: str
    name: str
    result: dict[str, Any] = field(repr=False)
    prediction: dict[str, Any] | None
    suspicion: dict[str, Any] | None
    label: dict[str, Any] | None
    links: pd.DataFrame | None
    weights: Weights | None = None


@memory_explained("The explanation")
def explain(
    run: str | Path,
    node: str | int,
    data: Any = None,
    *,
    about: str | None = None,
    top: int = 5,
    root: str | Path | None = None,
) -> Explanation:
    """The `top` neighbours, columns, words and labelled nodes behind a prediction.

    `node` is an id, or a display name. `about` names the class or tag to explain, by default the
    predicted one. Give the run's own `data` if it has moved, or was in memory.
    """
    require_setting(top >= 1, "top", top, "1 or more")
    saved = SavedRun(run)
    if "train_graphs" in saved.record["data"]:
        raise SettingError(f"{saved.folder} predicts for whole graphs, and explain is for a node.")
    if about is not None:
        require_known("class", about, saved.record["data"]["classes"] * saved.has_model)
    table = saved.table("predictions" if saved.has_model else "suspect_nodes")
    names = saved.display_names()
    row = _find(str(node), table.iloc[:, 0], names, saved.folder)
    node = table.iloc[row, 0]
    with damage_explained(saved.folder):
        explanation = Explanation(
            node,
            names.get(node, ""),
            saved.record,
            table.iloc[row, 1:].to_dict() if saved.has_model else None,
            _row_of(node, saved, "suspect_nodes"),
            _row_of(node, saved, "labels"),
            _doubted_links(node, saved, names),
        )
    if not saved.has_model:
        return explanation
    state = own_data(saved, data, root)
    weighing = _Weighing(saved, state, table, names, top)
    return replace(explanation, weights=weighing.of(node, about))


def _find(node: str, ids: pd.Series, names: pd.Series, folder: Path) -> int:
    named = [node] if (ids == node).any() else list(names.index[names == node])
    if len(named) == 1:
        return int(np.flatnonzero(ids == named[0])[0])
    if named:
        raise DataError(
            f"{len(named):,} nodes have the name {node!r}. Give an id: "
            f"{', '.join(named[:_MOST_NAMED])}."
        )
    alike = ids[ids.str.lower() == node.lower()].tolist()
    if len(names) and node:
        alike += names[names.str.contains(node, case=False, regex=False)].tolist()
    hint = f"Did you mean {' or '.join(map(repr, alike[:_MOST_NAMED]))}?"
    raise DataError(
        f"{folder} has no node {node!r}. {hint if alike else f'Its ids are like {ids.iloc[0]!r}.'}"
    )


def _row_of(node: str, run: SavedRun, name: str) -> dict[str, Any] | None:
    if not run.has_table(name):
        return None
    table = run.table(name)
    rows = np.flatnonzero(table["node"] == node)
    return {"rank": int(rows[0]) + 1, **table.iloc[rows[0]].to_dict()} if len(rows) else None


def _doubted_links(node: str, run: SavedRun, names: pd.Series) -> pd.DataFrame | None:
    if "audit" not in run.record:
        return None
    edges = run.table("edges")
    edges = edges[(edges["source"] == node) | (edges["target"] == node)]
    edges = edges[(edges["observed"] == 1) & (edges["real_probability"] < 0.5)]
    others = edges["source"].where(edges["source"] != node, edges["target"])
    found = {"node": others, "name": [names.get(other, "") for other in others]}
    found |= {"real_probability": edges["real_probability"], "reason": edges.get("reason", "")}
    return pd.DataFrame(found).reset_index(drop=True)


class _Weighing:
    """`predictions` is the run's table, whose rows are those of the data in `state`."""

    def __init__(
        self, run: SavedRun, state: State, predictions: pd.DataFrame, names: pd.Series, top: int
    ) -> None:
        self._run, self._predictions, self._names, self._top = run, predictions, names, top
        self._data: Dataset = state.require("dataset")
        self._ids, is_train = ids_of(self._data), state.require("split").train
        # In a ranking, the other training nodes only stood in for negatives.
        self._is_labelled = (
            is_train & (self._data.labels == 1) if self._data.only_positives else is_train
        )
        pairs = run.pairs(self._ids) if run.has_table("edges") else None
        self._model = FrozenModel(run, state, pairs)

    def of(self, node: str, about: str | None) -> Weights:
        row, data = pc.index(self._ids, node).as_py(), self._data
        part, near = self._model.whole.around(row)
        centre, output = int(np.searchsorted(part.nodes, row)), self._output(row, about)
        part = part.without_labels(np.array([centre]))

        def score_on(parts: list[Part]) -> float:
            return float(np.mean([float(self._model(x)[centre, output]) for x in parts]))

        score, is_labelled = score_on([part]), self._is_labelled[part.nodes].numpy()
        others = np.setdiff1d(np.flatnonzero(is_labelled), centre)

        def weighed(kind: causes.Causes, describe: Any, headers: str) -> pd.DataFrame:
            found = heaviest(
                lambda at: score - score_on(kind.removed(at)), len(kind.items), self._top
            )
            order = sorted(found, key=lambda index: -abs(found[index]))[: self._top]
            order = [index for index in order if abs(found[index]) > _NEGLIGIBLE * abs(score)]
            rows = [(*describe(kind.items[index]), found[index]) for index in order]
            return pd.DataFrame(rows, columns=[*headers.split(), "weight"])

        def neighbour(other: int) -> tuple[Any, ...]:
            is_observed = contains(pairs_of(part.dataset.graph), encode([centre], [other]))[0]
            predicted = self._predictions.iloc[part.nodes[other], 1]
            return *self._named(part.nodes[other]), predicted, int(is_observed)

        def labelled(other: int) -> tuple[Any, ...]:
            return *self._named(part.nodes[other]), self._label(part.nodes[other])

        kinds = {
            "links": causes.links(part, centre, near),
            "columns": causes.columns(part, centre, near),
        }
        return Weights(
            None if isinstance(data.task, Regression) else data.class_names[output],
            score,
            len(part.nodes),
            bool(self._is_labelled[row]),
            {
                k: score_on(x.removed(np.arange(len(x.items))))
                for k, x in kinds.items()
                if len(x.items)
            },
            weighed(kinds["links"], neighbour, "node name prediction observed"),
            weighed(kinds["columns"], tuple, "column value"),
            weighed(causes.words(part, centre), tuple, "column word"),
            weighed(causes.labelled_nodes(part, others, near), labelled, "node name label"),
        )

    def _output(self, row: int, about: str | None) -> int:
        """A moved threshold can predict a class that is not the most probable."""
        data = self._data
        if about is None and data.only_positives:
            return 1
        if about is None and not data.task.is_exclusive:
            return int(self._run.predictions()[1][row].argmax())
        return data.class_names.index(self._predictions.iloc[row, 1] if about is None else about)

    def _named(self, row: int) -> tuple[str, str]:
        node = self._ids[row].as_py()
        return node, self._names.get(node, "")

    def _label(self, row: int) -> str:
        data, label = self._data, self._data.labels[row]
        if isinstance(data.task, Regression):
            return f"{float(label[0]):.6g}"
        is_given = data.task.as_rows(label[None], data.num_classes)[0] > 0
        return "|".join(data.class_names[index] for index in torch.where(is_given)[0])
