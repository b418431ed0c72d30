"""Which two columns of a table of edges hold its ends."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.cells import option
from dgl_gsl.data.sheets.edge_columns import USUAL
from dgl_gsl.data.sheets.end_kinds import likely_kinds, named_kinds, refuse_two_numberings
from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.headers import Wanted, counts_columns
from dgl_gsl.data.sheets.names import first_of, names_nodes, usual_ends
from dgl_gsl.data.sheets.nodes import Nodes
from dgl_gsl.data.sheets.samples import distinct_cells, id_columns, is_numbers, possible_ends
from dgl_gsl.data.sheets.sheet import Sheet, holds
from dgl_gsl.data.sheets.tables import Tables, choices_in, stem_of
from dgl_gsl.errors import DataError

_FROM_ONE = "columns count from 1, as in --columns source=1 target=2"
_ROWS_COUNTED = 2_000
_MOSTLY = 0.5


@dataclass(frozen=True)
class EdgeTable:
    sheet: Sheet
    ends: tuple[str, str]
    kinds: tuple[str, str]
    relation: str


def read_edge_table(
    key: Any, source: Any, tables: Tables, nodes: Nodes, is_settled: bool
) -> EdgeTable:
    """`key` is None, a relation, or (source kind, relation, target kind).

    `is_settled` if a run has read such a table, so that its kinds are not in question.
    """
    wanted = Wanted(sources=choices_in(tables.source), targets=choices_in(tables.target))
    sheet = _without_comments(read_sheet(source, "edges", wanted), nodes)
    if (
        sheet.header_in_doubt
        and not tables.source.isdecimal()
        and _starts_with_header(sheet, nodes)
    ):
        sheet = sheet.below_first_row()
    _refuse_matrix(sheet)
    named = _named_ends(sheet, tables)
    ends = named or _likely_ends(sheet, nodes)
    relation = str(key[1] if isinstance(key, tuple) else stem_of(source) if key is None else key)
    kinds = (
        named_kinds(key, nodes)
        if isinstance(key, tuple)
        else likely_kinds(sheet, ends, nodes, relation, source)
    )
    if not isinstance(key, tuple) and kinds[0] == kinds[1] and not is_settled:
        refuse_two_numberings(sheet, ends, nodes, named is not None, relation, source)
    return EdgeTable(sheet, ends, kinds, relation)


def notices_on_first_row(table: EdgeTable, tables: Tables) -> list[str]:
    """0,1 is both an edge and the header that pandas gives to an array."""
    sheet = table.sheet
    if not sheet.separator or len(sheet) < 2:
        return []
    if sheet.has_header:
        is_named = "0" in (tables.source, tables.target) and sheet.row_labels is None
        notice = f"{sheet.name}: 0,1 was taken for a header. If it is an edge, {_FROM_ONE}"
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
        f"header, add --columns {_options(source, target)}; for an edge, number the "
        "columns: --columns source=1 target=2"
    )


def _named_ends(sheet: Sheet, tables: Tables) -> tuple[str, str] | None:
    """None if the table lacks them, and they are only the defaults, or meant for another table."""
    source, target = (
        next((header for header in map(sheet.header_for, choices_in(x)) if sheet.has(header)), None)
        for x in (tables.source, tables.target)
    )
    if source and target:
        return source, target
    if len(tables.edge_tables()) == 1:
        for role in ("source", "target"):
            if (name := getattr(tables, role)) == "0" and not sheet.has_header:
                raise DataError(f"{sheet.name}: {_FROM_ONE}")
            if tables.names_column(role) and name != role:
                sheet.column(sheet.header_for(name))
        if tables.names_column("source") or tables.names_column("target"):
            sheet.column(tables.target if source else tables.source)
    return None


def _likely_ends(sheet: Sheet, nodes: Nodes) -> tuple[str, str]:
    headers = list(sheet.headers.values())
    if len([header for header in headers if not first_of([header], USUAL["weight"])]) < 2:
        raise DataError(f"{sheet.name} lacks a column: an edge needs a source and a target.")
    if sheet.has_header and (usual := usual_ends(headers)):
        return usual
    by_kind = [header for header in headers if nodes.kind_named(header) is not None]
    plain = possible_ends(sheet)
    by_content = id_columns(sheet, nodes.every_id())
    numbered = [header for header in headers if header.isdecimal()]
    if not sheet.has_header and len(numbered) <= 4 and not _counts_rows(sheet, headers[0]):
        are_numbers = [is_numbers(distinct_cells(sheet, header)) for header in numbered[2:]]
        plain = headers[:2] if all(are_numbers) else plain
    for fits in (headers, by_kind, plain, sorted(by_content, key=headers.index)):
        if len(fits) == 2:
            return fits[0], fits[1]
    tried = plain if plain[1:] else headers
    cells = {header: distinct_cells(sheet, header) for header in tried}
    shared = {
        (a, b): cells[a].filter(pc.is_in(cells[a], cells[b])) for a, b in combinations(tried, 2)
    }
    likeliest = max(shared, key=lambda pair: len(shared[pair]))
    # Numbers recur in other columns by chance, and names do not.
    is_alone = sum(len(values) > 0 for values in shared.values()) == 1 and not nodes.by_kind
    if is_alone and (likeliest == tuple(headers[:2]) or not is_numbers(shared[likeliest])):
        return likeliest
    source, target = sorted(by_content[:2] if by_content[1:] else likeliest, key=headers.index)
    shown = headers if sheet.has_header else sheet.first_row()
    raise DataError(
        f"{sheet.name}: which columns hold the two ends of an edge? It starts with: "
        f"{', '.join(shown[:12])}. Name or number them, as in --columns {_options(source, target)}"
    )


def _options(source: str, target: str) -> str:
    return f"{option('source', source)} {option('target', target)}"


def _counts_rows(sheet: Sheet, header: str) -> bool:
    """Whether it could be a saved index, before the real ends."""
    cells = sheet.take(np.arange(min(len(sheet), _ROWS_COUNTED))).text(header).to_pylist()
    counts = ([str(start + row) for row in range(len(cells))] for start in (0, 1))
    return len(cells) > 10 and cells in counts
