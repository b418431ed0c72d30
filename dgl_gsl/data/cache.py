"""Keeps datasets that are slow to parse as plain arrays, so that a second load is quick."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.npz import read_npz, write_npz
from dgl_gsl.errors import DataError

# Raise this when a loader starts to give other results for the same files.
_FORMAT_VERSION = 1


def home() -> Path:
    """The folder for the cache, and for downloads when no root is given."""
    folder = os.environ.get("DGL_GSL_HOME") or platformdirs.user_cache_dir("dgl_gsl")
    return Path(folder).expanduser()


def cached(name: str, sources: Sequence[Path], build: Callable[[], Dataset]) -> Dataset:
    """What `build` gives, or gave when the `sources` last had their present sizes and times."""
    stamps = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, sources)]
    folder = home() / "cache" / f"{name}-{_digest([str(path.resolve()) for path in sources])}"
    entry = folder / f"{_digest([_FORMAT_VERSION, stamps])}.npz"
    with suppress(DataError):  # absent, or damaged: the archive has a checksum for each array
        return replace(read_npz(entry), name=name)
    dataset = build()
    with suppress(OSError):  # a full or read-only cache costs only time
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob("*.npz"):
            stale.unlink()
        with TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, entry.name)
            write_npz(dataset, draft)
            draft.replace(entry)
    return dataset


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
