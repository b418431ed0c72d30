"""Graphs whose nodes have named attributes, as tables: NetworkX's, and files of such graphs."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl.data.file_formats import MARKUP, format_of
from dgl_gsl.data.matlab import tables_of_people
from dgl_gsl.data.other_libraries import comes_from
from dgl_gsl.data.sheets.sheet import plain_name
from dgl_gsl.data.sheets.tables import Tables, listed
from dgl_gsl.errors import DataError, SettingError, describe_unknown


def is_whole_graph(source: Any) -> bool:
    if isinstance(source, str | Path):
        return format_of(Path(source).expanduser()) in (*MARKUP, "Matlab")
    return comes_from(source, "networkx")


def unpacked(tables: Tables) -> tuple[Tables, list[str]]:
    """If `tables.nodes` is a whole graph, its nodes and edges as frames, and notices."""
    source = tables.nodes
    if not is_whole_graph(source):
        return tables, []
    path = Path(source).expanduser() if isinstance(source, str | Path) else None
    if tables.edges is not None:
        raise SettingError(f"{path or 'A graph'} holds its own edges. Leave out --edges.")
    if path is None:
        return _tables_of(source, tables, "The graph")
    tables = replace(tables, title=tables.title or path.name.partition(".")[0])
    if (format := format_of(path)) == "Matlab":
        return tables_of_people(path, tables)
    from dgl_gsl.data.graph_markup import read_markup  # slow to import

    graph, notices = read_markup(path, str(format), _named_headers(tables))
    tables, further = _tables_of(graph, tables, str(path))
    return tables, notices + further


def _named_headers(tables: Tables) -> set[str]:
    return {header for x in tables.chosen().values() for header in listed(x)}


def _tables_of(graph: Any, tables: Tables, origin: str) -> tuple[Tables, list[str]]:
    if len(graph) == 0:
        raise DataError(f"{origin} has no nodes.")
    nodes = _frame([data for _, data in graph.nodes(data=True)])
    ids, notices = [str(node) for node in graph], []
    own = next((key for key in nodes if plain_name(key) == plain_name(tables.id)), None)
    if plain_name(tables.id) != "id":
        if own is None:
            known = list(map(str, nodes))
            raise DataError(f"{origin}: {describe_unknown('attribute', tables.id, known)}")
        ids = nodes[own].tolist()
    elif own is not None and nodes.pop(own).astype(str).tolist() != ids:
        notices.append(f"{origin}: left out the attribute {own!r}, as nodes go by their own ids.")
    nodes[own if plain_name(tables.id) != "id" else "id"] = ids
    id_of = dict(zip(graph, ids, strict=True))

    keyed = {"keys": True} if graph.is_multigraph() else {}
    rows = list(graph.edges(data=True, **keyed))
    edges = _frame([row[-1] for row in rows])
    edges = edges.loc[:, (edges.notna() & (edges.astype(object) != "")).any()]
    if keyed and "relation" not in edges and rows and all(isinstance(row[2], str) for row in rows):
        relations = [row[2] for row in rows]
        if len(set(relations)) < len(rows):  # keys that never repeat are ids
            edges["relation"] = relations
    ends = (tables.source, tables.target)
    taken = set(map(plain_name, ends))
    edges = edges.rename(columns=lambda key: f"edge {key}" if plain_name(key) in taken else key)
    for side, header in enumerate(ends):
        edges[header] = pd.Series([id_of[row[side]] for row in rows], dtype=object)
    nodes.attrs["read_from"], edges.attrs["read_from"] = f"{origin}, nodes", f"{origin}, edges"
    directed = graph.is_directed() if tables.directed is None else tables.directed
    return replace(tables, nodes=nodes, edges=edges, directed=directed), notices


def _frame(rows: list[Mapping[str, Any]]) -> pd.DataFrame:
    lists = defaultdict(list)
    for attributes in rows:
        for name, value in attributes.items():
            if isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1:
                lists[name].append(value)
    whole = {name for name, cells in lists.items() if _are_tokens(cells)}
    return pd.DataFrame([_cells(row, whole) for row in rows], range(len(rows)))


def _are_tokens(lists: list[Any]) -> bool:
    """Words, or whole numbers in lists that differ in length."""
    if any(isinstance(item, str) for items in lists for item in items[:1]):
        return True
    is_ragged = len(set(map(len, lists)) - {0}) > 1
    return is_ragged and all(isinstance(item, Integral) for items in lists for item in items)


def _cells(attributes: Mapping[str, Any], whole: Collection[str]) -> dict[str, Any]:
    """A vector becomes a column for each entry. The lists in `whole` stay in one cell."""
    flat: dict[str, Any] = {}
    for name, value in attributes.items():
        if getattr(value, "ndim", 0) > 0:
            value = list(np.ravel(value))
        if isinstance(value, list | tuple) and plain_name(name) != "label" and name not in whole:
            flat |= {f"{name} {i}": x for i, x in enumerate(value)}
        else:
            flat[name] = value.item() if getattr(value, "ndim", None) == 0 else value
    return flat
