"""The page of a comparison, with its table as CSV and as Markdown."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from dgl_gsl.evaluation import is_error
from dgl_gsl.pipeline.spreadsheet_text import as_text
from dgl_gsl.report.charts import Series, chart
from dgl_gsl.report.pages import METRIC_NAMES, PAGE, render, write_files
from dgl_gsl.report.tables import interval_summary, score_grid

TABLE_FILES = ("table.csv", "table.md")


def write_comparison(results: Sequence[Mapping[str, Any]], folder: str | Path) -> Path:
    """Write the page and the tables for the `results` of `compare`."""
    grid = score_grid(results)
    scores = pd.DataFrame(
        [
            (model, level, score)
            for model, row in grid.cells.items()
            for level in row
            for score in row[level]
        ],
        columns=["model", "corruption", "score"],
    ).astype({"score": float})
    table = (
        scores.groupby(["model", "corruption"], sort=False)["score"]
        .agg(["mean", "std", "count"])
        .reset_index()
    )
    metric = METRIC_NAMES[results[0]["metric"]]
    title = results[0]["config"]["data"]
    page = render(
        "comparison.html",
        title=title,
        grid=grid,
        intervals=interval_summary(results).splitlines(),
        notices=dict.fromkeys(x for result in results for x in result.get("notices", [])),
        charts=_charts(table.dropna(subset="mean"), metric, not is_error(results[0]["metric"])),
    )
    safe = table.assign(model=as_text(pa.array(table["model"].tolist())).to_pylist())
    texts = (
        safe.rename(columns={"count": "seeds"}).to_csv(index=False, lineterminator="\n"),
        grid.as_markdown() + "\n",
    )
    return write_files(
        Path(folder).expanduser(), {PAGE: page, **dict(zip(TABLE_FILES, texts, strict=True))}
    )


def _charts(table: pd.DataFrame, metric: str, in_percent: bool) -> list[dict[str, Any]]:
    """One for each kind of corruption that has several amounts."""
    parts = table["corruption"].str.extract(r"^([^:]+):([^ ]+)$")
    table = table.assign(kind=parts[0], amount=parts[1].astype(float)).sort_values(
        "amount", kind="stable"
    )
    charts, factor = [], 100 if in_percent else 1
    for kind, rows in table.groupby("kind", sort=False):
        series = [
            Series(
                model,
                own["amount"].tolist(),
                (factor * own["mean"]).tolist(),
                "dots",
                (factor * own["std"].fillna(0)).tolist(),
            )
            for model, own in rows.groupby("model", sort=False)
        ]
        if rows["amount"].nunique() > 1:
            charts.append(
                chart(
                    f"{metric} against corruption",
                    f"Amount of {kind}",
                    f"{metric}, %" if in_percent else metric,
                    series,
                    most=100 if in_percent else math.inf,
                )
            )
    return charts
