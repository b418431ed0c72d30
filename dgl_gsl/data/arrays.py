"""Checked conversions of ids, edges and features. `place` says where an array came from."""

from collections.abc import Iterable
from typing import Any

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from dgl_gsl._runtime.checks import check_node_ids, first_index
from dgl_gsl.data.memory import require_memory
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, graph_of

# A numpy array, a tensor, a scipy sparse matrix or nested lists.
Array = Any

_INT32_PAIRS = range(5_000_000, 900_000_000)
_HALVES = (torch.float16, torch.bfloat16)


def as_numpy(values: Array, place: str) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu().to_dense()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if sp.issparse(values):
        require_memory(values.shape[0] * values.shape[-1] * values.dtype.itemsize, place)
        return values.toarray()
    try:
        return np.asarray(values)
    except ValueError as error:
        raise DataError(f"{place}: the rows differ in length. Give a regular array.") from error


def without_torch_layout(values: Array) -> Array:
    """A sparse tensor [N, D] as a scipy matrix. Anything else stays."""
    if not isinstance(values, Tensor) or values.layout == torch.strided or values.ndim != 2:
        return values
    entries = values.detach().cpu().to_sparse_coo().coalesce()
    if entries.dense_dim():
        return values
    data = entries.values().float() if entries.dtype in _HALVES else entries.values()
    return sp.coo_array((data.numpy(), tuple(entries.indices().numpy())), tuple(values.shape))


def as_numbers(values: Array, place: str) -> np.ndarray:
    array = as_numpy(values, place)
    if array.dtype.kind not in "biuf":
        raise DataError(f"{place}: the values have type {array.dtype}. Give real numbers.")
    return array


def refuse(bad: NDArray[np.bool_], values: np.ndarray, place: str, complaint: str) -> None:
    """Raise for the first of `values` that is `bad`, if any."""
    if bad.any():
        index = first_index(torch.from_numpy(bad))
        axes = "".join(f", {axis} {i}" for axis, i in zip(("row", "column"), index, strict=False))
        raise DataError(f"{place}{axes}: {values[tuple(index)]} {complaint}")


def as_integers(values: Array, place: str) -> NDArray[np.int64]:
    array = np.atleast_1d(as_numbers(values, place))
    with np.errstate(invalid="ignore"):
        integers = np.require(array, np.int64, ["C", "W"])
    if not np.can_cast(array.dtype, np.int64):
        refuse(integers != array, array, place, "is not a 64-bit whole number. Give integers.")
    return integers


def as_node_ids(values: Array, num_nodes: int, place: str) -> NDArray[np.int64]:
    ids = as_integers(values, place)
    check_node_ids(torch.from_numpy(ids), num_nodes, place)
    return ids


def as_text(values: np.ndarray) -> Any:
    """An Arrow array of text."""
    import pyarrow as pa  # slow to import

    is_bytes = values.dtype.kind == "S"
    text = np.char.decode(values, "utf-8", "replace") if is_bytes else values.astype(str)
    return pa.array(text.tolist(), pa.string() if text.ndim == 1 else None)


def as_cells(values: Array, num_nodes: int, place: str) -> Any:
    """An Arrow array with a text for each node: "" for None or NaN, and a|b for a list."""
    import pyarrow as pa  # slow to import

    listing = getattr(values, "to_pylist", None) or getattr(values, "tolist", None)
    cells = listing() if listing else values
    if not isinstance(cells, list | tuple) or len(cells) != num_nodes:
        given = f"there are {len(cells)} values" if isinstance(cells, list | tuple) else "no list"
        raise DataError(f"{place}: {given} for {num_nodes} nodes. Give a text for each node.")
    return pa.array(map(_as_cell, cells), pa.string(), size=num_nodes)


def _as_cell(value: Any) -> str:
    if isinstance(value, str | bytes):
        data = value.encode(errors="replace") if isinstance(value, str) else value
        return data.decode(errors="replace").strip()
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", False):
        items = list(filter(None, map(_as_cell, value)))
        return "|".join(sorted(items) if isinstance(value, set | frozenset) else items)
    text = str(value.item() if hasattr(value, "item") else value)
    return "" if text in ("None", "nan", "<NA>") else text


def as_categories(values: np.ndarray, dtype: DTypeLike) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each value's position among the sorted names of all."""
    distinct, codes = np.unique(values.ravel(), return_inverse=True)
    names = [name.removesuffix(".0") for name in as_text(distinct).to_pylist()]
    ordered, places = np.unique(names, return_inverse=True)
    return places.astype(dtype)[codes], tuple(ordered.tolist())


def as_graph(pairs: Keys, num_nodes: int) -> dgl.DGLGraph:
    return graph_of(pairs, num_nodes, torch.int32 if len(pairs) in _INT32_PAIRS else torch.int64)


def as_csr(parts: Iterable[Array], place: str) -> sp.csr_matrix:
    """A matrix from data, indices, indptr and shape, checked: scipy would write out of bounds."""
    data, indices, indptr, shape = parts
    data = as_numbers(data, f"{place} data")
    arrays = (
        data.astype(np.promote_types(data.dtype, np.float32)),
        as_integers(indices, f"{place} indices"),
        as_integers(indptr, f"{place} indptr"),
    )
    size = tuple(as_integers(shape, f"{place} shape").tolist())
    try:
        matrix = sp.csr_matrix(arrays, size)
        matrix.check_format(full_check=True)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"{place}: the parts do not make a CSR matrix of shape {list(size)} ({error}). "
            "Save the data, indices, indptr and shape of one scipy.sparse.csr_matrix."
        ) from error
    return matrix
