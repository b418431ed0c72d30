"""The loop behind `adamic_adar`."""

import numpy as np
from numba import prange

from dgl_gsl._cpu.jit import cpu_kernel


@cpu_kernel
def sum_shared(
    indptr: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    rarity: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    hub_degree: int,
    out: np.ndarray,
) -> None:
    for pair in prange(len(out)):
        small, large = first[pair], second[pair]
        if indptr[small + 1] - indptr[small] > indptr[large + 1] - indptr[large]:
            small, large = large, small
        stride = 1 + max(indptr[small + 1] - indptr[small] - 1, 0) // hub_degree
        low, total = indptr[large], 0.0
        for entry in range(indptr[small], indptr[small + 1], stride):
            node, high = neighbours[entry], indptr[large + 1]
            while low < high:  # both lists are sorted, so each search indptr where the last ended
                middle = (low + high) // 2
                if neighbours[middle] < node:
                    low = middle + 1
                else:
                    high = middle
            if low < indptr[large + 1] and neighbours[low] == node:
                total += weights[entry] * weights[low] * rarity[node]
        out[pair] = total * stride
