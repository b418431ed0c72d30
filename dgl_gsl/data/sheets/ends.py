"""Which two columns of a table of edges hold its ends."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dgl_gsl.data.sheets.edge_columns import USUAL
from dgl_gsl.data.sheets.edge_rows import FROM_ONE, ends_option, read_edge_rows
from dgl_gsl.data.sheets.end_kinds import likely_kinds, named_kinds, refuse_two_numberings
from dgl_gsl.data.sheets.names import first_of, usual_ends
from dgl_gsl.data.sheets.nodes import Nodes
from dgl_gsl.data.sheets.samples import (
    distinct_cells,
    id_columns,
    is_numbers,
    possible_ends,
    shared_span,
    span_of,
)
from dgl_gsl.data.sheets.sheet import Sheet
from dgl_gsl.data.sheets.tables import Tables, choices_in, stem_of
from dgl_gsl.errors import DataError

_ROWS_COUNTED = 2_000
_ALIKE, _UNLIKE = 0.8, 0.5


@dataclass(frozen=True)
class EdgeTable:
    sheet: Sheet
    ends: tuple[str, str]
    kinds: tuple[str, str]
    relation: str
    notices: list[str]


def read_edge_table(
    key: Any, source: Any, tables: Tables, nodes: Nodes, is_settled: bool
) -> EdgeTable:
    """`key` is None, a relation, or (source kind, relation, target kind).

    `is_settled` if a run has read such a table, so that its kinds are not in question.
    """
    sheet, notices = read_edge_rows(source, tables, nodes)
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
    return EdgeTable(sheet, ends, kinds, relation, notices)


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
                raise DataError(f"{sheet.name}: {FROM_ONE}")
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
    if not sheet.has_header and all(is_numbers(distinct_cells(sheet, x)) for x in headers[:2]):
        _refuse_likelier_ends(sheet, headers[:4])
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
    raise _question(
        sheet, *sorted(by_content[:2] if by_content[1:] else likeliest, key=headers.index)
    )


def _refuse_likelier_ends(sheet: Sheet, headers: list[str]) -> None:
    """Two ends span the same numbers, which a relation or a time among them does not."""
    spans = {header: span_of(sheet, header) for header in headers}
    shares = {
        (a, b): shared_span(spans[a], spans[b])
        for a, b in combinations(headers, 2)
        if a in headers[:2]
    }
    likeliest = max(shares, key=shares.__getitem__)
    if shares[headers[0], headers[1]] < _UNLIKE and shares[likeliest] > _ALIKE:
        raise _question(sheet, *likeliest)


def _question(sheet: Sheet, source: str, target: str) -> DataError:
    shown = list(sheet.headers.values()) if sheet.has_header else sheet.first_row()
    return DataError(
        f"{sheet.name}: which columns hold the two ends of an edge? It starts with: "
        f"{', '.join(shown[:12])}. Name or number them, as in {ends_option(source, target)}"
    )


def _counts_rows(sheet: Sheet, header: str) -> bool:
    """Whether it could be a saved index, before the real ends."""
    cells = sheet.take(np.arange(min(len(sheet), _ROWS_COUNTED))).text(header).to_pylist()
    counts = ([str(start + row) for row in range(len(cells))] for start in (0, 1))
    return len(cells) > 10 and cells in counts
