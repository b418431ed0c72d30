"""The loop behind `adamic_adar`."""

import numpy as np
import scipy.sparse as sp
import torch
from numba import prange, uint64
from torch import Tensor

from dgl_gsl._cpu.formats import COO
from dgl_gsl._cpu.jit import cpu_kernel

_ROWS_PER_TASK = 64


def sum_shared(
    matrix: sp.csr_array,
    rarity: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
    hub_degree: int,
    out: Tensor,
) -> None:
    """`ends` has each query's end with fewer neighbours, then the other."""
    small, large = map(torch.from_numpy, ends)
    by_large = COO(large, small, matrix.shape).csr
    graph = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data
    queries = by_large.indptr, by_large.indices, by_large.entries
    marks = np.zeros((torch.get_num_threads(), matrix.shape[0]), matrix.dtype)
    _look_up(*graph, rarity.astype(matrix.dtype), *queries, hub_degree, marks, out)


@cpu_kernel
def _look_up(
    indptr: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    rarity: np.ndarray,
    first_query: np.ndarray,
    others: np.ndarray,
    places: np.ndarray,
    hub_degree: int,
    marks: np.ndarray,
    out: np.ndarray,
) -> None:
    """A node's neighbours are marked once for all its queries, so each look-up is one read."""
    threads, nodes = marks.shape
    for thread in prange(threads):
        marked = marks[thread]
        for first in range(thread * _ROWS_PER_TASK, nodes, threads * _ROWS_PER_TASK):
            for large in range(first, min(first + _ROWS_PER_TASK, nodes)):
                if first_query[large] == first_query[large + 1]:
                    continue
                for entry in range(indptr[large], indptr[large + 1]):
                    marked[neighbours[entry]] = weights[entry] * rarity[neighbours[entry]]
                for query in range(first_query[large], first_query[large + 1]):
                    start, end, total = indptr[others[query]], indptr[others[query] + 1], 0.0
                    stride = 1 + max(end - start - 1, 0) // hub_degree
                    for entry in range(start, end, stride):
                        total += weights[uint64(entry)] * marked[uint64(neighbours[uint64(entry)])]
                    out[places[query]] = total * stride
                for entry in range(indptr[large], indptr[large + 1]):
                    marked[neighbours[entry]] = 0
