"""Keeps the lists and arrays in the cells of a pandas frame, which as text would be cut short."""

from typing import Any

import numpy as np
import pyarrow as pa
from torch import Tensor

from dgl_gsl.data.arrays import as_numpy
from dgl_gsl.data.markers import is_marker
from dgl_gsl.errors import DataError

_LISTS = (list, tuple, set, frozenset, np.ndarray, Tensor)


def as_arrow(values: Any, place: str) -> pa.Array:
    """A frame's column as numbers, as lists, or else as text."""
    values = values.sparse.to_dense() if hasattr(values, "sparse") else values
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "D")
    if values.dtype.kind in "biuf":
        return pa.array(values, from_pandas=True)
    if values.dtype.kind == "O" and any(isinstance(cell, _LISTS) for cell in values.dropna()[:100]):
        try:
            return _as_lists(values)
        except (DataError, pa.ArrowException):  # then their items are of no one type
            pass
    try:
        return pa.array(values.astype("string"), from_pandas=True)
    except UnicodeError as error:
        raise DataError(
            f"{place}, column {values.name!r}: the text is not UTF-8. Decode it, or leave it out."
        ) from error


def _as_lists(values: Any) -> pa.Array:
    rows = list(map(_items, values))
    lengths = [0 if row is None else len(row) for row in rows]
    items = np.concatenate([row for row in rows if row is not None and len(row)] or [np.empty(0)])
    return pa.LargeListArray.from_arrays(
        np.cumsum([0, *lengths]),
        pa.array(items, from_pandas=True),
        mask=pa.array([row is None for row in rows]),
    )


def _items(cell: Any) -> np.ndarray | None:
    if not isinstance(cell, _LISTS) and is_marker(str(cell)):
        return None
    return as_numpy(sorted(cell) if isinstance(cell, set | frozenset) else cell, "").ravel()
