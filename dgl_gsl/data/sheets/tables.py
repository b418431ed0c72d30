"""Which tables hold a graph, and which of their columns say what."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from dgl_gsl.data.meaning import TASKS
from dgl_gsl.errors import DataError, SettingError, require_known

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet")
_LISTS = ("ignore", "categorical", "text", "missing", "real")
_NOT_ROLES = ("nodes", "edges", "named", "directed", "title")


@dataclass(frozen=True, eq=False)
class Tables:
    """`nodes` and `edges` are paths or pandas frames, and the rest are headers.

    Either may be None, or a list of tables. `nodes` may map each kind of node to its table, which
    has ids of its own. `edges` may map each relation, or each (source kind, relation, target
    kind), to its table.

    `split`, `weight`, `kind`, `relation`, `sign` and `time` are by default the columns of such
    names, if there are any. All other columns of `nodes` become features, except those to `ignore`.

    task: what the labels are: classes, tags or a number. By default their cells decide.
    text, name: the columns of free text, and that of the names to show.
    missing, real: the values that mean an empty cell, and those that only look so, as NA may.
    directed: False if the edges have no direction. By default they have, unless a column says no.
    title: the dataset's name. By default that of its file or folder.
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
    directed: bool | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        if self.task is not None:
            require_known("task", self.task, TASKS)

    @classmethod
    def at(cls, path: str | Path, nodes: str | None = None, edges: str | None = None) -> "Tables":
        """From a folder, in which `nodes` and `edges` name files; or from the table of nodes."""
        path = Path(path).expanduser()
        if not path.is_dir():
            if nodes is not None:
                raise SettingError(f"--nodes names a file in a folder, but {path} is no folder.")
            return cls(path, None if edges is None else Path(edges))
        node_file = _find(path, "nodes", "node|vert") if nodes is None else path / nodes
        if node_file is None:
            raise DataError(
                f"{path} is a folder with no nodes.csv. Name its table of nodes with --nodes; or, "
                "for a dataset's own files, give its name, with the folder as root."
            )
        return cls(node_file, _find(path, "edges", "edge|link") if edges is None else path / edges)

    def with_columns(self, columns: dict[str, Any]) -> "Tables":
        """Lists may be given as text, with commas."""
        for role in columns:
            require_known("column role", role, self.columns())
        lists = {
            role: columns[role].split(",") for role in _LISTS if isinstance(columns.get(role), str)
        }
        return replace(self, **(columns | lists), named=self.named.union(columns))

    def columns(self) -> dict[str, Any]:
        named = {role: getattr(self, role) for role in ROLES}
        return named | {
            role: [named[role]] if isinstance(named[role], str) else list(named[role])
            for role in _LISTS
        }


ROLES = tuple(role.name for role in fields(Tables) if role.name not in _NOT_ROLES)


def is_table_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def _find(folder: Path, role: str, near: str) -> Path | None:
    files = sorted(path for path in folder.iterdir() if is_table_file(path))
    exact = [path for path in files if path.name.lower() in [role + end for end in SUFFIXES]]
    likely = exact or [path for path in files if re.search(near, path.name.lower())]
    if len(exact) > 1 or (likely and not exact):
        names = " or ".join(path.name for path in likely)
        raise DataError(f"{folder}: are the {role} in {names}? Name the file with --{role}.")
    return exact[0] if exact else None
