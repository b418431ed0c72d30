"""From tables to a dataset."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dgl_gsl.data.arrays import as_graph
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.labels import suited_metric
from dgl_gsl.data.sheets.edges import read_edges
from dgl_gsl.data.sheets.encoding import encode, fit_encodings
from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.ids import NodeIds
from dgl_gsl.data.sheets.labels import MOST_CLASSES, read_labels, read_split
from dgl_gsl.data.sheets.numbers import Numbers
from dgl_gsl.data.sheets.sheet import Sheet, plain_name
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.errors import DataError

_TOTALS = ("total", "totals", "grand total", "sum")


def load_tables(tables: Tables, earlier: Mapping[str, Any] | None = None) -> Dataset:
    """Given an `earlier` dataset's `reading`, its encodings are used, and no label is read."""
    sheet = read_sheet(tables.nodes, "nodes", [tables.id])
    if len(sheet.column(tables.id)) == 0:
        raise DataError(f"{sheet.name} has a header and no rows.")
    ids, split = NodeIds(sheet, tables.id), sheet.optional(tables.split, "split")
    if ids.text[-1].as_py().casefold().rstrip(":") in _TOTALS and _ends_unlabelled(sheet, tables):
        is_last = np.arange(len(ids.text)) == len(ids.text) - 1
        sheet.refuse(is_last, tables.id, "looks like a row of totals. Remove it, or move it up.")
    if earlier is None:
        for header in (*tables.columns()["ignore"], *tables.columns()["categorical"]):
            sheet.column(header)
        taken = set(map(plain_name, (tables.id, tables.label, split, *tables.columns()["ignore"])))
        headers = [header for key, header in sheet.headers.items() if key not in taken]
        labels, class_names = read_labels(sheet, tables.label)
        splits = () if split is None else read_split(sheet, split, labels)
        numbers = Numbers(sheet, headers)
        encodings = fit_encodings(sheet, numbers, headers, tables.columns()["categorical"])
    else:
        labels, class_names, splits = torch.full((len(ids.text),), -1), (), ()
        encodings = earlier["encodings"]
        headers = [encoding["header"] for encoding in encodings if encoding["kind"] == "number"]
        numbers = Numbers(sheet, headers, earlier["decimal_mark"])
    features = encode(sheet, numbers, encodings)
    pairs, strengths, about_edges = read_edges(tables, ids, numbers.mark)
    is_file = isinstance(tables.nodes, str | Path)
    dataset = Dataset(
        _name_of(Path(tables.nodes)) if is_file else "tables",
        as_graph(pairs, len(labels)),
        None if features is None else torch.from_numpy(features),
        labels,
        class_names,
        splits,
        node_ids=ids.text,
        strengths=strengths,
        reading={
            "columns": tables.columns(),
            "encodings": encodings,
            "decimal_mark": numbers.mark,
            **about_edges,
        },
    )
    return (
        dataset if earlier else replace(dataset, metric=suited_metric(labels, splits, MOST_CLASSES))
    )


def _ends_unlabelled(sheet: Sheet, tables: Tables) -> bool:
    return not sheet.has(tables.label) or not sheet.text(tables.label)[-1].as_py()


def _name_of(path: Path) -> str:
    stem = path.name.partition(".")[0]
    return path.resolve().parent.name if stem.lower() == "nodes" else stem
