"""Float32 matrices that live in a file, for features that are too large to hold in memory."""

import mmap
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.home import home
from dgl_gsl.errors import DataError

MAPPED_FROM_BYTES = 256 << 20
_CHUNK_NUMBERS = 1 << 22
_MAP_NORESERVE = 0x4000  # without it, Linux refuses a private map that exceeds its memory


def is_large(rows: int, width: int) -> bool:
    return 4 * rows * width >= MAPPED_FROM_BYTES


def rows_per_chunk(width: int) -> int:
    return max(_CHUNK_NUMBERS // max(width, 1), 1)


def chunks_of(x: Tensor) -> Iterator[Tensor]:
    return iter(x.split(rows_per_chunk(x.shape[1])))


def write_mapped(chunks: Iterable[Tensor], path: Path | None = None) -> Tensor:
    """The rows of `chunks`, written to `path` or to a nameless file, and mapped from there."""
    try:
        home().mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=home()) if path is None else path.open("w+b") as file:
            rows = 0
            for chunk in chunks:  # a full disk fails a write cleanly, but kills a writer to a map
                file.write(chunk.contiguous().numpy().data)
                rows += len(chunk)
            file.flush()
            if path is not None:
                os.fsync(file.fileno())
            return read_mapped(file, rows)
    except OSError as error:
        raise DataError(
            f"The features are large, and cannot be written under {home()} ({error}). "
            "Make room, or point DGL_GSL_HOME at a larger disk."
        ) from error


def read_mapped(file: IO[bytes], rows: int) -> Tensor:
    """Changes to the result stay in memory, and never reach the file."""
    if sys.platform == "linux":
        memory = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    else:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return torch.from_numpy(np.frombuffer(memory, np.float32).reshape(rows, -1))
