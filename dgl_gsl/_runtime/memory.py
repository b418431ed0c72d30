"""How much memory this process may have, and one error for running out of it."""

import errno
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from dgl_gsl.errors import GslError, MemoryLimitError

_ROOT = Path("/")
_ROUNDED_TO = 2**28  # so that the same command chooses the same batches
_ON_A_GPU = re.compile(r"CUDA:? (error: )?out of memory|CU[A-Z]+_STATUS_ALLOC_FAILED")
_ON_THE_CPU = re.compile(r"DefaultCPUAllocator|bad_alloc|Cannot allocate memory|failed to map segm")


def memory_limit() -> int:
    """In bytes: the least that the machine, a container and `ulimit` allow, whatever is free.

    The workers on one machine share the first two.
    """
    shared = min([psutil.virtual_memory().total, *_cgroup_limits()])
    if "TORCHELASTIC_RUN_ID" in os.environ:
        shared //= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min([shared, *_ulimits()])


def _cgroup_limits() -> Iterator[int]:
    """Of this process's group and those above it. A container sees its own group as the top one."""
    try:
        lines = (_ROOT / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such group, or the word "max"
                yield int((_ROOT / "sys/fs/cgroup" / controllers / folder / name).read_text())


def _ulimits() -> Iterator[int]:
    if sys.platform != "linux":  # the others have none, or do not enforce them
        return
    import resource

    if (data := resource.getrlimit(resource.RLIMIT_DATA)[0]) != resource.RLIM_INFINITY:
        yield data
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        yield max(addresses - _idle_addresses(), _ROUNDED_TO)


@cache
def _idle_addresses() -> int:
    """`ulimit -v` also counts the gigabytes that libraries map and never touch."""
    used = psutil.Process().memory_info()
    return math.ceil((used.vms - used.rss) / _ROUNDED_TO) * _ROUNDED_TO


def has_filled_the_gpu(error: BaseException | None) -> bool:
    return _ON_A_GPU.search(str(error)) is not None


@contextmanager
def memory_explained(place: str, cure: str = "Use a part of the data") -> Iterator[None]:
    """Turns each library's own way to run out of memory into a `MemoryLimitError`."""
    try:
        yield
    except MemoryLimitError:
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, GslError) else error
        if has_filled_the_gpu(cause):
            raise MemoryLimitError(
                f"{place} ran out of the GPU's memory. {cure}, or use the device cpu."
            ) from error
        is_refused = isinstance(cause, MemoryError) or getattr(cause, "errno", 0) == errno.ENOMEM
        if is_refused or _ON_THE_CPU.search(str(cause)):
            raise MemoryLimitError(
                f"{place} ran out of memory, of which this process may have "
                f"{memory_limit() / 1e9:,.1f} GB. {cure}, or give it more memory."
            ) from error
        raise
