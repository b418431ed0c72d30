"""Which rows of a table are edges, and which a header, a comment or a line of counts."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.cells import option
from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.headers import Wanted, counts_columns
from dgl_gsl.data.sheets.names import names_nodes, usual_ends
from dgl_gsl.data.sheets.nodes import Nodes
from dgl_gsl.data.sheets.samples import distinct_cells, id_columns, whole_numbers
from dgl_gsl.data.sheets.sheet import Sheet, holds
from dgl_gsl.data.sheets.tables import Tables, choices_in
from dgl_gsl.errors import DataError

FROM_ONE = "columns count from 1, as in --columns source=1 target=2"
_MOSTLY = 0.5


def read_edge_rows(source: Any, tables: Tables, nodes: Nodes) -> tuple[Sheet, list[str]]:
    """Also gives notices on the first row."""
    wanted = Wanted(sources=choices_in(tables.source), targets=choices_in(tables.target))
    sheet = _without_comments(read_sheet(source, "edges", wanted), nodes)
    is_in_doubt = sheet.header_in_doubt and not tables.source.isdecimal()
    if is_in_doubt and _starts_with_header(sheet, nodes):
        sheet = sheet.below_first_row()
    _refuse_matrix(sheet)
    if _starts_with_counts(sheet):
        return sheet.take(np.arange(1, len(sheet))), [
            f"{sheet.name}: the first line, {' '.join(sheet.first_row())}, was taken to count the "
            "nodes and the edges. If it is an edge, move it down."
        ]
    return sheet, _notices_on_zero_one(sheet, tables)


def ends_option(source: str, target: str) -> str:
    return f"--columns {option('source', source)} {option('target', target)}"


def _notices_on_zero_one(sheet: Sheet, tables: Tables) -> list[str]:
    """0,1 is both an edge and the header that pandas gives to an array."""
    if not sheet.separator or len(sheet) < 2:
        return []
    if sheet.has_header:
        is_named = "0" in (tables.source, tables.target) and sheet.row_labels is None
        notice = f"{sheet.name}: 0,1 was taken for a header. If it is an edge, {FROM_ONE}"
        return [notice] if is_named else []
    if sheet.separator != "," or not counts_columns(first := sheet.first_row()):
        return []
    second = sheet.take(np.ones(1, int)).first_row()
    if second[:2] != first[:2] and second[0] in ("0", "1", "2"):  # as a list in order goes on
        return []
    return [
        f"{sheet.name}: the first line, {','.join(first)}, was taken for an edge. If it is a "
        "header, add --columns source=0 target=1"
    ]


def _without_comments(sheet: Sheet, nodes: Nodes) -> Sheet:
    """Those that happen to have as many cells as a row."""
    first = next(iter(sheet.columns.values()), None)
    if first is None or not sheet.separator or not holds(first, " "):
        return sheet
    is_comment = np.asarray(pc.match_substring_regex(first, "^[#%] "))
    is_comment = is_comment & ~np.asarray(pc.is_in(first, nodes.every_id().text))
    return sheet.take(np.flatnonzero(~is_comment)) if is_comment.mean() < _MOSTLY else sheet


def _refuse_matrix(sheet: Sheet) -> None:
    headers = list(sheet.headers.values())[-len(sheet) :]
    if len(sheet) > 2 and len(sheet.columns) - len(sheet) in (0, 1):
        diagonal = {str(sheet.column(header)[row]) for row, header in enumerate(headers)}
        if diagonal <= {"0", "0.0"} or (sheet.has_header and sheet.first_row()[0] == headers[0]):
            raise DataError(
                f"{sheet.name} is an adjacency matrix. Give a row for each edge; or, in Python, "
                "pass the matrix to Dataset.from_arrays as a scipy.sparse array."
            )


def _starts_with_header(sheet: Sheet, nodes: Nodes) -> bool:
    """By the whole table and the nodes' ids, for a first row that could be either."""
    first, rest = pa.array(sheet.first_row()[:2]), sheet.take(np.arange(1, len(sheet)))
    ids = nodes.every_id()
    recurs = any(pc.any(pc.is_in(rest.text(key), first)).as_py() for key in list(rest.columns)[:2])
    is_ids = recurs or ids.holds(first).any()
    is_usual = names_nodes(first[0].as_py()) and usual_ends(first.to_pylist())
    if len(first) < 2 or (is_ids and not is_usual):
        return False
    cells = [distinct_cells(rest, header) for header in id_columns(rest, ids)[:2]]
    if not is_ids and len(cells) == 2 and all(ids.holds(each).all() for each in cells):
        return True
    source, target = first.to_pylist()
    raise DataError(
        f"{sheet.name}: is the first row, {source!r} and {target!r}, a header or an edge? For a "
        f"header, add {ends_option(source, target)}; for an edge, number the "
        "columns: --columns source=1 target=2"
    )


def _starts_with_counts(sheet: Sheet) -> bool:
    """The row ends in the number of the rows below it, and that number is too high for an id."""
    first = [] if sheet.has_header or len(sheet) < 2 else sheet.first_row()
    if len(first) < 2 or first[-1] != str(len(sheet) - 1):
        return False
    source, target = (whole_numbers(sheet.text(key)) for key in list(sheet.columns)[:2])
    if source is None or target is None:
        return False
    highest = max(source[1:].max(), target[1:].max())
    return bool(highest < len(sheet) - 1 and source[1:].max() <= source[0])
