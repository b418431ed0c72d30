"""Features, checked, and held densely unless they are wide, mostly zero and large.

The content decides that, and not how it was stored, so every file format trains the same model.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl._runtime.checks import check_finite
from dgl_gsl.data.arrays import Array, as_numbers, refuse, without_torch_layout
from dgl_gsl.data.memory import require_memory
from dgl_gsl.errors import DataError

# float32 [N, D]: a numpy array, or a scipy CSR array with sorted indices and no stored zeros.
Matrix = Any

MOST_DENSE_ENTRIES = 1 << 27  # 512 MiB
_LEAST_WIDTH = 1024
_MOST_FILLED = 0.1
_BYTES_PER_COLUMN = 64  # for what is later counted by column
_TOO_LARGE = "is too large for float32. Scale the features down."


def as_features(features: Array | None, num_nodes: int, place: str) -> tuple[Tensor | None, Any]:
    """A dataset's `features` and `sparse_features`. At most one is not None."""
    matrix = None if features is None else as_matrix(features, num_nodes, place)
    if matrix is None or sp.issparse(matrix):
        return None, matrix
    return torch.from_numpy(matrix) if matrix.size else None, None


def as_matrix(values: Array, num_nodes: int, place: str) -> Matrix:
    values = without_torch_layout(values)
    is_sparse = sp.issparse(values) and values.dtype.kind in "biuf"
    array = values if is_sparse else as_numbers(values, place)
    if array.ndim != 2 or array.shape[0] != num_nodes:
        raise DataError(
            f"{place}: the shape is {list(array.shape)}, but there are {num_nodes} nodes. "
            "Give features of shape [nodes, features] and one label for each node, -1 if unknown."
        )
    if _is_held_sparse(array.shape, lambda: _count_filled(array)):
        return as_sparse(array, place)
    return as_dense(array, place)


def as_dense(values: Array, place: str) -> np.ndarray:
    array = as_numbers(values, place)
    with np.errstate(over="ignore"):
        single = np.require(array, np.float32, ["C", "W"])
    if array.itemsize > single.itemsize:
        refuse(np.isinf(single) & np.isfinite(array), array, place, _TOO_LARGE)
    check_finite(torch.from_numpy(single), place)
    return single


def as_sparse(values: Array, place: str) -> sp.csr_array:
    """A copy, so the caller's matrix stays as it was."""
    require_memory(_BYTES_PER_COLUMN * values.shape[1], place)
    is_half = values.dtype == np.float16  # which scipy does not hold
    given = sp.csr_array(values.astype(np.float32) if is_half else values, copy=True)
    given.sum_duplicates()
    with np.errstate(over="ignore"):
        single = given.astype(np.float32, copy=False)
    for entry in np.flatnonzero(~np.isfinite(single.data))[:1]:
        row, value = np.searchsorted(given.indptr, entry, "right") - 1, given.data[entry]
        fault = _TOO_LARGE if np.isfinite(value) else "is not finite. Fill in or drop such values."
        raise DataError(f"{place}, row {row}, column {given.indices[entry]}: {value} {fault}")
    single.eliminate_zeros()
    return single


def side_by_side(blocks: Sequence[tuple[int, Matrix]], num_nodes: int, place: str) -> Matrix:
    """Each block has columns of its own, and comes with the row at which it starts."""
    if len(blocks) == 1 and blocks[0][1].shape[0] == num_nodes:
        return blocks[0][1]
    shape = num_nodes, sum(block.shape[1] for _, block in blocks)
    if _is_held_sparse(shape, lambda: sum(_count_filled(block) for _, block in blocks)):
        parts = [(start, sp.coo_array(block)) for start, block in blocks]
        tall = [
            sp.coo_array((x.data, (x.row + start, x.col)), (num_nodes, x.shape[1]))
            for start, x in parts
        ]
        return as_sparse(sp.hstack(tall), place)
    require_memory(4 * shape[0] * shape[1], place)
    whole, column = np.zeros(shape, np.float32), 0
    for start, block in blocks:
        rows, width = block.shape
        whole[start : start + rows, column : column + width] = as_numbers(block, place)
        column += width
    return whole


def _is_held_sparse(shape: tuple[int, int], count_filled: Callable[[], int]) -> bool:
    size = int(shape[0]) * int(shape[1])
    is_large = shape[1] >= _LEAST_WIDTH and size > MOST_DENSE_ENTRIES
    return is_large and count_filled() <= _MOST_FILLED * size


def _count_filled(matrix: Matrix) -> int:
    return int(np.count_nonzero(matrix.tocsr().data if sp.issparse(matrix) else matrix))
