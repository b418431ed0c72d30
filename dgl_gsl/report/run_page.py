"""The page of one run or audit, made from its folder alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl.pipeline.config import label_of
from dgl_gsl.pipeline.run_folder import damage_explained
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.report.audit_section import ROWS, audit_section
from dgl_gsl.report.charts import Series, chart
from dgl_gsl.report.data_summary import describe_columns, meaningless_columns
from dgl_gsl.report.members import member_summary
from dgl_gsl.report.nodes import Showing
from dgl_gsl.report.pages import METRIC_NAMES, PAGE, render, write_files
from dgl_gsl.report.ranking import top_of_ranking


def write_report(run: str | Path) -> Path:
    """Write `report.html` into the folder of a run, or of an audit."""
    saved = SavedRun(run)
    with damage_explained(saved.folder):
        result, show = saved.record, Showing.of(saved)
        shared = {
            "result": result,
            "columns": describe_columns(result.get("reading"), "notices" in result),
            "audit": audit_section(saved, show),
        }
        page = _run_page(saved, show, shared) if saved.has_model else render("audit.html", **shared)
    return write_files(saved.folder, {PAGE: page})


def _run_page(saved: SavedRun, show: Showing, shared: Mapping[str, Any]) -> str:
    result, history = saved.record, saved.table("history")
    part = "test" if result["test"] else "val"
    scores, classes = result[part], result["data"]["classes"]
    return render(
        "run.html",
        **shared,
        label=label_of(result["config"]),
        part={"test": "test", "val": "validation"}[part],
        scores=scores,
        metric_names=METRIC_NAMES,
        classes=classes,
        confusion=scores.get("confusion"),
        charts=[*_curves(history, METRIC_NAMES[result["metric"]]), *_calibration(scores)],
        labels=_doubted_labels(saved, show),
        members=member_summary([result]),
        left_out=meaningless_columns([result]),
        top=top_of_ranking(saved),
    )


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


def _doubted_labels(saved: SavedRun, show: Showing) -> list[dict[str, Any]]:
    if not saved.has_table("labels"):
        return []
    rows = saved.table("labels").head(ROWS).rename(columns={"graph": "node"}).to_dict("records")
    return [row | {"node": show(row["node"])} for row in rows]
