"""How a node is shown: by its display name and its id, with what the run predicts for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.report.charts import COLOURS
from dgl_gsl.report.tables import prediction_label

_GREY = "#888888"


class Shown(NamedTuple):
    """`name` and `predicted` are "" where there is none."""

    id: str
    name: str
    predicted: str
    colour: str


@dataclass(frozen=True)
class Showing:
    """Call it on an id. `names` and `predicted` are by id, and `colours` by class."""

    names: pd.Series
    predicted: pd.Series | None = None
    colours: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, run: SavedRun) -> "Showing":
        if not (run.has_model and run.has_table("edges")):
            return cls(run.display_names())
        table, classes = run.table("predictions"), run.record["data"]["classes"]
        predicted = table.iloc[:, 1].set_axis(table.iloc[:, 0])
        has_colours = predicted.dtype.kind not in "fi" and len(classes) <= len(COLOURS)
        colours = dict(zip(classes, COLOURS, strict=False)) if has_colours else {}
        return cls(run.display_names(), predicted, colours)

    def __call__(self, node: str) -> Shown:
        name = self.names.get(node, "")
        predicted = "" if self.predicted is None else prediction_label(self.predicted[node])
        return Shown(node, name * (name != node), predicted, self.colours.get(predicted, _GREY))
