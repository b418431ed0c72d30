"""All that a run's folder and its model can say about one node."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.errors import DataError, SettingError, require_known, require_setting
from dgl_gsl.pipeline.explaining.weights import Weights, weigh
from dgl_gsl.pipeline.prediction_data import own_data
from dgl_gsl.pipeline.run_folder import damage_explained
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.stored_audit import doubted_below

_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `explain` returns.

    `prediction`, `suspicion` and `label` are the node's rows of the folder's tables, or None.

    `suspicion` also has the node's `rank`. `links` are its suspect or unexpected rows of
    `edges.csv`, with the other end as `node`. An audit's folder has no `weights`.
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
    node = str(table.iloc[row, 0])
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
    weights = weigh(saved, own_data(saved, data, root), table.iloc[:, 1], row, about, top)
    return replace(explanation, weights=weights)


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
    edges = edges[
        (edges["observed"] == 1) & (edges["real_probability"] < doubted_below(run.record))
    ]
    others = edges["source"].where(edges["source"] != node, edges["target"])
    found = {"node": others, "name": [names.get(other, "") for other in others]}
    found |= {"real_probability": edges["real_probability"], "reason": edges.get("reason", "")}
    return pd.DataFrame(found).reset_index(drop=True)
