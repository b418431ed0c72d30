"""Which tables in a folder, in a workbook or beside a file hold the nodes, and which the edges."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from shlex import quote

from dgl_gsl.data.file_formats import format_of, refusal_by_suffix
from dgl_gsl.data.sheets.contents import (
    NAMED_LIKE,
    head_of,
    is_edge_table,
    kind_of_table,
    linking_tables,
)
from dgl_gsl.data.sheets.dgl_folders import describes_tables, tables_of_dgl_folder
from dgl_gsl.data.sheets.locating import canonical, files_given
from dgl_gsl.data.sheets.node_table import adds_columns, is_about_labels
from dgl_gsl.data.sheets.tables import (
    NONE,
    Tables,
    is_prose,
    is_table_file,
    is_workbook,
    stem_of,
)
from dgl_gsl.data.sheets.workbooks import sheets_in
from dgl_gsl.errors import DataError, SettingError

_MOST_LOOKED_AT = 50
_EDGE_STEMS = ("edges", "edge", "links", "edgelist", "edge_list")
_LIKE_A_GRAPH = rf"{NAMED_LIKE['edges']}|graph|\.g"


def find_tables(path: Path, nodes: list[str], edges: list[str], roles: Tables) -> Tables:
    """`nodes` and `edges` are as the options give them, and `roles` holds the columns' roles."""
    if describes_tables(path) and not nodes:
        described = tables_of_dgl_folder(path, roles)
        tables = replace(described, edges=files_given(edges, path)) if edges else described
        return _with_notice_of_others(tables, _tables_in(path))
    is_container = path.is_dir() or (is_workbook(path) and len(sheets_in(path)) > 1)
    tables = replace(roles, nodes=files_given(nodes, path), edges=files_given(edges, path))
    if is_container:
        found = _tables_in(path)
        tables = _with_notice_of_others(_among(found, path, tables, not edges), found)
        tables = _with_notice_of_unread(tables, path)
        is_whole = path.is_dir() or edges or tables.edges is not None
        return tables if is_whole else _with_edges_beside(path, tables)
    if not nodes and not edges:
        is_table = is_table_file(path) and path.is_file()
        return _beside(path, roles) if is_table else replace(roles, nodes=path)
    if _is_used(path, tables) or canonical(path) in {table.parent for table in _used(tables)}:
        return tables
    if nodes and edges:
        raise SettingError(f"--nodes and --edges leave out {path}. Give their folder as DATA.")
    return replace(tables, edges=path) if nodes else replace(tables, nodes=path)


def with_edges_in_lone_table(tables: Tables, may_be_edges: bool) -> Tables:
    """What was given as the one table of nodes may be a whole workbook, or a table of edges."""
    lone = tables.node_tables()[0][1]
    if stem_of(lone) and is_workbook(path := Path(lone).expanduser()) and sheets_in(path)[1:]:
        return find_tables(path, [], [], tables)
    is_edges = may_be_edges and is_edge_table(lone, tables, is_alone=True)
    return replace(tables, nodes=None, edges=lone) if is_edges else tables


def _tables_in(container: Path) -> list[Path]:
    """A workbook of several sheets stands for them."""
    if is_workbook(container):
        sheets = sheets_in(container)
        return sheets if len(sheets) > 1 else [container]
    files = [path for path in sorted(container.iterdir()) if _is_data(path)]
    return [table for file in files for table in _sheets_or_self(file)]


def _sheets_or_self(file: Path) -> list[Path]:
    try:
        return _tables_in(file) if is_workbook(file) else [file]
    except DataError:  # reading it says so, if it is needed
        return [file]


def _is_data(path: Path) -> bool:
    is_hidden = path.name.startswith((".", "~$"))
    return is_table_file(path) and path.is_file() and not is_hidden and not is_prose(path)


def _among(found: list[Path], place: Path, tables: Tables, finds_edges: bool) -> Tables:
    if tables.nodes is None:
        tables = replace(tables, nodes=_named(found, "nodes", place, _used(tables)))
    if finds_edges:
        tables = replace(tables, edges=_named(found, "edges", place, _used(tables)))
    others = [table for table in found if not _is_used(table, tables)]
    if tables.nodes is None:
        listing = [table for table in others if kind_of_table(table, tables) == "nodes"]
        tables = replace(tables, nodes=Tables.gathered([(None, table) for table in listing]))
        if finds_edges and tables.edges is None and listing[1:] and listing == others:
            names = ", ".join(_shown(table, place) for table in listing)
            raise DataError(
                f"{place}: which of {names} hold the nodes, and which the edges? Name each with "
                f"--nodes or --edges; for no graph, add --edges {NONE}."
            )
        others = [table for table in others if table not in listing]
    elif isinstance(tables.nodes, Path):
        tables = _with_labels(tables, others)
    if finds_edges and tables.edges is None:
        others = [table for table in others if not _is_used(table, tables)]
        tables = replace(tables, edges=_edges_among(others, place, tables))
    if tables.nodes is None and tables.edges is None:
        raise DataError(
            f"{place} is a folder with no nodes.csv. Name its tables with --nodes and --edges; or, "
            "for a dataset's own files, give its name, with the folder as root."
        )
    return tables


def _named(found: list[Path], role: str, place: Path, used: set[Path]) -> Path | None:
    exact = [x for x in found if stem_of(x).casefold() == role and canonical(x) not in used]
    if len(exact) > 1:
        names = " or ".join(_shown(path, place) for path in exact)
        raise DataError(f"{place}: are the {role} in {names}? Name the table with --{role}.")
    return exact[0] if exact else None


