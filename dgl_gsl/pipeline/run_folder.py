"""Reading and writing run folders, without ever losing a file.

An unfinished run has a `checkpoint` folder that names it. `result.json` is written last, so a
folder that has one holds a finished run.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from dgl_gsl._runtime.files import flush_to_disk
from dgl_gsl.errors import DivergenceError, GslError, RunFolderError
from dgl_gsl.pipeline.migrations import comparable, is_format_1

FORMAT_VERSION = 4
RESULT = "result.json"
CHECKPOINT = "checkpoint"
WEIGHTS = "weights.safetensors"
SCALING = "scaling.safetensors"
PRIOR = "prior.safetensors"
KNOWN_LABELS = "known_labels.safetensors"
MEMBERS = "members.safetensors"
EVIDENCE = "evidence.safetensors"
SAMPLE = "sample.safetensors"
SPLIT = "split.safetensors"
LABELS = "labels.csv"
SUSPECT_NODES = "suspect_nodes.csv"
SCORED_PAIRS = "scored_pairs.csv"
DISPLAY_NAMES = "display_names.csv"
_OWNER = "run.json"
NOT_IN_FORMAT_1 = LABELS, SUSPECT_NODES, SCORED_PAIRS, DISPLAY_NAMES
_FILES = (
    "predictions.csv",
    "history.csv",
    "edges.csv",
    "edges.parquet",
    "uncertainty.csv",
    "changes.csv",
    *NOT_IN_FORMAT_1,
    WEIGHTS,
    SCALING,
    PRIOR,
    KNOWN_LABELS,
    EVIDENCE,
    MEMBERS,
    SAMPLE,
    SPLIT,
    "report.html",
)

Writer = Callable[[Path], object]


def read_result(folder: str | Path) -> dict[str, Any]:
    """The content of a finished run's `result.json`."""
    return _read_record(Path(folder) / RESULT, "a finished run")


