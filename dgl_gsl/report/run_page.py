"""The page of one run, made from its folder alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl.pipeline.config import label_of
from dgl_gsl.pipeline.run_folder import damage_explained
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.report.charts import COLOURS, Series, chart
from dgl_gsl.report.data_summary import describe_columns, meaningless_columns
from dgl_gsl.report.members import member_summary
from dgl_gsl.report.neighbourhoods import most_changed
from dgl_gsl.report.pages import METRIC_NAMES, PAGE, render, write_files
from dgl_gsl.report.ranking import top_of_ranking

_EDGES_LISTED = 15


def write_report(run: str | Path) -> Path:
    saved = SavedRun(run)
    result, history, audit = saved.record, saved.table("history"), None
    if saved.has_table("edges") and not (edges := saved.table("edges")).empty:
        with damage_explained(saved.folder):
            audit = _audit(edges, saved.table("predictions"), result)
    part = "test" if result["test"] else "val"
    scores, classes = result[part], result["data"]["classes"]
    page = render(
        "run.html",
        result=result,
        label=label_of(result["config"]),
        part={"test": "test", "val": "validation"}[part],
        scores=scores,
        metric_names=METRIC_NAMES,
        classes=classes,
        confusion=scores.get("confusion"),
        charts=[*_curves(history, METRIC_NAMES[result["metric"]]), *_calibration(scores)],
        columns=describe_columns(result.get("reading"), "notices" in result),
        audit=audit,
        members=member_summary([result]),
        left_out=meaningless_columns([result]),
        top=top_of_ranking(saved),
    )
    return write_files(saved.folder, {PAGE: page})


def _curves(history: pd.DataFrame, metric: str) -> list[dict[str, Any]]:
    def lines(**columns: str) -> list[Series]:
        known = {name: history[["epoch", column]].dropna() for name, column in columns.items()}
        return [Series(name, *table.to_numpy().T) for name, table in known.items() if len(table)]

    losses = lines(training="loss", validation="val_log_loss")
    scores = lines(validation="val_score")
    return [
        chart("Loss", "Epoch", "Loss", losses),
        *([chart(metric, "Epoch", metric, scores)] if scores else []),
    ]


def _calibration(scores: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not scores.get("reliability"):
        return []
    confidence, right, _ = np.transpose(scores["reliability"])
    series = [
        Series("ideal", [0, 1], [0, 1], "guide"),
        Series("this model", confidence, right, "dots"),
    ]
    return [chart("Calibration", "Stated confidence", "Share that were right", series)]


def _audit(
    edges: pd.DataFrame, predictions: pd.DataFrame, result: Mapping[str, Any]
) -> dict[str, Any]:
    edges = edges.dropna(subset="real_probability")
    lists = [edges[edges["observed"] == flag] for flag in (1, 0)]
    class_of = pd.Series(predictions.iloc[:, 1].to_numpy(), predictions.iloc[:, 0].to_numpy())
    classes = result["data"]["classes"]
    if class_of.dtype.kind == "f":
        class_of, classes = class_of.map("{:.4g}".format), []
    colour_of = dict(zip(classes, COLOURS, strict=False)) if len(classes) <= len(COLOURS) else {}
    bins, spreads = np.linspace(0, 1, 21), []
    for title, pairs in zip(("Links in the data", "Candidate links"), lists, strict=True):
        counts = Series(
            title, bins[1:] - 0.025, np.histogram(pairs["real_probability"], bins)[0], "bars"
        )
        spreads += (
            [chart(title, "Probability that the link is real", "Links", [counts])]
            if len(pairs)
            else []
        )
    rows = [
        [
            (u, class_of[u], v, class_of[v], p)
            for u, v, p in pairs[["source", "target", "real_probability"]]
            .head(_EDGES_LISTED)
            .to_numpy()
        ]
        for pairs in lists
    ]
    return {
        "share": result.get("audit", {}).get("estimated_fake_share"),
        "is_partial": result["data"]["pairs"] > len(lists[0]),
        "charts": spreads,
        "lists": dict(zip(("Most suspect links", "Likeliest missing links"), rows, strict=True)),
        "neighbourhoods": most_changed(edges, class_of, colour_of),
        "colours": colour_of,
    }
