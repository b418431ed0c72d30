"""Matrix products inside numba loops, on tiles of rows that stay in one core's cache.

BLAS is as quick at one product, but a layer has a dozen, and between them its rows would go to
memory and back. All matrices are contiguous, and of one precision.
"""

from typing import Any

import numpy as np
import torch
from numba import njit

from dgl_gsl._cpu.jit import inner_loop
from dgl_gsl._cpu.lanes import (
    LANES,
    ONE_LINE,
    add_product,
    entry,
    lanes_for,
    load,
    prefetch,
    store,
    zeros,
)

TILE_ROWS = 96
# numpy's, since numba compiles a function anew for each literal of Python's.
AS_IS, TRANSPOSED = np.False_, np.True_
INTO, ONTO, ONTO_UPPER = map(np.int8, range(3))
_ROWS_AT_ONCE = 6
# As many lanes as let six rows of sums stay in the registers.
_SIZE = lanes_for(LANES if torch.backends.cpu.get_cpu_capability() == "AVX512" else 16)


def machine() -> tuple[int, Any]:
    """The `threads` and the `size` for a loop over tiles."""
    return torch.get_num_threads(), _SIZE


@njit(inline="always")
def share_of(count: int, thread: Any, threads: int) -> range:
    return range(count * np.int64(thread) // threads, count * (np.int64(thread) + 1) // threads)


@njit(inline="always")
def tile_starts(rows: int, thread: Any, threads: int) -> range:
    tiles = share_of(-(-rows // TILE_ROWS), thread, threads)
    return range(tiles.start * TILE_ROWS, tiles.stop * TILE_ROWS, TILE_ROWS)


@inner_loop
def fill_rows(out: np.ndarray, row: np.ndarray) -> None:
    for i in range(len(out)):
        for f in range(out.shape[1]):
            out[i, f] = row[f]


@inner_loop
def add_rows(x: np.ndarray, total: np.ndarray) -> None:
    for i in range(len(x)):
        for f in range(x.shape[1]):
            total[f] += x[i, f]


@njit(inline="always")
def _six_rows(
    left: np.ndarray,
    steps: tuple[int, int],
    right: np.ndarray,
    out: np.ndarray,
    mode: Any,
    row: int,
    column: int,
    count: int,
    size: Any,
) -> None:
    """Past the last row, it computes that row again."""
    (row_step, depth_step), last, width = steps, len(out) - 1, out.shape[1]
    r0, r1, r2 = row, min(row + 1, last), min(row + 2, last)
    r3, r4, r5 = min(row + 3, last), min(row + 4, last), min(row + 5, last)
    s0 = s1 = s2 = s3 = s4 = s5 = zeros(out, size)
    if mode != INTO:
        s0 = load(out, r0 * width + column, count, size)
        s1 = load(out, r1 * width + column, count, size)
        s2 = load(out, r2 * width + column, count, size)
        s3 = load(out, r3 * width + column, count, size)
        s4 = load(out, r4 * width + column, count, size)
        s5 = load(out, r5 * width + column, count, size)
    for k in range(len(right)):
        lanes, at = load(right, k * width + column, count, size), k * depth_step
        s0 = add_product(s0, lanes, entry(left, r0 * row_step + at))
        s1 = add_product(s1, lanes, entry(left, r1 * row_step + at))
        s2 = add_product(s2, lanes, entry(left, r2 * row_step + at))
        s3 = add_product(s3, lanes, entry(left, r3 * row_step + at))
        s4 = add_product(s4, lanes, entry(left, r4 * row_step + at))
        s5 = add_product(s5, lanes, entry(left, r5 * row_step + at))
    store(out, r0 * width + column, count, s0)
    store(out, r1 * width + column, count, s1)
    store(out, r2 * width + column, count, s2)
    store(out, r3 * width + column, count, s3)
    store(out, r4 * width + column, count, s4)
    store(out, r5 * width + column, count, s5)


# It allocates nothing, and counting references would slow it.
@njit(_nrt=False)  # type: ignore[call-overload]
def multiply(
    left: np.ndarray, is_transposed: Any, right: np.ndarray, out: np.ndarray, mode: Any, size: Any
) -> None:
    """left · right, or leftᵀ · right. The `mode` is `INTO`, `ONTO` or `ONTO_UPPER`.

    The last is for a stack of symmetric matrices. What it leaves below their diagonals is junk.
    """
    steps, width = (1, left.shape[1]) if is_transposed else (left.shape[1], 1), out.shape[1]
    blocks = max(-(-width // size) * -(-len(out) // _ROWS_AT_ONCE), 1)
    rows, block = right if is_transposed else out, 0
    of_left, of_rows = -(-left.size // blocks), -(-rows.size // blocks)
    for column in range(0, width, size):
        for row in range(0, len(out), _ROWS_AT_ONCE):
            # The next tile lies after this one. It arrives bit by bit, while the sums are made.
            _fetch(left, left.size + block * of_left, of_left)
            _fetch(rows, rows.size + block * of_rows, of_rows)
            block += 1
            if mode == ONTO_UPPER and column + size <= row % width <= width - _ROWS_AT_ONCE:
                continue
            if width - column >= size:  # a count that the compiler knows needs no mask
                _six_rows(left, steps, right, out, mode, row, column, LANES, size)
            else:
                _six_rows(left, steps, right, out, mode, row, column, width - column, size)


@njit(inline="always")
def _fetch(x: np.ndarray, start: int, count: int) -> None:
    for offset in range(start, start + count, 16):
        prefetch(x, offset, 1, ONE_LINE)
