"""Weighs each kind of cause of one node's prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl.evidence.tokens import remembering_cells
from dgl_gsl.ops.pairs import contains, encode, pairs_of
from dgl_gsl.pipeline.explaining import causes
from dgl_gsl.pipeline.explaining.part import FrozenModel, Part
from dgl_gsl.pipeline.explaining.search import heaviest
from dgl_gsl.pipeline.node_names import ids_of
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.state import State
from dgl_gsl.tasks import Regression

_NEGLIGIBLE = 1e-6  # of the prediction, as float32 can tell no less


@dataclass(frozen=True, eq=False)
class Weights:
    """The last column of each frame is `weight`: how far `score` falls without that one thing.

    about: the class or tag whose probability is the score; None for a number.
    score: the model's, with the node's own label hidden, on the `nodes_used` nearest nodes.
    without: the score with no `links`, and with no `columns`, where there are any.
    neighbours: `node`, `name`, `prediction`, and `observed`: 0 if the model added the link.
    labelled_nodes: training nodes, with their `label`. Unless the model `reads_labels` as it
        predicts, they weigh by their links alone. A corrected or guessed label says so.
    """

    about: str | None
    score: float
    nodes_used: int
    is_training_node: bool
    reads_labels: bool
    without: dict[str, float]
    neighbours: pd.DataFrame
    columns: pd.DataFrame
    words: pd.DataFrame
    labelled_nodes: pd.DataFrame


@remembering_cells()
def weigh(
    run: SavedRun, state: State, predicted: pd.Series, row: int, about: str | None, top: int
) -> Weights:
    """`state` has the run's own data, and `predicted` the prediction for each of its rows."""
    data = state.require("dataset")
    if about is None and data.task.is_exclusive:  # a moved threshold may pass over the likeliest
        about = data.class_names[1] if data.only_positives else predicted.iloc[row]
    output = data.class_names.index(about) if about else int(run.predictions()[1][row].argmax())
    ids = ids_of(data)
    model = FrozenModel(run, state, run.used_pairs(ids), row)
    part, near = model.whole.around(row, model.width)
    node = int(np.searchsorted(part.nodes, row))
    # In a ranking, the other training nodes only stood in for negatives.
    is_labelled = part.labels == 1 if data.only_positives else data.task.is_labelled(part.labels)
    part = part.without_labels(np.array([node]))

    def score_on(parts: list[Part]) -> float:
        return float(np.mean([float(model(x)[node, output]) for x in parts]))

    def weighed(kind: causes.Causes, describe: Callable[[Any], Any], headers: str) -> pd.DataFrame:
        found = heaviest(lambda at: score - score_on(kind.removed(at)), len(kind.items), top)
        order = sorted(found, key=lambda index: -abs(found[index]))[:top]
        order = [index for index in order if abs(found[index]) > _NEGLIGIBLE * abs(score)]
        rows = [(*describe(kind.items[index]), found[index]) for index in order]
        return pd.DataFrame(rows, columns=[*headers.split(), "weight"])

    def named(other: int) -> tuple[str, str]:
        names, at = data.display_names, part.nodes[other]
        return ids[at].as_py(), "" if names is None else names[at].as_py()

    def neighbour(other: int) -> tuple[Any, ...]:
        is_observed = contains(pairs_of(part.dataset.graph), encode([node], [other]))[0]
        return *named(other), predicted.iloc[part.nodes[other]], int(is_observed)

    def labelled_node(other: int) -> tuple[str, ...]:
        at, label = part.nodes[other], _label(part, other)
        if not state.require("split").train[at]:
            label += " (guessed)"
        elif data.task.is_exclusive and part.labels[other] != data.labels[at]:
            label += " (corrected)"
        return *named(other), label

    score, others = score_on([part]), np.flatnonzero(is_labelled)
    links, columns = causes.links(part, node, near), causes.columns(part, node, near)
    labelled = causes.labelled_nodes(part, others[others != node], near, model.reads_labels)
    kinds = {name: x for name, x in (("links", links), ("columns", columns)) if len(x.items)}
    return Weights(
        None if isinstance(data.task, Regression) else data.class_names[output],
        score,
        len(part.nodes),
        bool(is_labelled[node]),
        model.reads_labels,
        {name: score_on(x.removed(np.arange(len(x.items)))) for name, x in kinds.items()},
        weighed(links, neighbour, "node name prediction observed"),
        weighed(columns, tuple, "column value"),
        weighed(causes.words(part, node), tuple, "column word"),
        weighed(labelled, labelled_node, "node name label"),
    )


def _label(part: Part, node: int) -> str:
    data, label = part.dataset, part.labels[node]
    if isinstance(data.task, Regression):
        return f"{float(label[0]):.6g}"
    is_given = data.task.as_rows(label[None], data.num_classes)[0] > 0
    return "|".join(np.array(data.class_names)[is_given.numpy()])
