"""Runs numba loops on torch's CPU tensors, with torch's threads."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps

import numba
import torch
from torch import Tensor

from dgl_gsl.ops.pairs import chunks

COMPILED_DEVICES = {"cpu"}

_BLOCK_ENTRIES = 1 << 18
_FEWEST_BLOCK_ROWS = 1024


def has_compiled_loops(x: Tensor) -> bool:
    """Every other device runs the plain twins."""
    return x.device.type in COMPILED_DEVICES


def is_compilable(x: Tensor) -> bool:
    return has_compiled_loops(x) and x.dtype in (torch.float32, torch.float64)


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows short enough that a few tensors of this width stay in the cache."""
    return chunks(rows, max(_BLOCK_ENTRIES // max(width, 1), _FEWEST_BLOCK_ROWS))


def cpu_kernel(loop: Callable[..., None]) -> Callable[..., None]:
    """Compile `loop` on first use, cache it on disk, and let it take tensors as arrays.

    A tensor that it writes to must be contiguous.
    """
    parallel = "prange" in loop.__code__.co_names
    compiled = numba.njit(parallel=parallel, fastmath={"reassoc", "contract"}, error_model="numpy")(
        loop
    )
    with suppress(RuntimeError):  # no folder is writable, as in many containers
        compiled.enable_caching()

    @wraps(loop)
    def launch(*arguments: object) -> None:
        if parallel:
            _follow_torchs_threads()
        given = [
            a.contiguous().numpy(force=True) if isinstance(a, Tensor) else a for a in arguments
        ]
        try:
            compiled(*given)
        except OSError:  # a full disk: the loop is compiled by now, and only its caching failed
            compiled(*given)

    return launch


@cache
def _watch_for_forks() -> None:
    """Once numba's threads run, they would kill a forked child, such as a DataLoader's worker."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=COMPILED_DEVICES.clear)


def _follow_torchs_threads() -> None:
    _watch_for_forks()
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    # Starting numba's pool resets the OpenMP thread count, which torch shares.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
