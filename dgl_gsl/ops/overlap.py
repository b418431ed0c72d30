"""The weighted Adamic-Adar index: how many neighbours two nodes share, the rare ones first.

    score(u, v) = Σₖ A[u, k] A[v, k] / log(2 + degree of k)

It is exact unless both nodes are hubs. Then it is scaled up from evenly spaced neighbours of the
smaller one, so that no pair costs more than `HUB_DEGREE` look-ups.
"""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.overlap import sum_shared
from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.ops.pairs import Keys, decode

HUB_DEGREE = 128


def adamic_adar(linked: Keys, weights: Tensor, num_nodes: int, queries: Keys) -> Tensor:
    """The score of each of `queries`, on the graph of the `linked` pairs and their `weights`."""
    matrix = symmetric_matrix(linked, weights.numpy(), num_nodes)
    return _sum_shared(matrix, 1 / np.log(2 + matrix.sum(axis=1)), weights, queries)


def shared_neighbours(linked: Keys, num_nodes: int, queries: Keys) -> Tensor:
    """Their plain count, in float32."""
    ones = torch.ones(len(linked), dtype=torch.float32)
    matrix = symmetric_matrix(linked, ones.numpy(), num_nodes)
    return _sum_shared(matrix, np.ones(num_nodes, np.float32), ones, queries)


def symmetric_matrix(keys: Keys, weights: np.ndarray, num_nodes: int) -> sp.csr_array:
    upper = sp.csr_array((weights, decode(keys)), (num_nodes, num_nodes))
    matrix = upper + upper.T
    matrix.sort_indices()
    return matrix


def _sum_shared(matrix: sp.csr_array, rarity: np.ndarray, weights: Tensor, queries: Keys) -> Tensor:
    out = torch.empty(len(queries), dtype=weights.dtype)
    if takes(weights):
        sum_shared(matrix, rarity, _smaller_first(matrix, queries), HUB_DEGREE, out)
        return out
    for part in chunks(len(queries)):
        out[part] = torch.from_numpy(_shared(matrix, rarity, queries[part]))
    return out


def _smaller_first(matrix: sp.csr_array, queries: Keys) -> tuple[np.ndarray, np.ndarray]:
    degree, (first, second) = np.diff(matrix.indptr), decode(queries, np.int32)
    is_turned = degree[first] > degree[second]
    return np.where(is_turned, second, first), np.where(is_turned, first, second)


def _shared(matrix: sp.csr_array, rarity: np.ndarray, queries: Keys) -> np.ndarray:
    degree, (small, large) = np.diff(matrix.indptr), _smaller_first(matrix, queries)
    stride = 1 + np.maximum(degree[small] - 1, 0) // HUB_DEGREE
    counts = -(-degree[small] // stride)
    query = np.repeat(np.arange(len(small)), counts)
    if len(query) == 0:
        return np.zeros(len(small))
    rank = np.arange(len(query)) - (counts.cumsum() - counts)[query]
    entries = matrix.indptr[small][query] + rank * stride[query]
    nodes = matrix.indices[entries]
    terms = matrix.data[entries] * np.ravel(matrix[large[query], nodes]) * rarity[nodes]
    return stride * np.bincount(query, terms, len(small))
