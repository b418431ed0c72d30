"""What a page shows of an audit, from the folder's tables."""

from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.stored_audit import doubted_below
from dgl_gsl.report.audit import Wording
from dgl_gsl.report.charts import Series, chart
from dgl_gsl.report.neighbourhoods import most_changed
from dgl_gsl.report.nodes import Showing

ROWS = 10


def audit_section(run: SavedRun, show: Showing) -> dict[str, Any] | None:
    """None if the folder lists no pair."""
    if not run.has_table("edges") or (edges := run.table("edges")).empty:
        return None
    edges, wording = edges.dropna(subset="real_probability"), Wording.of(run.record.get("audit"))
    real, is_observed = edges["real_probability"].to_numpy(), edges["observed"].to_numpy() == 1
    lists = {"Links in the data": is_observed, "Candidate links": ~is_observed}
    axis = "Probability that the link is real" if wording.is_stated else "How expected the link is"
    suspects, missing = (edges.iloc[np.flatnonzero(x)[:ROWS]] for x in lists.values())
    nodes = run.table("suspect_nodes") if run.has_table("suspect_nodes") else pd.DataFrame()
    own = run.table("scored_pairs") if run.has_table("scored_pairs") else pd.DataFrame()
    return {
        "wording": wording,
        "is_partial": run.record["data"]["pairs"] > is_observed.sum(),
        "suspects": _pairs(suspects, show),
        "missing": _pairs(missing[missing["real_probability"] > 0], show),
        "own": _pairs(own.head(ROWS), show),
        "own_count": len(own),
        "nodes": [x | {"node": show(x["node"])} for x in nodes.head(ROWS).to_dict("records")],
        "charts": [_spread(title, axis, real[x]) for title, x in lists.items() if x.any()],
        "neighbourhoods": most_changed(edges, show, doubted_below(run.record)),
        "colours": show.colours,
    }


def _pairs(table: pd.DataFrame, show: Showing) -> list[dict[str, Any]]:
    rows = table.to_dict("records")
    return [row | {end: show(row[end]) for end in ("source", "target")} for row in rows]


def _spread(title: str, axis: str, values: np.ndarray) -> dict[str, Any]:
    counts, bins = np.histogram(values, 20, (0, 1))
    return chart(title, axis, "Links", [Series(title, bins[1:] - 0.025, counts, "bars")])
