"""Memory for the large outputs of the CPU's loops.

The allocator returns large blocks to the system at once, and touching fresh memory again takes a
quarter of a step on a million nodes. So during training, a freed block waits here for the next
request. Blocks in use and waiting add up to at most a fifth more than were once in use. After 5 s
with no backward pass, all that wait are let go.
"""

import math
import threading
import time
import weakref

import numpy as np
import torch
from torch import Tensor

_CACHE_LINE = 64
_LARGE_FROM = 4 << 20
_MOST_WASTE = 1.7
_MOST_SLACK = 1.2
_SECONDS_TO_WAIT = 5.0


def output_buffer(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An empty CPU tensor. numpy asks for huge pages, which makes the first touch far cheaper."""
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGE_FROM:
        return torch.empty(shape, dtype=dtype, device="cpu")
    block = _blocks.take(size + _CACHE_LINE)
    start = -block.ctypes.data % _CACHE_LINE
    lent = block[start : start + size]  # only the tensor's storage refers to this view
    weakref.finalize(lent, _blocks.give, block).atexit = False
    # Detached, it is no view, which autograd would forbid a caller to change in place.
    return torch.from_numpy(lent).view(dtype).view(shape).detach()


def buffer_like(x: Tensor) -> Tensor:
    return output_buffer(x.shape, x.dtype)


def expect_reuse() -> None:
    """For backward passes: a step is likely to follow that asks for the same sizes again."""
    _blocks.expect_reuse()


class _Blocks:
    """It takes no lock, as `give` may run inside any other call. Each change is one dict call."""

    def __init__(self) -> None:
        self.waiting: dict[int, np.ndarray] = {}
        self._lent: dict[int, int] = {}
        self._is_used = False  # small graphs never need the sweeper's thread
        self._most_lent, self._trained_at, self._sweeper = 0, -math.inf, threading.Thread()

    def expect_reuse(self) -> None:
        self._trained_at = time.monotonic()
        if self._is_used and not self._sweeper.is_alive():
            self._sweeper = threading.Thread(target=self._sweep, daemon=True)
            self._sweeper.start()

    def take(self, size: int) -> np.ndarray:
        self._is_used = True
        lent = size + sum(self._lent.copy().values())
        self._most_lent = max(self._most_lent, lent)
        block = self._waiting_block(size)
        if block is None:
            self._keep_at_most(_MOST_SLACK * self._most_lent - lent)
            block = np.empty(size + size // 64, np.uint8)  # sampled graphs vary a little in size
        self._lent[id(block)] = len(block)
        return block

    def give(self, block: np.ndarray) -> None:
        del self._lent[id(block)]
        if self._sweeper.is_alive():
            self.waiting[id(block)] = block

    def _waiting_block(self, size: int) -> np.ndarray | None:
        for length, key in sorted((len(x), key) for key, x in self.waiting.copy().items()):
            fits = size <= length <= _MOST_WASTE * size
            if fits and (block := self.waiting.pop(key, None)) is not None:
                return block
        return None

    def _keep_at_most(self, room: float) -> None:
        """Those that have waited longest go first."""
        for key, block in reversed(self.waiting.copy().items()):
            room -= len(block)
            if room < 0:
                self.waiting.pop(key, None)

    def _sweep(self) -> None:
        while (left := self._trained_at + _SECONDS_TO_WAIT - time.monotonic()) > 0:
            time.sleep(left)
        self.waiting.clear()
        self._most_lent = 0


_blocks = _Blocks()
