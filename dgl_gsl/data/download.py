"""Fetches a zipped dataset so that its folder appears whole or not at all."""

import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from filelock import FileLock

from dgl_gsl.errors import DataError, DownloadError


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


def download_folder(url: str, target: Path, names: Sequence[str]) -> None:
    """Create `target` from the folder of the zip file at `url` that holds the files `names`."""
    lock = target.with_name(f".{target.name}.lock")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            if target.exists():  # another process fetched it while this one waited
                return
            with TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
                _find_folder(_fetch_and_unpack(url, Path(scratch)), names).rename(target)
    except (OSError, BadZipFile, zlib.error, EOFError) as error:  # requests raises OSErrors
        raise DownloadError(
            f"Could not download {url} to {target}: {error}. "
            "Try again, or unpack the archive there yourself."
        ) from error
    finally:
        # The lock only saves a second download; the rename is what keeps the folder whole.
        with suppress(OSError):
            lock.unlink()


def _fetch_and_unpack(url: str, scratch: Path) -> Path:
    import pooch  # slow to import

    print(f"Downloading {url}", file=sys.stderr)
    archive_path, unpacked = scratch / "archive.zip", scratch / "unpacked"
    pooch.HTTPDownloader(progressbar=True, chunk_size=2**20)(url, archive_path, None)
    with ZipFile(archive_path) as archive:
        archive.extractall(unpacked)
    return unpacked


def _find_folder(unpacked: Path, names: Sequence[str]) -> Path:
    missing = {
        folder: [name for name in names if not (folder / name).is_file()]
        for folder in (unpacked, *unpacked.glob("*"))
    }
    best = min(missing, key=lambda folder: len(missing[folder]))
    if missing[best]:
        raise FileNotFoundError(f"the archive lacks {missing[best][0]}")
    return best