def check_writable(folder: Path, identity: Mapping[str, Any]) -> None:
    """The folder must be free, or hold the run that `identity` describes. Nothing is created."""
    with _explained(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        is_finished = (folder / RESULT).exists()
        if not nearest.is_dir() or not (is_finished or os.access(nearest, os.W_OK | os.X_OK)):
            raise RunFolderError(
                f"Cannot write the run to {folder}: {nearest} is no writable folder."
            )
        if (stored := _record_in(folder)) is not None:
            if changed := _differences(*comparable(identity, stored)):
                raise RunFolderError(
                    f"{folder} holds a different{'' if is_finished else ', unfinished'} run (it "
                    f"differs in {', '.join(changed[:4])}). "
                    "Choose another folder, or delete this one."
                )
        elif taken := [name for name in (*_FILES, CHECKPOINT) if (folder / name).exists()]:
            raise RunFolderError(
                f"{folder} holds no finished run, but has {', '.join(taken)}, which a run would "
                "replace. Choose another folder, or move these files."
            )


def holds(folder: Path, identity: Mapping[str, Any]) -> bool:
    """Whether the folder has that run, finished or not."""
    with suppress(RunFolderError):
        stored = _record_in(folder)
        return stored is not None and not _differences(*comparable(identity, stored))
    return False


def records_under(folder: Path) -> Iterator[dict[str, Any]]:
    """Of the runs, finished or not, in a folder of one run, of several seeds or of a comparison."""
    for place in (folder, *folder.glob("seed-*"), *folder.glob("*/*/seed-*")):
        with suppress(RunFolderError, OSError):
            if (record := _record_in(place)) is not None:
                yield record


def began_in_format_1(checkpoints: Path | None) -> bool:
    if checkpoints is None or not (checkpoints / _OWNER).exists():
        return False
    return is_format_1(_read_record(checkpoints / _OWNER, "a checkpoint"))


def is_unfinished(folder: Path) -> bool:
    return not (folder / RESULT).exists() or (folder / CHECKPOINT / _OWNER).exists()


def finished_result(folder: Path, identity: Mapping[str, Any]) -> dict[str, Any] | None:
    """The result of the run that `identity` describes, if the folder has it."""
    check_writable(folder, identity)
    return read_result(folder) if (folder / RESULT).exists() else None


@contextmanager
def claimed(folder: Path, identity: Mapping[str, Any]) -> Iterator[Path]:
    """Keep all other runs out of `folder`, and yield the place for this one's checkpoints.

    They are deleted once the run has its result. The lock ends with the process, however that ends.
    """
    checkpoints, aside = folder / CHECKPOINT, folder / ".checkpoint-aside"
    check_writable(folder, identity)
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise RunFolderError(
                f"Another run is writing to {folder}. Wait for it, or choose another folder."
            ) from None
    with lock:
        check_writable(folder, identity)
        _check_later_names(folder)
        # Through renames, the checkpoint folder never exists without the name of its run.
        with _explained(folder):
            shutil.rmtree(aside, ignore_errors=True)
            if not checkpoints.exists():
                aside.mkdir()
                _write_record(aside / _OWNER, {"format_version": FORMAT_VERSION, **identity})
                aside.rename(checkpoints)
        can_resume = True
        try:
            yield checkpoints
        except DivergenceError:  # it would diverge again, so the folder is freed for a better try
            can_resume = False
            raise
        finally:
            has_training = any(checkpoints.glob("*training*")) or any(checkpoints.glob("*prior*"))
            has_files = any((folder / name).exists() for name in _FILES)
            is_ours = (checkpoints / _OWNER).exists()
            if is_ours and (
                (folder / RESULT).exists() or not ((has_training and can_resume) or has_files)
            ):
                shutil.rmtree(checkpoints.rename(aside), ignore_errors=True)


def write(
    folder: Path, writers: Mapping[str, Writer], result: Callable[[], Mapping[str, Any]]
) -> None:
    """In a folder that is `claimed`. Every file is written aside first, and the result is last."""
    aside = folder / CHECKPOINT / "writing"
    try:
        with _explained(folder):
            aside.mkdir(exist_ok=True)
            for name, writer in writers.items():
                writer(aside / name)
                flush_to_disk(aside / name)
            _write_record(aside / RESULT, result())
            for name in (*writers, RESULT):
                (aside / name).replace(folder / name)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def damage_explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except GslError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise RunFolderError(
            f"{folder} holds a finished run, but a file is missing or damaged ({error}). "
            "Delete the folder to train again."
        ) from error


def _check_later_names(folder: Path) -> None:
    """Beside a run of format 1, files with these names are the user's."""
    stored = _record_in(folder)
    taken = [name for name in NOT_IN_FORMAT_1 if (folder / name).exists()]
    if taken and stored is not None and is_format_1(stored):
        raise RunFolderError(
            f"{folder} has {', '.join(taken)}, which this run would replace. Move these files."
        )


def _write_record(path: Path, record: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(record, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    flush_to_disk(path)


def _record_in(folder: Path) -> dict[str, Any] | None:
    if (folder / RESULT).exists():
        return read_result(folder)
    owner = folder / CHECKPOINT / _OWNER
    return _read_record(owner, "a checkpoint") if owner.exists() else None


def _read_record(path: Path, kind: str) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RunFolderError(f"Cannot read {kind} from {path}: {error}") from error
    stored = record.get("format_version") if isinstance(record, dict) else None
    if not isinstance(stored, int):
        raise RunFolderError(f"{path} was not written by dgl_gsl. Choose another folder.")
    if stored > FORMAT_VERSION:
        raise RunFolderError(f"{path} has the newer format {stored}. Upgrade dgl_gsl to read it.")
    if stored not in (1, FORMAT_VERSION):
        raise RunFolderError(
            f"{path} has format {stored}, which no release of dgl_gsl wrote or reads. "
            "Train the run again, in another folder."
        )
    return record


def _differences(ours: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    names = []
    for name, value in ours.items():
        other = stored.get(name)
        if isinstance(value, dict) and isinstance(other, dict):
            # A result says more about its data than what identifies it.
            names += _differences(value if name == "data" else dict.fromkeys(other) | value, other)
        elif value != other:
            names.append(name)
    return names


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except RunFolderError:
        raise
    except (OSError, SafetensorError) as error:
        raise RunFolderError(f"Cannot write the run to {folder}: {error}") from error
