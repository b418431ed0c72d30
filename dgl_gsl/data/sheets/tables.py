"""Which tables hold a graph, and which of their columns say what."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from dgl_gsl.data.meaning import TASKS
from dgl_gsl.errors import require_known

NONE = "none"  # in place of a table of edges, or of a column that would be used by default
NODE_ROLES = ("id", "label", "split", "ignore", "categorical", "numeric", "kind", "text", "name")
_TEXT_FILE = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|data|edges|edgelist|el|ncol|nodes|cites|content)|^out\.[\w-]+)"
    r"(\.gz|\.bz2)?$"
)
_PROSE = re.compile("read ?me|licen[cs]e$|citation$|requirements$|changelog$", re.I)
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LIST_ROLES = ("ignore", "categorical", "numeric", "text", "missing", "real", "features")
_NOT_ROLES = ("nodes", "edges", "named", "directed", "title", "notices")


@dataclass(frozen=True, eq=False)
class Tables:
    """Tables of nodes and edges, with the roles of their columns.

    `nodes` and `edges` are paths or pandas frames, and the rest are headers, or numbers from 1.

    Either may be None, or a list of tables. `nodes` may map each kind of node to its table, which
    has ids of its own. `edges` may map each relation, or each (source kind, relation, target
    kind), to its table.

    `split`, `weight`, `kind`, `relation`, `sign` and `time` are by default the columns of such
    names, if there are any. All other columns of `nodes` become features, except those to `ignore`.

    task: what the labels are: classes, tags or a number. By default their cells decide.
    text, name: the columns of free text, and that of the names to show.
    numeric: the columns of numbers that are amounts, though they look like ids.
    missing, real: the values that mean an empty cell, and those that only look so, as NA may.
    features: where `nodes` is a file or a graph with arrays by name, the keys of its features.
    directed: False if the edges have no direction. By default they have, unless a column says no.
    title: the dataset's name. By default that of its file or folder.
    notices: on the tables that were left out when these were found.
    """

    nodes: Any
    edges: Any = None
    id: str = "id"
    label: str = "label"
    split: str | None = None
    source: str = "source"
    target: str = "target"
    weight: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    named: frozenset[str] = field(default=frozenset(), repr=False)  # the roles set by with_columns
    _: KW_ONLY
    task: str | None = None
    kind: str | None = None
    relation: str | None = None
    sign: str | None = None
    time: str | None = None
    text: Sequence[str] = ()
    name: str | None = None
    missing: Sequence[str] = ()
    real: Sequence[str] = ()
    features: Sequence[str] = ()
    numeric: Sequence[str] = ()
    directed: bool | None = None
    title: str | None = None
    notices: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if self.task is not None:
            require_known("task", self.task, TASKS)
        for role in ROLES:  # a column's number may come as one
            value = getattr(self, role)
            if isinstance(value, int) or (role in LIST_ROLES and not isinstance(value, str)):
                text = str(value) if isinstance(value, int) else list(map(str, value))
                object.__setattr__(self, role, text)

    @classmethod
    def at(
        cls,
        path: str | Path,
        nodes: str | Sequence[str] | None = None,
        edges: str | Sequence[str] | None = None,
        roles: "Tables | None" = None,
    ) -> "Tables":
        """Those in a folder or a workbook; or one table, with its edges if they lie beside it.

        `nodes` and `edges` are as in --nodes and --edges. `roles` gives the other fields.
        """
        from dgl_gsl.data.sheets.finding import find_tables  # slow to import

        options = ([str(option) for option in listed(given)] for given in (nodes, edges))
        return find_tables(
            Path(path).expanduser(), next(options), next(options), roles or cls(None)
        )

    @staticmethod
    def gathered(keyed: Sequence[tuple[Any, Path]]) -> Any:
        """What `nodes` or `edges` holds for these files, each with its key or with none."""
        if not any(key for key, _ in keyed):
            return keyed[0][1] if len(keyed) == 1 else [file for _, file in keyed] or None
        by_key: dict[Any, list[Path]] = {}
        for key, file in keyed:
            by_key.setdefault(key or stem_of(file), []).append(file)
        return by_key

    def node_tables(self) -> list[tuple[Any, Any]]:
        """Each with its key, or with None."""
        return _keyed(self.nodes)

    def edge_tables(self) -> list[tuple[Any, Any]]:
        return _keyed(self.edges)

    def names_column(self, role: str) -> bool:
        """Whether the role has other than its usual header."""
        return bool(getattr(self, role) != getattr(Tables, role))

    def with_headers(self, header_for: Callable[[str], str]) -> "Tables":
        """With each of the nodes' columns under its header, in place of its number."""
        changes: dict[str, Any] = {}
        for role in NODE_ROLES:
            if headers := list(map(header_for, listed(getattr(self, role)))):
                changes[role] = headers if role in LIST_ROLES else headers[0]
        return replace(self, **changes)

    def with_columns(self, columns: dict[str, Any]) -> "Tables":
        """Lists may be given as text, with commas."""
        for role in columns:
            require_known("column role", role, self.columns())
        lists = {
            role: columns[role].split(",")
            for role in LIST_ROLES
            if isinstance(columns.get(role), str)
        }
        return replace(self, **(columns | lists), named=self.named.union(columns))

    def columns(self) -> dict[str, Any]:
        named = {role: getattr(self, role) for role in ROLES}
        return named | {
            role: [named[role]] if isinstance(named[role], str) else list(named[role])
            for role in LIST_ROLES
        }

    def chosen(self) -> dict[str, Any]:
        """Those of the `columns` that the user named."""
        usual = Tables(None).columns()
        return {
            role: x for role, x in self.columns().items() if x != usual[role] or role in self.named
        }


ROLES = tuple(role.name for role in fields(Tables) if role.name not in _NOT_ROLES)


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def choices_in(header: str) -> list[str]:
    """For several tables, a role may list headers with commas. Each table has one of them."""
    return list(dict.fromkeys([header, *header.split(",")]))


def is_table_file(path: Path) -> bool:
    name = path.name.lower()
    return bool(_TEXT_FILE.search(name)) or name.endswith((".parquet", *_WORKBOOKS))


def is_prose(path: Path) -> bool:
    """By its name, as a README is."""
    return bool(_PROSE.match(stem_of(path)))


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _WORKBOOKS and not path.is_dir()


def is_sheet(path: Path) -> bool:
    """A sheet's path is like that of a file in a folder: book.xlsx/Edges."""
    return is_workbook(path.parent)


def stem_of(source: Any) -> str:
    """A sheet's name, or a file's without its suffixes. Empty for what is in memory."""
    if not isinstance(source, str | Path):
        return ""
    path = Path(source)
    return path.name if is_sheet(path) else path.name.lstrip(".").partition(".")[0]


def _keyed(tables: Any) -> list[tuple[Any, Any]]:
    groups = tables.items() if isinstance(tables, Mapping) else [(None, tables)]
    return [(key, table) for key, group in groups for table in listed(group)]
