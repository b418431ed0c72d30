"""Runs contenders in turns, each in its own process, and reads their time and peak memory."""

import ctypes
import gc
import multiprocessing
import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

from dgl_gsl.data import Dataset

# isort: split
import torch
from graphs import small_part

# Given the data and the device, a contender sets itself up and returns the work to be timed.
Contender = Callable[[Dataset, str], Callable[[], object]]

_SECONDS_A_TURN = 0.5


@dataclass(frozen=True)
class Measurement:
    """The median time of one call, and the peak memory above the loaded data."""

    seconds: float
    megabytes: float


class Entry(NamedTuple):
    """With a `checkout`, the contender of that name and the library are those found there."""

    contender: Contender
    data: Callable[[], Dataset]
    checkout: Path | None = None


def side_by_side(entries: Sequence[Entry], device: str, rounds: int) -> list[Measurement]:
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = [stack.enter_context(ProcessPoolExecutor(1, context)) for _ in entries]
        for worker, (contender, data, checkout) in zip(workers, entries, strict=True):
            first = [] if checkout is None else [checkout / "pipelines/benchmarks", checkout]
            with patch.object(sys, "path", [*map(str, first), *sys.path]):  # the process copies it
                worker.submit(_Worker.start, contender, data, device).result()
        turns = [[w.submit(_Worker.turn).result() for w in workers] for _ in range(rounds)]
        peaks = [worker.submit(_Worker.megabytes).result() for worker in workers]
    medians = map(median, zip(*turns, strict=True))
    return [Measurement(*both) for both in zip(medians, peaks, strict=True)]


class _Worker:
    """The state of one contender's process."""

    work: Callable[[], object]
    device: str
    baseline: int

    @classmethod
    def start(cls, contender: Contender, data: Callable[[], Dataset], device: str) -> None:
        dataset, cls.device = data(), device
        contender(small_part(dataset), device)()  # lazy imports and compiling happen here
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or memory that loading freed would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")  # restarts the kernel's record of the peak
        cls.baseline = _kilobytes("VmRSS")
        cls.work = contender(dataset, device)

    @classmethod
    def turn(cls) -> float:
        """The first call is not timed: after a pause, caches are cold and memory is slow to get."""
        cls._timed_call()
        times: list[float] = []
        while sum(times) < _SECONDS_A_TURN:
            times.append(cls._timed_call())
        return median(times)

    @classmethod
    def _timed_call(cls) -> float:
        started = time.perf_counter()
        cls.work()
        if cls.device != "cpu":
            torch.cuda.synchronize(cls.device)
        return time.perf_counter() - started

    @classmethod
    def megabytes(cls) -> float:
        """On a GPU, it is that device's memory, with the data."""
        if cls.device != "cpu":
            return torch.cuda.max_memory_allocated(cls.device) / 1e6
        return (_kilobytes("VmHWM") - cls.baseline) * 1024 / 1e6


def _kilobytes(field: str) -> int:
    (count,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(count)
