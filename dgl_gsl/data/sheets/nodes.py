"""The tables of nodes: their ids and kinds, and one table that has a row for every node."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dgl_gsl.data.sheets.ids import NULL, Column, NodeIds, read_ids
from dgl_gsl.data.sheets.merging import Part, merged
from dgl_gsl.data.sheets.names import noun_of, words_of
from dgl_gsl.data.sheets.node_table import (
    NodeTable,
    adds_columns,
    read_node_table,
    starts_with_numbers,
)
from dgl_gsl.data.sheets.numbers import Numbers
from dgl_gsl.data.sheets.sheet import Sheet, is_empty, plain_name
from dgl_gsl.data.sheets.splits import parts_by_name
from dgl_gsl.data.sheets.tables import NODE_ROLES, Tables, listed, stem_of
from dgl_gsl.data.sheets.vectors import holds_vectors, read_vectors
from dgl_gsl.errors import DataError

_NO_IDS = pa.array([], pa.string())


class Nodes:
    """Nodes are numbered kind by kind, and those that only the edges name come last.

    The kind "" is that of a lone table, and of a node whose kind nothing tells.
    """

    def __init__(self, tables: Tables) -> None:
        self._tables, self.notices = tables, list[str]()
        self.by_kind = _by_kind(tables)
        self.ids: dict[str, NodeIds] = {}
        self._parts: list[Part] = []
        self._rows: dict[str, np.ndarray] = {}
        self.num_listed = 0
        for kind, own in self.by_kind.items():
            owner = f"the column {own[0].id!r} of {own[0].sheet.name}"
            ids = self.ids[kind] = NodeIds(read_ids(own[0].sheet, own[0].id), owner)
            rows = [np.arange(len(ids.text)), *(_join(table, ids) for table in own[1:])]
            for table, places in zip(own, rows, strict=True):
                self._parts.append((table.sheet, self.num_listed + places))
                if nulls := pc.sum(pc.equal(table.sheet.text(table.id), NULL)).as_py():
                    self.notices.append(
                        f"{table.sheet.name}: {nulls:,} rows have no id, so no edge names them."
                    )
            self._rows[kind] = self.num_listed + np.arange(len(ids.text))
            self.num_listed += len(ids.text)
        self.count = self.num_listed

    def kind_named(self, name: str) -> str | None:
        """The kind that a header or a name is about, as userId is about the table users."""
        if name in self.ids:
            return name
        fits = [
            kind
            for kind, own in self.by_kind.items()
            if noun_of(name) in {noun_of(own[0].name), noun_of(own[0].id)} - {""}
        ]
        return fits[0] if len(fits) == 1 else None

    def share_ids(self) -> bool:
        """Whether some id names a node in more than one kind."""
        return len(self.ids) > 1 and len(pc.unique(every := self.every_id().text)) < len(every)

    def every_id(self) -> NodeIds:
        """In the order of the nodes."""
        if len(self.ids) == 1:
            return next(iter(self.ids.values()))
        text = pa.concat_arrays([_NO_IDS, *(i.text for i in self.ids.values())])
        order = np.argsort(np.concatenate([np.empty(0, int), *self._rows.values()]))
        return NodeIds(text.take(order), "the tables of nodes")

    def places(self, kind: str, ends: Sequence[Column]) -> list[np.ndarray]:
        """The node that each row names, or −1. With the kind "", it may be of any kind."""
        is_any = not kind and set(self.ids) - {""}
        ids = self.every_id() if is_any else self.ids.get(kind, NodeIds(_NO_IDS, ""))
        ids, before = NodeIds(ids.text, ids.owner), len(ids.text)
        missing, real = (
            [entry.removeprefix("id:") for entry in listed(entries) if entry.startswith("id:")]
            for entries in (self._tables.missing, self._tables.real)
        )
        found = ids.places(ends, missing, real)
        added = self.count + np.arange(len(ids.text) - before)
        self.count += len(added)
        rows = self._rows[kind] = np.concatenate([self._rows.get(kind, added[:0]), added])
        if is_any:
            for each, own in self._rows.items():
                owner = self.ids[each].owner if each in self.ids else ""
                self.ids[each] = NodeIds(ids.text.take(own), owner)
        else:
            self.ids[kind] = ids
        if len(added) and before:
            self.notices.append(
                f"Added {len(added):,} node{'s' * (len(added) > 1)} with no features or label, "
                f"such as {ids.text[before].as_py()!r}, which the edges name and {ids.owner} lacks."
            )
        if is_any or len(rows) == self.count:
            return found
        return [np.append(rows, -1).astype(np.int32)[places] for places in found]

    def kinds(self) -> tuple[np.ndarray, tuple[str, ...]] | None:
        """As the tables give them."""
        names = {kind: kind or self._name_of_lone_table() for kind in self.ids}
        kind_names = tuple(sorted(set(names.values()) - {""}))
        if len(kind_names) < 2:
            return None
        kinds = np.full(self.count, -1)
        for kind, rows in self._rows.items():
            kinds[rows] = kind_names.index(names[kind]) if names[kind] else -1
        return kinds, kind_names

    def whole(self, is_prefixed: bool) -> tuple[Sheet, Tables]:
        """The table of all nodes, and the roles with its headers. A prefix is as in user:17."""
        ids = self.every_id().text
        if is_prefixed and (kinds := self.kinds()) is not None:
            prefixes = pa.array([*(f"{name}:" for name in kinds[1]), ""])
            ids = pc.binary_join_element_wise(prefixes.take(kinds[0] % len(prefixes)), ids, "")
        own = [table for tables in self.by_kind.values() for table in tables]
        header, tables = own[0].id if len(own) == 1 else "id", self._tables
        parts = self._parts
        if len(own) == 1:
            tables = tables.with_headers(own[0].sheet.header_for)
        elif own:
            apart = _kept_apart(self.by_kind, tables)
            parts = [(sheet, rows) for sheet, (_, rows) in zip(apart, parts, strict=True)]
        sheet = merged(parts, self.count, "The edges")
        return sheet.with_column(header, pa.chunked_array([ids])), replace(tables, id=header)

    def _name_of_lone_table(self) -> str:
        return self.by_kind[""][0].name if "" in self.by_kind else ""


def _by_kind(tables: Tables) -> dict[str, list[NodeTable]]:
    if isinstance(tables.nodes, Mapping):
        return {
            str(kind): [read_node_table(source, str(kind), tables) for source in listed(sources)]
            for kind, sources in tables.nodes.items()
        }
    read = [read_node_table(x, stem_of(x) or "nodes", tables) for x in listed(tables.nodes)]
    read = _with_split_by_name(read, tables)
    names = list(dict.fromkeys(table.name for table in read if not adds_columns(table.name)))
    if len(names) < 2 or all(_lists_the_same(read[0], table) for table in read[1:]):
        return {"": sorted(read, key=lambda table: adds_columns(table.name))} if read else {}
    by_kind = {name: [table for table in read if table.name == name] for name in names}
    for table in [table for table in read if adds_columns(table.name)]:
        nouns = {noun_of(table.id), *map(noun_of, words_of(table.name))}
        fits = [name for name in names if noun_of(name) in nouns]
        if len(fits) != 1:
            raise DataError(
                f"{table.sheet.name}: is it about the nodes of {' or of '.join(names)}? Give each "
                f"table its kind, as in --nodes {names[0]}=FILE --nodes {names[1]}=FILE."
            )
        by_kind[fits[0]].append(table)
    return by_kind


def _with_split_by_name(read: list[NodeTable], tables: Tables) -> list[NodeTable]:
    """A test.csv that lacks the labels of its train.csv is to be predicted, and is no part."""
    if tables.split or any(table.sheet.has("split") for table in read):
        return read
    parts = parts_by_name([table.name * table.sheet.has(tables.label) for table in read])

    def marked(table: NodeTable, part: str) -> NodeTable:
        column = pa.chunked_array([pa.repeat(part, len(table.sheet))])
        return replace(table, sheet=table.sheet.with_column("split", column)) if part else table

    return list(map(marked, read, parts))


def _lists_the_same(one: NodeTable, other: NodeTable) -> bool:
    """Two kinds of node often share numbers as ids, and never names."""
    ids = other.sheet.text(other.id)
    is_shared = np.asarray(pc.is_in(ids, one.sheet.text(one.id).combine_chunks()))
    return is_shared.mean() > 0.5 and not starts_with_numbers(ids)


def _join(table: NodeTable, ids: NodeIds) -> np.ndarray:
    """The node of each row of a further table of one kind."""
    before = len(ids.text)
    places = ids.include(read_ids(table.sheet, table.id))
    is_more_rows = not adds_columns(table.name) or len(table.sheet.columns) > 2
    if not is_more_rows and (places < before).sum() < min(before, len(places)) / 2:
        raise DataError(
            f"{table.sheet.name}: few of its ids are in {ids.owner}, so they are probably ids of "
            "another kind. Name the columns that match, as in --columns id=HEADER,HEADER."
        )
    return places


def _kept_apart(by_kind: dict[str, list[NodeTable]], tables: Tables) -> list[Sheet]:
    """Without their ids. Kinds share a column, unless they hold different things under its name."""
    roles = {plain_name(x) for role in NODE_ROLES for x in listed(getattr(tables, role))}
    own = [table for each in by_kind.values() for table in each]
    uses = Counter(key for table in own for key in table.sheet.columns)
    shared = [
        (t.sheet, key) for t in own for key in t.sheet.columns if uses[key] > 1 and key not in roles
    ]
    forms = Counter(key for key, _ in {(key, _form(sheet, key)) for sheet, key in shared})
    sheets = []
    for table in own:
        sheet = table.sheet
        names = {
            header: f"{table.name} {header}"
            for key, header in sheet.headers.items()
            if forms[key] > 1 or (key.isdecimal() and (uses[key] > 1 or key not in roles))
        }
        sheets.append(sheet.without(table.id).renamed(names))
    return sheets


def _form(sheet: Sheet, header: str) -> int:
    """How many numbers a cell of the column holds: 0 for text."""
    if holds_vectors(sheet, header):
        filled = np.flatnonzero(pc.invert(is_empty(sheet.column(header))))
        return int(read_vectors(sheet.take(filled[:20]), header).shape[1])
    is_nested = pa.types.is_nested(sheet.column(header).type)
    return int(not is_nested and Numbers(sheet, [header]).looks_numeric(header))
