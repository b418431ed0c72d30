"""The CPU loops behind `sparse`. An axis of samples may have length 1, and is then shared.

`size` is `lanes_for` the width. Unsigned indices spare the inner loops a test for negative ones.
"""

from numba import prange, uint64
from numpy import ndarray

from dgl_gsl._cpu.jit import cpu_kernel
from dgl_gsl._cpu.lanes import LANES, ONE_LINE, add_product, dot, load, prefetch, store, zeros

_ROWS_PER_TASK = 64
_ENTRIES_AHEAD = 16
_CACHED_NUMBERS = 1 << 18


@cpu_kernel
def sum_rows(
    indptr: ndarray,
    indices: ndarray,
    values: ndarray,
    diagonal: ndarray,
    x: ndarray,
    plus: ndarray,
    out: ndarray,
    threads: int,
    size: int,
) -> None:
    rows, kept, width = out.shape
    samples, stride = max(values.shape[1], x.shape[1]), x.shape[1] * width
    last_to_fetch_for = uint64(max(len(indices) - _ENTRIES_AHEAD, 0) * (x.size > _CACHED_NUMBERS))
    for thread in prange(threads):
        # Threads take turns at short runs of rows, since hubs often have neighbouring ids.
        for first in range(thread * _ROWS_PER_TASK, rows, threads * _ROWS_PER_TASK):
            for i in range(first, min(first + _ROWS_PER_TASK, rows)):
                for s in range(samples):
                    of_values, of_x = min(s, values.shape[1] - 1), min(s, x.shape[1] - 1)
                    for f in range(0, width, LANES):
                        count, offset = width - f, of_x * width + f
                        here = (i * kept + min(s, kept - 1)) * width + f
                        if s >= kept:
                            total = load(out, here, count, size)
                        elif len(plus):
                            start = min(i, len(plus) - 1) * plus.shape[1] + min(
                                s, plus.shape[1] - 1
                            )
                            total = load(plus, start * width + f, count, size)
                        else:
                            total = zeros(out, size)
                        if i < len(diagonal):
                            row = load(x, i * stride + offset, count, size)
                            factor = diagonal[i, min(s, diagonal.shape[1] - 1)]
                            total = add_product(total, row, factor)
                        for k in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                            if k < last_to_fetch_for:
                                coming = indices[k + uint64(_ENTRIES_AHEAD)]
                                prefetch(x, coming * stride + offset, count, size)
                            # A masked load is slow, and what lies past `count` is never stored.
                            place = indices[k] * stride + offset
                            if place + size <= x.size:
                                row = load(x, place, LANES, size)
                            else:
                                row = load(x, place, count, size)
                            total = add_product(total, row, values[k, uint64(of_values)])
                        store(out, here, count, total)


@cpu_kernel
def sum_and_dot_rows(
    indptr: ndarray,
    indices: ndarray,
    values: ndarray,
    diagonal: ndarray,
    x: ndarray,
    y: ndarray,
    out: ndarray,
    dots: ndarray,
    diagonal_dots: ndarray,
    threads: int,
    size: int,
) -> None:
    """`sum_rows`, and for each entry (i, j) also x[j] · y[i], while x[j] is in the registers.

    x and `values` have all the samples, and `out` has as many as y.
    """
    (rows, kept, width), samples = out.shape, x.shape[1]
    last_to_fetch_for = uint64(max(len(indices) - _ENTRIES_AHEAD, 0) * (x.size > _CACHED_NUMBERS))
    for thread in prange(threads):
        for first in range(thread * _ROWS_PER_TASK, rows, threads * _ROWS_PER_TASK):
            for i in range(first, min(first + _ROWS_PER_TASK, rows)):
                for s in range(samples):
                    for f in range(0, width, LANES):
                        count, offset = width - f, s * width + f
                        here = (i * kept + min(s, kept - 1)) * width + f
                        own = load(y, here, count, size)
                        total = load(out, here, count, size) if s >= kept else zeros(out, size)
                        if i < len(diagonal):
                            row = load(x, i * samples * width + offset, count, size)
                            factor = diagonal[i, min(s, diagonal.shape[1] - 1)]
                            total = add_product(total, row, factor)
                            part = dot(row, own)
                            diagonal_dots[i, s] = diagonal_dots[i, s] + part if f else part
                        for k in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                            if k < last_to_fetch_for:
                                coming = indices[k + uint64(_ENTRIES_AHEAD)]
                                prefetch(x, coming * samples * width + offset, count, size)
                            row = load(x, indices[k] * samples * width + offset, count, size)
                            total = add_product(total, row, values[k, uint64(s)])
                            part = dot(row, own)
                            dots[k, uint64(s)] = dots[k, uint64(s)] + part if f else part
                        store(out, here, count, total)


