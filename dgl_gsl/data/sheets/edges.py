"""From the tables of edges to the graph's pairs, their weights, and the links as given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.links import Links
from dgl_gsl.data.sheets.edge_columns import USUAL, EdgeColumns, read_edge_columns
from dgl_gsl.data.sheets.encoding import IDS
from dgl_gsl.data.sheets.ends import EdgeTable, read_edge_table
from dgl_gsl.data.sheets.identifiers import values_are_ids
from dgl_gsl.data.sheets.node_table import refuse_totals
from dgl_gsl.data.sheets.nodes import Nodes
from dgl_gsl.data.sheets.sheet import Sheet
from dgl_gsl.data.sheets.tables import NONE, Tables
from dgl_gsl.data.sheets.texts import the_columns
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, pair_set
from dgl_gsl.ops.strengths import Strengths

_SAYS_UNDIRECTED = re.compile(r"%\s*(sym|bip)\b|#\s*undirected graph", re.I)  # KONECT and SNAP


@dataclass(frozen=True)
class PlacedEdges:
    """A table whose ends have become node numbers, and have left its `sheet`."""

    sheet: Sheet
    source: np.ndarray
    target: np.ndarray
    relation: str


@dataclass(frozen=True)
class Edges:
    pairs: Keys
    reading: dict[str, Any]
    strengths: Strengths | None = None
    links: Links | None = None
    notices: list[str] = field(default_factory=list)


def place_edges(
    tables: Tables, nodes: Nodes, is_settled: bool
) -> tuple[list[PlacedEdges], list[str]]:
    """Adds to `nodes` those that only the edges name. Also gives notices."""
    read = [read_edge_table(*keyed, tables, nodes, is_settled) for keyed in tables.edge_tables()]
    _refuse_unknown_columns(read, tables)
    places: dict[tuple[int, int], np.ndarray] = {}
    for kind in sorted({kind for table in read for kind in table.kinds}, key=lambda k: (not k, k)):
        sides = [(i, side) for i, t in enumerate(read) for side in (0, 1) if t.kinds[side] == kind]
        columns = [(read[i].sheet, read[i].ends[side]) for i, side in sides]
        places.update(zip(sides, nodes.places(kind, columns), strict=True))
    placed, notices = [], []
    for i, table in enumerate(read):
        sheet, source, target = table.sheet, places[i, 0], places[i, 1]
        notices += table.notices
        if len(source) == 0:
            notices.append(f"{sheet.name} has a header and no rows, so it gives no edges.")
        if min(source.min(initial=0), target.min(initial=0)) < 0:
            is_whole = (source >= 0) & (target >= 0)
            notices.append(_left_out(table, is_whole, source))
            sheet = sheet.take(np.flatnonzero(is_whole))
            source, target = source[is_whole], target[is_whole]
        placed.append(PlacedEdges(sheet.without(*table.ends), source, target, table.relation))
    return placed, notices


def read_edges(
    placed: Sequence[PlacedEdges], tables: Tables, mark: str | None, is_settled: bool
) -> Edges:
    """`mark` is the decimal mark of the nodes' table. If `is_settled`, a run picks its columns."""
    if not placed:
        return Edges(np.empty(0, np.int64), {"edge_rows": None, "weight": None, "unused": []})
    read = [read_edge_columns(part.sheet, tables, mark) for part in placed]
    for table, columns in () if is_settled else zip(placed, read, strict=True):
        _drop_ids(table.sheet, columns)
    sizes = [len(part.source) for part in placed]
    weight = _stacked([part.weight for part in read], sizes, np.nan)
    names = dict.fromkeys(name for part in read for name in part.others)
    relation, relation_names = _relations(placed, read)
    links = Links(
        _stacked([part.source for part in placed], sizes, -1),
        _stacked([part.target for part in placed], sizes, -1),
        relation=relation,
        relation_names=relation_names,
        sign=_stacked([part.sign for part in read], sizes, 0),
        time=_stacked([part.time for part in read], sizes, np.nan),
        columns=_other_columns(placed, read, names),
        weight=None if weight is None else weight.astype(np.float32),
    )
    reading = {
        "edge_rows": len(links),
        "weight": next((part.headers["weight"] for part in read if "weight" in part.headers), None),
        "unused": list(names),
        "edge_roles": {role: header for part in read for role, header in part.headers.items()},
    }
    strengths = None if weight is None else _strengths(links, weight)
    pairs = pair_set(links.source, links.target) if strengths is None else strengths.keys
    is_undirected = _stacked(list(map(_undirected_rows, placed, read)), sizes, False)
    if weight is not None and not weight.all():
        rows = np.flatnonzero(weight)
        links = links.take(rows)
        is_undirected = None if is_undirected is None else is_undirected[rows]
    notices = [notice for part in read for notice in part.notices]
    return Edges(pairs, reading, strengths, _directed(links, is_undirected, tables), notices)