def _with_labels(tables: Tables, others: list[Path]) -> Tables:
    """A table of nodes that has no labels may have them beside it."""
    labels = [table for table in others if is_about_labels(stem_of(table))]
    if len(labels) != 1 or kind_of_table(labels[0], tables) != "nodes":
        return tables
    sheet = head_of(tables.nodes, tables)
    is_labelled = sheet.has(sheet.header_for(tables.label))
    return tables if is_labelled else replace(tables, nodes=[tables.nodes, *labels])


def _edges_among(others: list[Path], place: Path, tables: Tables) -> Path | None:
    """The one table that links the nodes. Asks, rather than go on with no graph."""
    kinds = {table: kind_of_table(table, tables) for table in others}
    linking = linking_tables([table for table in others if kinds[table]], tables)
    likely = linking or [
        table
        for table, kind in kinds.items()
        if kind == "edges"
        or re.search(NAMED_LIKE["edges"], table.name.casefold())
        or (kind is None and table.suffix != ".txt")
    ]
    if len(likely) == 1 and (linking or tables.nodes is None):
        return likely[0]
    if likely:
        raise _question(likely, place)
    _refuse_unread_edges(place)
    return None


def _refuse_unread_edges(folder: Path) -> None:
    """Those in a folder of their own, or in a file that is no table."""
    for entry in sorted(folder.iterdir()) if folder.is_dir() else ():
        is_named = stem_of(entry).casefold() in _EDGE_STEMS
        if entry.is_dir():
            if is_named and (inside := _tables_in(entry)):
                raise _question(inside, folder)
        elif (is_named and not _is_data(entry)) or _is_unread(entry, _LIKE_A_GRAPH):
            cure = "Give it as DATA" if format_of(entry) else "Save its edges as plain CSV"
            raise DataError(
                f"{folder}: {entry.name} may hold the edges, and is no table. {cure}; or, for no "
                f"graph, add --edges {NONE}."
            )


def _is_unread(file: Path, pattern: str = "") -> bool:
    """Whether it holds data, though no table, and its name has the `pattern`."""
    return bool(
        re.search(pattern, file.name.casefold()) and (format_of(file) or refusal_by_suffix(file))
    )


def _beside(path: Path, roles: Tables) -> Tables:
    if not is_edge_table(path, roles, is_alone=True):
        return _with_edges_beside(path, replace(roles, nodes=path))
    notices = [
        f"Left out {file}, which may list the nodes. To use it, add --nodes {quote(str(file))}"
        for file in _twins(path, "edge|link", "node")
    ]
    return replace(roles, edges=path, notices=tuple(notices))


def _with_edges_beside(path: Path, tables: Tables) -> Tables:
    """Only a file that is named for them is taken unasked, since the folder was not given."""
    if len(likely := _twins(path, "node|vertice|vertex", "edge")) == 1:
        return replace(tables, edges=likely[0])
    readable = [file for file in _siblings(path)[:_MOST_LOOKED_AT] if kind_of_table(file, tables)]
    if likely := likely or linking_tables(readable, tables):
        raise _question(likely, None)
    if stem_of(path).casefold() == "nodes":
        _refuse_unread_edges(path.parent)
    return tables


def _siblings(path: Path) -> list[Path]:
    return [file for file in sorted(path.parent.iterdir()) if _is_data(file) and file != path]


def _twins(path: Path, old: str, new: str) -> list[Path]:
    """For may_nodes.csv, may_edges.csv; or else edges.csv. Those of its own format come first."""
    own, files = stem_of(path).casefold(), _siblings(path)
    for wanted in (re.sub(old, new, own), f"{new}s"):
        if fits := [file for file in files if stem_of(file).casefold() == wanted != own]:
            return [file for file in fits if file.suffixes == path.suffixes] or fits
    return []


def _question(likely: list[Path], place: Path | None) -> DataError:
    names = [_shown(table, place) for table in likely]
    every = " ".join(f"--edges {quote(name)}" for name in names)
    cure = f"Add {every}" + (", or only some of these" if names[1:] else "")
    return DataError(
        f"{place or likely[0].parent}: are the edges in {' or '.join(names)}? {cure}; or, for no "
        f"graph, --edges {NONE}."
    )


def _with_notice_of_others(tables: Tables, found: Iterable[Path]) -> Tables:
    others = [str(table) for table in found if not _is_used(table, tables)]
    if not others:
        return tables
    rest = f" and {len(others) - 8:,} more tables" if others[8:] else ""
    notice = (
        f"Left out {', '.join(others[:8])}{rest}. To use more tables, name them all with --nodes "
        "and --edges."
    )
    return replace(tables, notices=(*tables.notices, notice))


def _with_notice_of_unread(tables: Tables, folder: Path) -> Tables:
    notices = [
        f"Left out {file}, which is no table. To use it, save it as CSV."
        for file in (sorted(folder.iterdir()) if folder.is_dir() else ())
        if adds_columns(stem_of(file)) and _is_unread(file) and not _is_used(file, tables)
    ]
    return replace(tables, notices=(*tables.notices, *notices))


def _used(tables: Tables) -> set[Path]:
    return {canonical(file) for _, file in (*tables.node_tables(), *tables.edge_tables())}


def _is_used(table: Path, tables: Tables) -> bool:
    return canonical(table) in _used(tables)


def _shown(table: Path, place: Path | None) -> str:
    return str(table if place is None else table.relative_to(place))
