"""From tables to a dataset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dgl_gsl.data.arrays import as_graph
from dgl_gsl.data.attributed import unpacked
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.sheets.columns import read_columns
from dgl_gsl.data.sheets.edges import read_edges
from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.ids import NodeIds
from dgl_gsl.data.sheets.sheet import Sheet
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.errors import DataError

_TOTALS = ("total", "totals", "grand total", "sum")


def load_tables(tables: Tables, earlier: Mapping[str, Any] | None = None) -> Dataset:
    """Given an `earlier` dataset's `reading`, its encodings are used, and no label is read."""
    tables, notices = unpacked(tables)  # a graph or a file of one may stand for both tables
    sheet = read_sheet(tables.nodes, "nodes", [tables.id])
    if len(sheet.column(tables.id)) == 0:
        raise DataError(f"{sheet.name} has a header and no rows.")
    ids = NodeIds(sheet, tables.id)
    if ids.text[-1].as_py().casefold().rstrip(":") in _TOTALS and _ends_unlabelled(sheet, tables):
        is_last = np.arange(len(ids.text)) == len(ids.text) - 1
        sheet.refuse(is_last, tables.id, "looks like a row of totals. Remove it, or move it up.")
    columns = read_columns(sheet, tables, earlier)
    about_nodes = columns.pop("reading")
    pairs, strengths, about_edges = read_edges(tables, ids, about_nodes["decimal_mark"])
    is_file = isinstance(tables.nodes, str | Path)
    return Dataset(
        _name_of(Path(tables.nodes)) if is_file else "tables",
        as_graph(pairs, len(ids.text)),
        node_ids=ids.text,
        strengths=strengths,
        reading={"columns": tables.columns(), **about_nodes, **about_edges},
        notices=(*notices, *columns.pop("notices", ())),
        **columns,
    )


def _ends_unlabelled(sheet: Sheet, tables: Tables) -> bool:
    return not sheet.has(tables.label) or not sheet.text(tables.label)[-1].as_py()


def _name_of(path: Path) -> str:
    stem = path.name.partition(".")[0]
    return path.resolve().parent.name if stem.lower() == "nodes" else stem
