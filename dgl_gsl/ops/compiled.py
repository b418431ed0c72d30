"""Runs numba loops on torch's CPU tensors, with torch's threads."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps

import numba
import numpy as np
import torch
from torch import Tensor

_NUMPY_DTYPES = {torch.float32: np.float32, torch.float64: np.float64}


def is_compilable(x: Tensor) -> bool:
    return x.device.type == "cpu" and x.dtype in _NUMPY_DTYPES


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def output_buffer(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An empty CPU tensor. numpy asks for huge pages, which halves the cost of first touch."""
    return torch.from_numpy(np.empty(shape, _NUMPY_DTYPES[dtype]))


def cpu_kernel(loop: Callable[..., None]) -> Callable[..., None]:
    """Compile `loop` on first use, cache it on disk, and let it take tensors as arrays."""
    compiled = numba.njit(parallel=True, fastmath={"reassoc", "contract"})(loop)
    with suppress(RuntimeError):  # no folder is writable, as in many containers
        compiled.enable_caching()

    @wraps(loop)
    def launch(*arguments: object) -> None:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        # Starting numba's pool resets the OpenMP thread count, which torch shares.
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        compiled(
            *(a.detach().contiguous().numpy() if isinstance(a, Tensor) else a for a in arguments)
        )

    return launch
