"""Finds the nonzero entries of a dense CPU matrix, in about the time that one read of it takes."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.buffers import output_buffer
from dgl_gsl._cpu.formats import COO, CSR
from dgl_gsl._cpu.jit import cpu_kernel
from dgl_gsl._cpu.lanes import LANES, load, lowest_bit, nonzero_bits
from dgl_gsl._cpu.sparse import SparseMatrix

_SPARSE_BELOW_DENSITY = 0.06
_ROWS_SAMPLED = 16


@torch.inference_mode(False)
def as_sparse(x: Tensor) -> SparseMatrix | None:
    """None unless x is mostly zeros."""
    sample = x[:: max(1, len(x) // _ROWS_SAMPLED)]
    if sample.count_nonzero() >= _SPARSE_BELOW_DENSITY * sample.numel():
        return None
    x = x.contiguous()
    bits = np.empty((len(x), -(-x.shape[1] // LANES)), np.uint64)
    indptr = np.zeros(len(x) + 1, np.int64)
    _mark(x, bits, indptr[1:])
    count = int(indptr.cumsum(out=indptr)[-1])
    if count > 2 * _SPARSE_BELOW_DENSITY * x.numel():  # the sample misled
        return None
    rows, columns = (output_buffer((count,), torch.int32) for _ in range(2))
    values = output_buffer((count, 1), x.dtype)
    _collect(x, bits, indptr, rows, columns, values)
    coo = COO(rows, columns, (len(x), x.shape[1]))
    coo.csr = CSR(torch.from_numpy(indptr), columns, None)
    return SparseMatrix(coo, values)


@cpu_kernel
def _mark(x: np.ndarray, bits: np.ndarray, counts: np.ndarray) -> None:
    width = x.shape[1]
    for i in prange(len(x)):
        for part in range(bits.shape[1]):
            found = nonzero_bits(load(x, i * width + part * LANES, width - part * LANES, LANES))
            bits[i, part] = found
            count = 0
            while found:
                found &= found - np.uint64(1)
                count += 1
            counts[i] += count


@cpu_kernel
def _collect(
    x: np.ndarray,
    bits: np.ndarray,
    indptr: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    for i in prange(len(x)):
        entry = indptr[i]
        for part in range(bits.shape[1]):
            left = bits[i, part]
            while left:
                j = part * LANES + lowest_bit(left)
                rows[entry], columns[entry], values[entry, 0] = i, j, x[i, j]
                left &= left - np.uint64(1)
                entry += 1
