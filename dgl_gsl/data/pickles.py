"""Reads pickled arrays, CSR matrices and dicts of lists without letting the file run code."""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from dgl_gsl.data.arrays import as_csr
from dgl_gsl.errors import DataError


class _CsrParts:
    """Receives the attributes of a pickled CSR matrix, to be checked before scipy sees them."""


def _empty_array(*_: object) -> np.ndarray:
    """Stands in for numpy's constructors. The pickle's next instruction fills the array."""
    return np.empty(0)


def _latin1_bytes(text: str, _encoding: str) -> bytes:
    return text.encode("latin1")


# Keyed by top-level package, since numpy and scipy have moved these between their modules.
_ALLOWED = {
    ("numpy", "_reconstruct"): _empty_array,
    ("numpy", "ndarray"): _empty_array,
    ("numpy", "dtype"): np.dtype,
    ("scipy", "csr_matrix"): _CsrParts,
    ("collections", "defaultdict"): defaultdict,
    ("__builtin__", "list"): list,
    ("builtins", "list"): list,
    ("_codecs", "encode"): _latin1_bytes,
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = _ALLOWED.get((module.partition(".")[0], name))
        if allowed is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return allowed


def read_pickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = _DataUnpickler(file, encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise any type
        raise DataError(f"{path} cannot be read: {error}. Fetch the file again.") from error
    if isinstance(content, _CsrParts):
        return as_csr(map(vars(content).get, ("data", "indices", "indptr", "_shape")), str(path))
    return content
