"""Result files: plain CSV, which several processes may edit."""

import csv
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

CHECKOUT = Path(__file__).resolve().parents[2]
RESULTS = CHECKOUT / "results"

Row = dict[str, Any]


@cache
def commit() -> str:
    """The stamp of a new row. It ends in `+` if the code differs from that commit's."""
    git = "git", "-C", CHECKOUT
    head = subprocess.check_output([*git, "rev-parse", "--short=7", "HEAD"], text=True).strip()
    edits = subprocess.check_output([*git, "status", "--porcelain", "dgl_gsl", "pipelines"])
    return head + "+" * bool(edits)


def read(path: Path) -> list[Row]:
    """Every value is text, and an unknown one is empty."""
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@contextmanager
def editing(path: Path) -> Iterator[list[Row]]:
    """Yields the file's rows under a lock, then writes that list back in one atomic step."""
    with lock(path.parent, path.name):
        rows = read(path)
        yield rows
        columns = list(dict.fromkeys(column for row in rows for column in row))
        draft = path.with_suffix(".draft")
        with draft.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows({name: _text(x) for name, x in row.items()} for row in rows)
        draft.replace(path)


def lock(folder: Path, name: str) -> FileLock:
    """The system releases it if its process dies."""
    (folder / ".locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".locks" / quote(name, safe=""))


def _text(value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return f"{value:.6g}" if isinstance(value, float) else value
