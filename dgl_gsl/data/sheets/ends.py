"""Which two columns of a table of edges hold its ends, and which kinds of node they name."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.edge_columns import USUAL, is_about_the_edge
from dgl_gsl.data.sheets.formats import read_sheet
from dgl_gsl.data.sheets.headers import NUMBER, Wanted
from dgl_gsl.data.sheets.ids import NodeIds
from dgl_gsl.data.sheets.names import first_of, is_id_header, noun_of, usual_ends, words_of
from dgl_gsl.data.sheets.nodes import Nodes
from dgl_gsl.data.sheets.sheet import Sheet, holds
from dgl_gsl.data.sheets.tables import Tables, choices_in, stem_of
from dgl_gsl.errors import DataError

_ROWS_SAMPLED = 2_000
_MOSTLY = 0.5
_MOST_TRIED = 20


@dataclass(frozen=True)
class EdgeTable:
    sheet: Sheet
    ends: tuple[str, str]
    kinds: tuple[str, str]
    relation: str


def read_edge_table(key: Any, source: Any, tables: Tables, nodes: Nodes) -> EdgeTable:
    """`key` is None, a relation, or (source kind, relation, target kind)."""
    wanted = Wanted(sources=choices_in(tables.source), targets=choices_in(tables.target))
    sheet = _without_comments(read_sheet(source, "edges", wanted), nodes)
    if (
        sheet.header_in_doubt
        and not tables.source.isdecimal()
        and _starts_with_header(sheet, nodes)
    ):
        sheet = sheet.below_first_row()
    named = _named_ends(sheet, tables)
    ends = named or _likely_ends(sheet, nodes)
    if isinstance(key, tuple):
        return EdgeTable(sheet, ends, _named_kinds(key, nodes), str(key[1]))
    relation = stem_of(source) if key is None else str(key)
    option = f"--edges '{{}}:{relation or 'edge'}:{{}}={source if stem_of(source) else 'FILE'}'"
    if len(nodes.by_kind) > 1:
        return EdgeTable(sheet, ends, _kinds_among_many(sheet, ends, nodes, option), relation)
    if any(comment.split()[:2] == ["%", "bip"] for comment in sheet.comments):  # KONECT's mark
        return EdgeTable(sheet, ends, _named_kinds(("left", relation, "right"), nodes), relation)
    _refuse_two_numberings(sheet, ends, nodes, named is not None, option)
    kind = next(iter(nodes.by_kind), "")
    return EdgeTable(sheet, ends, (kind, kind), relation)


def distinct_cells(sheet: Sheet, header: str) -> pa.Array:
    """Of rows spread over the table."""
    rows = np.arange(0, len(sheet), 1 + len(sheet) // _ROWS_SAMPLED)
    is_nested = pa.types.is_nested(sheet.column(header).type)
    cells = pc.unique(sheet.take(rows).text(header)) if not is_nested else pa.array([""])
    return cells.filter(pc.not_equal(cells, ""))


def id_columns(sheet: Sheet, ids: NodeIds) -> list[str]:
    """Those that mostly hold these ids, from the one that holds the most."""
    headers = [header for header in sheet.headers.values() if not is_about_the_edge(header)]
    known = {header: ids.holds(distinct_cells(sheet, header)) for header in headers[:_MOST_TRIED]}
    fits = [header for header, is_id in known.items() if is_id.sum() > _MOSTLY * len(is_id)]
    return sorted(fits, key=lambda header: -known[header].sum())


def _without_comments(sheet: Sheet, nodes: Nodes) -> Sheet:
    """Those that happen to have as many cells as a row."""
    first = next(iter(sheet.columns.values()), None)
    if first is None or not sheet.separator or not holds(first, " "):
        return sheet
    is_comment = np.asarray(pc.match_substring_regex(first, "^[#%] "))
    is_comment = is_comment & ~np.asarray(pc.is_in(first, nodes.every_id().text))
    return sheet.take(np.flatnonzero(~is_comment)) if is_comment.mean() < _MOSTLY else sheet


def _starts_with_header(sheet: Sheet, nodes: Nodes) -> bool:
    """By the whole table and the nodes' ids, for a first row that could be either."""
    first, rest = pa.array(sheet.first_row()[:2]), sheet.take(np.arange(1, len(sheet)))
    ids = nodes.every_id()
    recurs = any(pc.any(pc.is_in(rest.text(key), first)).as_py() for key in list(rest.columns)[:2])
    if recurs or ids.holds(first).any() or len(first) < 2:
        return False
    cells = [distinct_cells(rest, header) for header in id_columns(rest, ids)[:2]]
    if len(cells) == 2 and all(ids.holds(each).all() for each in cells):
        return True
    source, target = first.to_pylist()
    raise DataError(
        f"{sheet.name}: is the first row, {source!r} and {target!r}, a header or an edge? For a "
        f"header, add --columns 'source={source}' 'target={target}'; for an edge, number the "
        "columns: --columns source=1 target=2."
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
                raise DataError(
                    f"{sheet.name}: columns count from 1, as in --columns source=1 target=2. If "
                    "the first line is a header, start it with '# '."
                )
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
    plain = [header for header in headers if not is_about_the_edge(header)]
    by_content = id_columns(sheet, nodes.every_id())
    numbered = [header for header in headers if header.isdecimal()]
    if not sheet.has_header and len(numbered) <= 4 and not _counts_rows(sheet, headers[0]):
        is_numbers = [_is_numbers(distinct_cells(sheet, header)) for header in numbered[2:]]
        plain = headers[:2] if all(is_numbers) else plain
    for fits in (headers, by_kind, plain, sorted(by_content, key=headers.index)):
        if len(fits) == 2:
            return fits[0], fits[1]
    tried = (plain if plain[1:] else headers)[:_MOST_TRIED]
    cells = {header: distinct_cells(sheet, header) for header in tried}
    shared = {
        (a, b): cells[a].filter(pc.is_in(cells[a], cells[b])) for a, b in combinations(tried, 2)
    }
    likeliest = max(shared, key=lambda pair: len(shared[pair]))
    # Numbers recur in other columns by chance, and names do not.
    is_alone = sum(len(values) > 0 for values in shared.values()) == 1 and not nodes.by_kind
    if is_alone and (likeliest == tuple(headers[:2]) or not _is_numbers(shared[likeliest])):
        return likeliest
    source, target = sorted(by_content[:2] if by_content[1:] else likeliest, key=headers.index)
    shown = headers if sheet.has_header else sheet.first_row()
    raise DataError(
        f"{sheet.name}: which columns hold the two ends of an edge? It starts with: "
        f"{', '.join(shown[:12])}. Name or number them, as in --columns 'source={source}' "
        f"'target={target}'."
    )


def _named_kinds(key: tuple[str, str, str], nodes: Nodes) -> tuple[str, str]:
    names = str(key[0]), str(key[2])
    source, target = (name if (kind := nodes.kind_named(name)) is None else kind for name in names)
    if list(nodes.by_kind) == [""] and "" not in (source, target):
        if source == target:
            return "", ""
        raise DataError(
            f"{nodes.by_kind[''][0].sheet.name}: are its nodes of the kind {source} or {target}? "
            f"Say which, as in --nodes {source}=FILE."
        )
    return source, target


def _kinds_among_many(
    sheet: Sheet, ends: tuple[str, str], nodes: Nodes, option: str
) -> tuple[str, str]:
    """By the header; else by the ids, where they fit one kind alone."""
    kinds = []
    for header in ends:
        cells, kind = distinct_cells(sheet, header), nodes.kind_named(header)
        fits = [k for k, ids in nodes.ids.items() if ids.holds(cells).sum() > _MOSTLY * len(cells)]
        if kind is None and nodes.share_ids() and len(fits) != 1 and len(cells):
            names = list(nodes.by_kind)
            raise DataError(
                f"{sheet.name}: does the column {header!r} name {' or '.join(names)}? They share "
                f"ids. Give the kinds of both ends, as in {option.format(*names)}; or, if one "
                "table has all the nodes, name it alone with --nodes."
            )
        kinds.append(kind or (fits[0] if nodes.share_ids() and fits else ""))
    return kinds[0], kinds[1]


def _refuse_two_numberings(
    sheet: Sheet, ends: tuple[str, str], nodes: Nodes, are_named: bool, option: str
) -> None:
    """User 1 and film 1 are two nodes, and only their headers hint at that."""
    nouns, words = list(map(noun_of, ends)), [set(words_of(header)) - {"id"} for header in ends]
    is_unnamed = not all(any(map(str.isalpha, noun)) for noun in nouns)
    is_one_kind = is_unnamed or nouns[0][:3] == nouns[1][:3] or words[0] & words[1]
    if is_one_kind or usual_ends(ends) or (are_named and not all(map(is_id_header, ends))):
        return
    cells = [distinct_cells(sheet, header) for header in ends]
    if not all(map(_is_numbers, cells)) or not len(sheet):
        return
    ids, every = nodes.every_id(), [pc.unique(sheet.text(header)) for header in ends]
    if are_named and all(ids.holds(each).all() for each in every):
        return
    if pc.any(pc.is_in(*every)).as_py() or all(ids.holds(each).any() for each in every):
        kinds = [header.lower().removesuffix("id").strip("_ ") for header in ends]
        raise DataError(
            f"{sheet.name}: does a number name the same node under {ends[0]!r} as under "
            f"{ends[1]!r}? If they are two kinds of node, add {option.format(*kinds)}; if they are "
            f"one, add {option.format('node', 'node')}."
        )


def _counts_rows(sheet: Sheet, header: str) -> bool:
    """Whether it could be a saved index, before the real ends."""
    cells = sheet.take(np.arange(min(len(sheet), _ROWS_SAMPLED))).text(header).to_pylist()
    counts = ([str(start + row) for row in range(len(cells))] for start in (0, 1))
    return len(cells) > 10 and cells in counts


def _is_numbers(cells: pa.Array) -> bool:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells.to_pylist()) >= _MOSTLY * len(cells)
