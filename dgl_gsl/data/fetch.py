"""Fetches a file over HTTP, going on from the bytes that a stall or an earlier call left."""

import sys
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from dgl_gsl import __version__

STALL_SECONDS = 30
_TRIES_WITHOUT_PROGRESS = 3


def fetch(url: str, path: Path, check_size: Callable[[int, int], None]) -> Path:
    """Completes `path`. `check_size` gets the number of bytes still to come, and the total."""
    furthest, tries = 0, 0
    print(f"Downloading {url}", file=sys.stderr)
    while True:
        try:
            _fetch_rest(url, path, check_size)
            return path
        except (OSError, HTTPException) as error:
            size = path.stat().st_size if path.exists() else 0
            furthest, tries = max(furthest, size), 1 if size > furthest else tries + 1
            is_refusal = isinstance(error, HTTPError) and error.code < 500
            if is_refusal or tries == _TRIES_WITHOUT_PROGRESS:
                raise
            print(f"The download stopped ({error}). Trying again.", file=sys.stderr)


def _fetch_rest(url: str, path: Path, check_size: Callable[[int, int], None]) -> None:
    start, version = path.stat().st_size if path.exists() else 0, path.with_suffix(".version")
    request = Request(url, headers={"User-Agent": f"dgl_gsl/{__version__}"})
    if start:
        request.add_header("Range", f"bytes={start}-")
        if version.exists() and (tag := version.read_text(encoding="utf-8")):
            request.add_header("If-Range", tag)  # a file that has changed is sent whole
    try:
        response = urlopen(request, timeout=STALL_SECONDS)
    except HTTPError as error:
        error.close()
        if start and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing lies beyond what is here
        raise
    with response:
        headers = response.headers
        start = start if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        coming = int(headers.get("Content-Length", 0))
        with path.open("ab" if start else "wb") as file:
            check_size(coming, start + coming)
            version.write_text(headers.get("ETag") or headers.get("Last-Modified", ""), "utf-8")
            with tqdm(
                total=start + coming or None, initial=start, unit="B", unit_scale=True
            ) as bar:
                while chunk := response.read1(2**20):  # read() would lose a part to a stall
                    bar.update(file.write(chunk))
            if file.tell() < start + coming:
                raise ConnectionError(f"it ended at byte {file.tell():,} of {start + coming:,}")