def _drop_ids(sheet: Sheet, columns: EdgeColumns) -> None:
    if ids := [header for header, x in columns.others.items() if values_are_ids(header, x)]:
        columns.others = {header: x for header, x in columns.others.items() if header not in ids}
        columns.notices.append(f"{sheet.name}: left out {the_columns(ids)}, {IDS}.")


def _refuse_unknown_columns(read: Sequence[EdgeTable], tables: Tables) -> None:
    for name in [getattr(tables, role) for role in USUAL]:
        if name not in (None, NONE) and not any(
            t.sheet.has(t.sheet.header_for(name)) for t in read
        ):
            for table in read:
                table.sheet.column(name)


def _left_out(table: EdgeTable, is_whole: np.ndarray, source: np.ndarray) -> str:
    first, count = int(np.argmin(is_whole)), int((~is_whole).sum())
    place = f"{table.sheet.place_of_row(first)}, column {table.ends[int(source[first] >= 0)]!r}"
    refuse_totals(table.sheet, table.ends[0], is_whole[-1])
    if 2 * count > len(is_whole):
        raise DataError(
            f"{table.sheet.name}, {place}: this and most other rows have no id at one end. Name "
            "the columns of the two ends, as in --columns source=HEADER target=HEADER."
        )
    return (
        f"{table.sheet.name}: left out {count:,} row{'s' * (count > 1)} with no id at one end, "
        f"first at {place}."
    )


def _stacked(parts: Sequence[np.ndarray | None], sizes: Sequence[int], absent: Any) -> Any:
    """None if all `parts` are."""
    model = next((part for part in parts if part is not None), None)
    if model is None or len(parts) == 1:
        return model
    filled = [
        np.full((size, *model.shape[1:]), absent, model.dtype) if part is None else part
        for part, size in zip(parts, sizes, strict=True)
    ]
    return np.concatenate(filled)


def _other_columns(
    placed: Sequence[PlacedEdges], read: Sequence[EdgeColumns], names: Any
) -> dict[str, Any]:
    """Tables share a column, unless they hold different things under its name."""
    columns, sizes = {}, [len(part.source) for part in placed]
    for name in names:
        parts = [part.others.get(name) for part in read]
        forms = [None if x is None else getattr(x, "shape", (0, "text"))[1:] for x in parts]
        distinct = list(dict.fromkeys(form for form in forms if form is not None))
        for form in distinct:
            own = [x if its == form else None for x, its in zip(parts, forms, strict=True)]
            key = f"{placed[forms.index(form)].relation} {name}" if distinct[1:] else name
            if form == ("text",):
                texts = zip(own, sizes, strict=True)
                columns[key] = pa.concat_arrays([x or pa.repeat("", size) for x, size in texts])
            else:
                columns[key] = _stacked(own, sizes, np.nan)
    return columns


def _relations(
    placed: Sequence[PlacedEdges], read: Sequence[EdgeColumns]
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """From a table's column; else from the table itself, where there are several."""
    has_several = len({part.relation for part in placed}) > 1
    if not has_several and not any("relation" in part.headers for part in read):
        return None, ()
    chunks = []
    for part, columns in zip(placed, read, strict=True):
        if header := columns.headers.get("relation"):
            chunks += part.sheet.text(header).chunks
        else:
            chunks.append(pa.repeat(part.relation if has_several else "", len(part.source)))
    cells = pa.chunked_array(chunks, pa.string())
    names = tuple(sorted(set(pc.unique(cells).to_pylist()) - {""}))
    codes = pc.index_in(cells, pa.array(names, pa.string())).fill_null(-1).to_numpy()
    return (codes, names) if names else (None, ())


def _strengths(links: Links, weights: np.ndarray) -> Strengths:
    is_empty = np.isnan(weights)
    usual = np.median(weights[weights > 0]) if is_empty.any() and (weights > 0).any() else 1.0
    filled = np.where(is_empty, usual, weights)
    return Strengths.of_edges(links.source, links.target, filled).log_scaled()


def _undirected_rows(part: PlacedEdges, columns: EdgeColumns) -> np.ndarray | None:
    if any(map(_SAYS_UNDIRECTED.match, part.sheet.comments)):
        return np.ones(len(part.source), bool)
    return columns.is_undirected


def _directed(links: Links, is_undirected: np.ndarray | None, tables: Tables) -> Links | None:
    """Among directed edges, an undirected one gets a second row, the other way round."""
    links = replace(links, is_stated=tables.directed is not None or is_undirected is not None)
    if tables.directed or (tables.directed is None and is_undirected is None):
        return links
    if tables.directed is None and is_undirected is not None and not is_undirected.all():
        back = np.flatnonzero(is_undirected & (links.source != links.target))
        both = links.take(np.concatenate([np.arange(len(links)), back]))
        both.source[len(links) :], both.target[len(links) :] = (
            links.target[back],
            links.source[back],
        )
        return both
    values = (links.weight, links.relation, links.sign, links.time)
    is_bare = not links.columns and all(value is None for value in values)
    return None if is_bare else replace(links, directed=False)
