"""Reading and writing run folders, without ever losing a file.

`result.json` is written last, so a folder that has one holds a finished run.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from dgl_gsl.errors import RunFolderError

FORMAT_VERSION = 1
RESULT = "result.json"
_FILES = (
    "predictions.csv",
    "history.csv",
    "edges.csv",
    "uncertainty.csv",
    "changes.csv",
    "weights.safetensors",
)

Writer = Callable[[Path], object]


def read_result(folder: str | Path) -> dict[str, Any]:
    path = Path(folder) / RESULT
    try:
        result = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RunFolderError(f"Cannot read a finished run from {path}: {error}") from error
    stored = result.get("format_version") if isinstance(result, dict) else None
    if not isinstance(stored, int):
        raise RunFolderError(f"{path} was not written by dgl_gsl. Choose another folder.")
    if stored > FORMAT_VERSION:
        raise RunFolderError(f"{path} has the newer format {stored}. Upgrade dgl_gsl to read it.")
    return result


def check_writable(folder: Path, identity: Mapping[str, Any]) -> None:
    """The folder must be free, or hold the run that `identity` describes. Nothing is created."""
    with _explained(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise RunFolderError(
                f"Cannot write the run to {folder}: {nearest} is no writable folder."
            )
        if (folder / RESULT).exists():
            stored = read_result(folder)
            if changed := _differences(identity, stored):
                raise RunFolderError(
                    f"{folder} holds a different run (it differs in {', '.join(changed[:4])}). "
                    "Choose another folder, or delete this one."
                )
        elif taken := [name for name in _FILES if (folder / name).exists()]:
            raise RunFolderError(
                f"{folder} holds no finished run, but has {', '.join(taken)}, which a run would "
                "replace. Choose another folder, or move these files."
            )


def write(folder: Path, writers: Mapping[str, Writer], result: Mapping[str, Any]) -> None:
    """Write every file aside first, so that a failure leaves the folder as it was."""
    identity = {key: result[key] for key in ("config", "seed", "data_fingerprint")}
    text = json.dumps(result, indent=2, allow_nan=False) + "\n"
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".writing-", dir=folder) as aside:
            for name, writer in writers.items():
                writer(Path(aside, name))
            Path(aside, RESULT).write_text(text, encoding="utf-8")
            with FileLock(folder / ".lock"):
                check_writable(folder, identity)
                for name in (*writers, RESULT):
                    Path(aside, name).replace(folder / name)


def _differences(ours: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    names = []
    for name, value in ours.items():
        other = stored.get(name)
        if isinstance(value, dict) and isinstance(other, dict):
            names += _differences(dict.fromkeys(other) | value, other)
        elif value != other:
            names.append(name)
    return names


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except RunFolderError:
        raise
    except OSError as error:
        raise RunFolderError(f"Cannot write the run to {folder}: {error}") from error
