"""Keeps datasets that are slow to parse as plain arrays, so that a second load is quick."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock
from torch import Tensor

from dgl_gsl._runtime.home import home
from dgl_gsl._runtime.mapped import read_mapped, write_mapped
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.npz import read_npz, write_npz
from dgl_gsl.data.numeric_csv import require_count
from dgl_gsl.errors import DataError

Spill = Callable[[Iterable[Tensor]], Tensor]

# Raise this when a loader starts to give other results for the same files.
_FORMAT_VERSION = 3
_UNNAMED = "features"


def cached(name: str, sources: Sequence[Path], build: Callable[[Spill], Dataset]) -> Dataset:
    """What `build` gives, or gave when the `sources` last had their present sizes and times.

    `build` may pass its features, in chunks, through its argument; they then stay on disk.
    """
    stamps = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, sources)]
    folder = home() / "cache" / f"{name}-{_digest([str(path.resolve()) for path in sources])}"
    entry = folder / _digest([_FORMAT_VERSION, stamps])
    with suppress(DataError, OSError, ValueError):  # absent, or damaged
        return replace(_read(entry), name=name)
    with ExitStack() as stack:
        draft = None
        with suppress(OSError):  # a full or read-only cache costs only time
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / ".lock"))
            with suppress(DataError, OSError, ValueError):  # built while this process waited
                return replace(_read(entry), name=name)
            for stale in folder.glob("[!.]*"):
                shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
            (folder / "draft").mkdir()
            draft = folder / "draft"
            stack.callback(shutil.rmtree, draft, ignore_errors=True)
        dataset = build(partial(_spill, draft))
        if draft is not None:
            with suppress(OSError):
                _write(dataset, draft)
                draft.rename(entry)
        return dataset


def _spill(draft: Path | None, chunks: Iterable[Tensor]) -> Tensor:
    return write_mapped(chunks, None if draft is None else draft / _UNNAMED)


def _write(dataset: Dataset, folder: Path) -> None:
    if (folder / _UNNAMED).exists() and dataset.features is not None:
        (folder / _UNNAMED).rename(folder / f"{dataset.features.shape[1]}.float32")
        dataset = replace(dataset, features=None)
    write_npz(dataset, folder / f"{'rest' if any(folder.iterdir()) else 'all'}.npz")


def _read(entry: Path) -> Dataset:
    """An .npz file has a checksum for each array. Mapped features are checked by their size."""
    if (entry / "all.npz").exists():
        return read_npz(entry / "all.npz")
    dataset, (path,) = read_npz(entry / "rest.npz"), entry.glob("*.float32")
    with path.open("rb") as file:
        features = read_mapped(file, dataset.num_nodes)
    require_count(features.shape[1], int(path.stem), "columns", str(path))
    return replace(dataset, features=features)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