@cpu_kernel
def add_to_rows(values: ndarray, chosen: ndarray, out: ndarray) -> None:
    """out[chosen[k]] += values[k]."""
    width = values.shape[1]
    for k in range(len(chosen)):
        prefetch(out, chosen[min(k + 2 * _ENTRIES_AHEAD, len(chosen) - 1)] * width, 1, ONE_LINE)
        row = uint64(chosen[k])
        out[row, 0] += values[k, 0]
        for s in range(1, width):
            out[row, s] += values[k, s]


@cpu_kernel
def dot_entries(
    rows: ndarray,
    columns: ndarray,
    symmetric: bool,
    x: ndarray,
    y: ndarray,
    out: ndarray,
    size: int,
) -> None:
    width = x.shape[2]
    x_stride, y_stride = x.shape[1] * width, y.shape[1] * width
    last_to_fetch_for = len(rows) - _ENTRIES_AHEAD if x.size > _CACHED_NUMBERS else 0
    for entry in prange(len(rows)):
        i, j = rows[entry], columns[entry]
        for s in range(out.shape[1]):
            of_x, of_y = min(s, x.shape[1] - 1), min(s, y.shape[1] - 1)
            if width == 1:
                total = x[j, of_x, 0] * y[i, of_y, 0]
                out[entry, s] = total + x[i, of_x, 0] * y[j, of_y, 0] if symmetric else total
                continue
            total = out.dtype.type(0)
            for f in range(0, width, LANES):
                count, in_x, in_y = width - f, of_x * width + f, of_y * width + f
                if entry < last_to_fetch_for:
                    coming = entry + _ENTRIES_AHEAD
                    prefetch(x, columns[coming] * x_stride + in_x, count, size)
                    prefetch(
                        y, (columns if symmetric else rows)[coming] * y_stride + in_y, count, size
                    )
                left, right = (
                    load(x, j * x_stride + in_x, count, size),
                    load(y, i * y_stride + in_y, count, size),
                )
                total += dot(left, right)
                if symmetric:
                    left = load(x, i * x_stride + in_x, count, size)
                    total += dot(left, load(y, j * y_stride + in_y, count, size))
            out[entry, s] = total


@cpu_kernel
def scatter(
    rows: ndarray,
    columns: ndarray,
    symmetric: bool,
    values: ndarray,
    diagonal: ndarray,
    x: ndarray,
    out: ndarray,
) -> None:
    """Add the product to `out`, for a width of 1."""
    for s in range(max(values.shape[1], x.shape[1])):
        weights, own = (
            values[:, min(s, values.shape[1] - 1)],
            diagonal[:, min(s, diagonal.shape[1] - 1)],
        )
        column, into = x[:, min(s, x.shape[1] - 1), 0], out[:, min(s, out.shape[1] - 1), 0]
        for node in range(len(own)):
            into[node] += own[node] * column[node]
        for entry in range(len(rows)):
            i, j, weight = uint64(rows[entry]), uint64(columns[entry]), weights[entry]
            into[i] += weight * column[j]
            if symmetric:
                into[j] += weight * column[i]


@cpu_kernel
def scale_entries(
    rows: ndarray, columns: ndarray, values: ndarray, left: ndarray, right: ndarray, out: ndarray
) -> None:
    for s in range(values.shape[1]):
        for entry in prange(len(rows)):
            i, j = uint64(rows[entry]), uint64(columns[entry])
            out[entry, s] = left[i, s] * values[entry, s] * right[j, s]


@cpu_kernel
def unscale_entries(
    rows: ndarray,
    columns: ndarray,
    values: ndarray,
    left: ndarray,
    right: ndarray,
    grad: ndarray,
    grad_values: ndarray,
    grad_left: ndarray,
    grad_right: ndarray,
) -> None:
    for s in range(values.shape[1]):
        for entry in range(len(rows)):
            i, j = uint64(rows[entry]), uint64(columns[entry])
            weighted = grad[entry, s] * values[entry, s]
            grad_values[entry, s] = grad[entry, s] * left[i, s] * right[j, s]
            grad_left[i, s] += weighted * right[j, s]
            grad_right[j, s] += weighted * left[i, s]


@cpu_kernel
def take_rows(values: ndarray, chosen: ndarray, out: ndarray) -> None:
    for k in prange(len(chosen)):
        row = uint64(chosen[k])
        out[k, 0] = values[row, 0]  # often the only one, and starting a loop costs more
        for s in range(1, values.shape[1]):
            out[k, s] = values[row, s]
