"""One table of nodes: which column holds its ids, and what its name says of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dgl_gsl.data.sheets.cells import option
from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.headers import Wanted
from dgl_gsl.data.sheets.names import NUMBER, is_id_header, usual_id, words_of
from dgl_gsl.data.sheets.sheet import Sheet, is_empty, plain_name
from dgl_gsl.data.sheets.tables import NODE_ROLES, Tables, choices_in, listed
from dgl_gsl.errors import DataError

_TOTALS = ("total", "totals", "grand total", "sum")
_ABOUT_LABELS = {"label", "labels", "target", "targets", "class", "classes", "y"}
_ABOUT_THE_SAME_NODES = _ABOUT_LABELS | {
    *("feature", "features", "feats", "attributes", "embeddings", "split", "splits"),
    *("train", "val", "valid", "validation", "test"),
}


@dataclass(frozen=True)
class NodeTable:
    sheet: Sheet
    id: str
    name: str  # its kind, or the stem of its file


def read_node_table(source: Any, name: str, tables: Tables) -> NodeTable:
    sheet = read_sheet(source, "nodes", Wanted(choices_in(tables.id), kind=name))
    if len(sheet) == 0:
        raise DataError(f"{sheet.name} has a header and no rows.")
    header = _id_header(sheet, name, tables)
    if not sheet.has(header) and sheet.row_labels is not None:
        sheet = sheet.with_column(header, sheet.row_labels)
    others = [other for other in sheet.headers.values() if other != header]
    holds_labels = not sheet.has_header or is_about_labels(name)
    if len(others) == 1 and holds_labels and not tables.names_column("label"):
        named = {plain_name(x) for role in NODE_ROLES for x in listed(getattr(tables, role))}
        sheet = sheet if plain_name(others[0]) in named else sheet.renamed({others[0]: "label"})
    is_labelled = sheet.has(tables.label) and not is_empty(sheet.column(tables.label))[-1].as_py()
    refuse_totals(sheet, header, is_labelled)
    return NodeTable(sheet, header, name)


def refuse_totals(sheet: Sheet, header: str, is_last_complete: bool) -> None:
    last = sheet.take(np.array([len(sheet) - 1]))
    if not is_last_complete and last.text(header)[0].as_py().casefold().rstrip(":") in _TOTALS:
        last.refuse([True], header, "looks like a row of totals. Remove it, or move it up.")


def is_about_labels(name: str) -> bool:
    return not _ABOUT_LABELS.isdisjoint(words_of(name))


def adds_columns(name: str) -> bool:
    """Whether a file of this name says more of another table's nodes, as labels.csv does."""
    return not _ABOUT_THE_SAME_NODES.isdisjoint(words_of(name))


def starts_with_numbers(column: pa.ChunkedArray) -> bool:
    return all(NUMBER.fullmatch(str(cell)) for cell in column[:100].to_pylist())


def _id_header(sheet: Sheet, kind: str, tables: Tables) -> str:
    names, headers = choices_in(tables.id), list(sheet.headers.values())
    for header in map(sheet.header_for, names):
        if sheet.has(header) or (header == "1" and sheet.row_labels is not None):
            return sheet.headers.get(plain_name(header), header)
    if not tables.names_column("id") or len(names) > 1 or len(tables.node_tables()) > 1:
        if usual := usual_id(headers, kind):
            return usual
        is_name = plain_name(headers[0]) == "name" and not starts_with_numbers(
            sheet.column(headers[0])
        )
        is_bare = not sheet.has_header and not sheet.header_in_doubt and len(headers) <= 2
        if sheet.row_labels is not None and not starts_with_numbers(sheet.row_labels):
            return "id"
        if is_id_header(headers[0]) or is_name or is_bare:
            return headers[0]
    cells = headers if sheet.has_header else sheet.first_row()
    by_name = f"--columns {option('id', cells[0])}"
    cure = by_name if sheet.has_header and sheet.row_labels is None else "--columns id=1"
    if not sheet.has_header and not NUMBER.fullmatch(cells[0]):
        cure += f" if the first row is a node, or {by_name} if it is a header"
    raise DataError(
        f"{sheet.name}: no header names the column {tables.id!r}. It starts with: "
        f"{', '.join(cells[:12])}. Say which column holds the ids, as in {cure}"
    )
