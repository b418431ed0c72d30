"""Reads .npz files, with dense arrays or with sparse matrices, and writes them."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import scipy.sparse as sp
import torch

from dgl_gsl._runtime.mapped import rows_per_chunk
from dgl_gsl.data.arrays import as_csr
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.keyed import from_keyed, without_even_weights
from dgl_gsl.data.keys import Keyed, Unread
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.data.splits import PARTS
from dgl_gsl.errors import DataError, GslError

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_CSR_PREFIXES = ("adj_", "adj_matrix.", "attr_", "attr_matrix.")
_PICKLED = Unread(
    "it holds pickled Python objects, which are never loaded. "
    "Save it as a regular array of numbers or of str."
)
_DAMAGE = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    MemoryError,
    TokenError,
)


class ArrayFile:
    """An open .npz file. It reads only the keys that are asked for, and never unpickles."""

    def __init__(self, path: Path, archive: ZipFile) -> None:
        self.path, self._archive = path, archive
        arrays = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        self._members = {info.filename.removesuffix(".npy"): info for info in arrays}
        self.keys = list(self._members)

    def place(self, key: str) -> str:
        return f"{self.path}, key {key!r}"

    def holds_objects(self, key: str) -> bool:
        with self._archive.open(self._members[key]) as member:
            return b"'descr': '|O'" in member.read(64)

    def read(self, key: str) -> np.ndarray:
        if key not in self.keys:
            raise DataError(f"{self.path}: the key {key!r} is missing from {self.keys}. Add it.")
        if self.holds_objects(key):
            raise DataError(f"{self.place(key)}: {_PICKLED.why}")
        require_memory(self._members[key].file_size, self.place(key))
        with self._archive.open(self._members[key]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # the checksum is compared only at the end
        return array

    def read_chunks(self, key: str) -> Iterator[np.ndarray]:
        """A matrix in runs of rows, so that it need not fit in memory."""
        if key in self.keys and not self.holds_objects(key):
            with self._archive.open(self._members[key]) as member:
                if np.lib.format.read_magic(member) == (1, 0):
                    shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
                    if len(shape) == 2 and not by_column and dtype.kind in "fiu":
                        size = rows_per_chunk(shape[1]) * shape[1] * dtype.itemsize
                        while chunk := member.read(size):
                            yield np.frombuffer(chunk, dtype).reshape(-1, shape[1])
                        return
        yield self.read(key)


@contextmanager
def open_npz(path: Path) -> Iterator[ArrayFile]:
    try:
        with ZipFile(path) as archive:
            yield ArrayFile(path, archive)
    except GslError:
        raise
    except _DAMAGE as error:
        raise DataError(
            f"{path} cannot be read as an .npz file ({error}). "
            "If it was cut short, copy it again; or write it with numpy.savez."
        ) from error


def read_npz(path: Path, options: Tables | None = None) -> Dataset:
    arrays: dict[str, Any] = {}
    with open_npz(path) as file:
        if {"format", "shape", "data"} <= set(file.keys):
            arrays["adjacency"] = _read_saved_matrix(file)
        else:
            rest = list(file.keys)
            for prefix in _csr_prefixes(file.keys):
                parts = [prefix + part for part in _CSR_PARTS]
                arrays[f"{prefix}*"] = as_csr(map(file.read, parts), file.place(f"{prefix}*"))
                rest = [key for key in rest if key not in parts]
            arrays |= {key: _PICKLED if file.holds_objects(key) else file.read(key) for key in rest}
    store = Keyed(str(path), arrays)
    arrays.clear()  # so that each array is freed once it is converted
    return without_even_weights(from_keyed(path.stem, store, options or Tables(None)))


def write_npz(dataset: Dataset, path: Path) -> None:
    """Of the links, only their direction is written."""
    if dataset.links is not None and dataset.links.directed:
        edges = np.stack([dataset.links.source, dataset.links.target]).T
    else:
        source, target = (ids.numpy() for ids in dataset.graph.edges())
        is_upward = source < target
        edges = np.column_stack([source[is_upward], target[is_upward]])
    arrays: dict[str, Any] = {
        "node_labels": dataset.labels,
        "edges": edges,
        "class_names": dataset.class_names,
        "metric": dataset.metric,
    }
    if dataset.features is not None:
        arrays["node_features"] = dataset.features
    if (matrix := dataset.sparse_features) is not None:
        arrays |= {f"attr_{part}": getattr(matrix, part) for part in _CSR_PARTS}
    for part in PARTS if dataset.splits else ():
        arrays[f"{part}_masks"] = torch.stack([getattr(split, part) for split in dataset.splits])
    np.savez(path, **arrays)


def _csr_prefixes(keys: list[str]) -> list[str]:
    """The usual ones count even with a part missing, so that the error names that part."""
    whole = [key.removesuffix("indptr") for key in keys if key.endswith("indptr")]
    return [
        prefix
        for prefix in dict.fromkeys([*_CSR_PREFIXES, *whole])
        if (any if prefix in _CSR_PREFIXES else all)(prefix + part in keys for part in _CSR_PARTS)
    ]


def _read_saved_matrix(file: ArrayFile) -> sp.coo_array:
    """A file of scipy.sparse.save_npz, which does not unpickle."""
    matrix = sp.load_npz(file.path)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return sp.coo_array(matrix)
