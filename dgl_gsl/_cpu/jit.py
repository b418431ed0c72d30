"""Runs numba loops on torch's CPU tensors, with torch's threads."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from threading import Lock, local
from types import FunctionType
from typing import Any

import numba
import torch
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.forks import in_each_child

_BLOCK_ENTRIES = 1 << 18
_FEWEST_BLOCK_ROWS = 1024
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

# For what a kernel calls. It is compiled once for all of them, and cached with each.
inner_loop = numba.njit(**_OPTIONS)


class _Pool:
    """numba's threads. Its `workqueue` layer aborts the process if two callers use them at once,
    and its OpenMP layer if a forked child does.
    """

    lock = Lock()
    is_lost = False
    caller = local()  # numba keeps a count of threads for each one that calls it

    @classmethod
    def after_fork(cls) -> None:
        cls.lock = Lock()
        with suppress(ValueError):  # raised if the parent never started the threads
            cls.is_lost = bool(numba.threading_layer())


in_each_child(_Pool.after_fork)


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows short enough that a few tensors of this width stay in the cache."""
    return chunks(rows, max(_BLOCK_ENTRIES // max(width, 1), _FEWEST_BLOCK_ROWS))


def cpu_kernel(loop: Callable[..., None]) -> Callable[..., None]:
    """Compile `loop` on first use, cache it on disk, and let it take tensors as arrays.

    A tensor that it writes to must be contiguous.
    """
    is_parallel = "prange" in loop.__code__.co_names

    @eager
    @wraps(loop)
    def launch(*arguments: object) -> None:
        given = [
            a.contiguous().numpy(force=True) if isinstance(a, Tensor) else a for a in arguments
        ]
        if not is_parallel or _Pool.is_lost or not _has_threads():
            _run(_compiled(loop, parallel=False), given)
            return
        with _Pool.lock:
            _follow_torchs_threads()
            _run(_compiled(loop, parallel=True), given)

    return launch


def _has_threads() -> bool:
    """Without them, a loop compiles in a third of the time."""
    return torch.get_num_threads() > 1


@cache
def _compiled(loop: Callable[..., None], parallel: bool) -> Callable[..., None]:
    # numba's cache tells functions apart by their names, and not by their options.
    named = FunctionType(loop.__code__, loop.__globals__)
    named.__qualname__ = f"{loop.__qualname__}_{'parallel' if parallel else 'serial'}_{_edition()}"
    compiled = numba.njit(parallel=parallel, **_OPTIONS)(named)
    with suppress(RuntimeError):  # no folder is writable, as in many containers
        compiled.enable_caching()
    return compiled


@cache
def _edition() -> int:
    """numba's cache notices a change in a loop's own file, but not in the files that it calls."""
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def _run(compiled: Callable[..., None], arguments: list[object]) -> None:
    try:
        compiled(*arguments)
    except OSError:  # a full disk: the loop is compiled by now, and only its caching failed
        compiled(*arguments)


def _follow_torchs_threads() -> None:
    threads = torch.get_num_threads()
    if getattr(_Pool.caller, "threads", None) == threads:
        return
    _Pool.caller.threads = threads
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    # Starting numba's pool resets the OpenMP thread count, which torch shares.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
