"""Fetches a zipped dataset so that its folder appears whole or not at all."""

import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from filelock import FileLock

from dgl_gsl.data.fetch import fetch
from dgl_gsl.errors import DataError, DownloadError

_ARCHIVE = "archive.zip"
_DAMAGE = (BadZipFile, zlib.error, EOFError)


def require_files(folder: Path, names: Sequence[str]) -> list[Path]:
    """The paths of `names` in `folder`, all of which must exist."""
    paths = [folder / name for name in names]
    for path in paths:
        if not path.is_file():
            raise DataError(
                f"{path} is missing, and an existing folder is never overwritten. "
                "Add the file, or choose another root to download the dataset afresh."
            )
    return paths


class _NoRoom(Exception):
    """No OSError, since those are tried again."""


def download_folder(url: str, target: Path, names: Sequence[str]) -> None:
    """Create `target` from the folder of the zip file at `url` that holds the files `names`.

    What a failed call has fetched stays beside `target`, and the next call goes on from there.
    """
    lock, scratch = (target.with_name(f".{target.name}.{end}") for end in ("lock", "partial"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            if not target.exists():  # another process may have fetched it while this one waited
                _fetch_and_unpack(url, scratch, target, names)
    except _NoRoom as error:
        raise DownloadError(f"{url} {error}. Make room, or choose another root.") from None
    except (OSError, HTTPException, *_DAMAGE) as error:
        kept = ", which goes on where this stopped" * scratch.exists()
        raise DownloadError(
            f"Could not download {url} to {target}: {error}. "
            f"Try again{kept}, or unpack the archive there yourself."
        ) from error
    finally:
        # The lock only saves a second download; the rename is what keeps the folder whole.
        with suppress(OSError):
            lock.unlink()


def _fetch_and_unpack(url: str, scratch: Path, target: Path, names: Sequence[str]) -> None:
    def require_room(needed: int, purpose: str) -> None:
        if needed > (free := shutil.disk_usage(scratch).free):
            raise _NoRoom(
                f"needs {needed / 1e6:,.1f} MB more {purpose}, and the disk of {target.parent} "
                f"has {free / 1e6:,.1f} MB free"
            )

    def check_size(coming: int, total: int) -> None:
        # Only the archive's end says how large it unpacks, and that is seldom smaller.
        require_room(coming + total, "at least, for the archive and its files")

    unpacked, is_spent = scratch / "unpacked", False
    shutil.rmtree(unpacked, ignore_errors=True)
    scratch.mkdir(exist_ok=True)
    try:
        with ZipFile(fetch(url, scratch / _ARCHIVE, check_size)) as archive:
            require_room(sum(member.file_size for member in archive.infolist()), "to unpack")
            archive.extractall(unpacked)
        is_spent = True
        _find_folder(unpacked, names).rename(target)
    except _DAMAGE:
        is_spent = True
        raise
    finally:
        has_bytes = (scratch / _ARCHIVE).exists() and (scratch / _ARCHIVE).stat().st_size > 0
        shutil.rmtree(unpacked if has_bytes and not is_spent else scratch, ignore_errors=True)


def _find_folder(unpacked: Path, names: Sequence[str]) -> Path:
    missing = {
        folder: [name for name in names if not (folder / name).is_file()]
        for folder in (unpacked, *unpacked.glob("*"))
    }
    best = min(missing, key=lambda folder: len(missing[folder]))
    if missing[best]:
        raise FileNotFoundError(f"the archive lacks {missing[best][0]}")
    return best
