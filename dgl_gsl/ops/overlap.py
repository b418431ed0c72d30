"""The weighted Adamic-Adar index: how many neighbours two nodes share, the rare ones first.

    score(u, v) = Σₖ A[u, k] A[v, k] / log(2 + degree of k)

It is exact unless both nodes are hubs. Then it is scaled up from evenly spaced neighbours of the
smaller one, so that no pair costs more than `HUB_DEGREE` look-ups.
"""

import numpy as np
import scipy.sparse as sp
import torch
from numba import prange
from torch import Tensor

from dgl_gsl._cpu.jit import cpu_kernel
from dgl_gsl.ops.pairs import Keys, decode

HUB_DEGREE = 128


def adamic_adar(linked: Keys, weights: Tensor, num_nodes: int, queries: Keys) -> Tensor:
    """The score of each of `queries`, on the graph of the `linked` pairs and their `weights`."""
    upper = sp.csr_array((weights.numpy(), decode(linked)), (num_nodes, num_nodes))
    matrix = upper + upper.T
    matrix.sort_indices()
    rarity = 1 / np.log(2 + matrix.sum(axis=1))
    starts, neighbours = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    out = torch.empty(len(queries), dtype=weights.dtype)
    _sum_shared(starts, neighbours, matrix.data, rarity, *decode(queries), out)
    return out


@cpu_kernel
def _sum_shared(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    rarity: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    out: np.ndarray,
) -> None:
    for pair in prange(len(out)):
        small, large = first[pair], second[pair]
        if starts[small + 1] - starts[small] > starts[large + 1] - starts[large]:
            small, large = large, small
        stride = 1 + max(starts[small + 1] - starts[small] - 1, 0) // HUB_DEGREE
        low, total = starts[large], 0.0
        for place in range(starts[small], starts[small + 1], stride):
            node, high = neighbours[place], starts[large + 1]
            while low < high:  # both lists are sorted, so each search starts where the last ended
                middle = (low + high) // 2
                if neighbours[middle] < node:
                    low = middle + 1
                else:
                    high = middle
            if low < starts[large + 1] and neighbours[low] == node:
                total += weights[place] * weights[low] * rarity[node]
        out[pair] = total * stride
