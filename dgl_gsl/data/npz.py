"""Reads .npz files, with dense arrays or with CSR parts, and writes the dense layout."""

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
from dgl_gsl.data.keys import find_keys
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.splits import PARTS
from dgl_gsl.errors import DataError, GslError

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_CSR_PREFIXES = {
    "adj_": "edges",
    "adj_matrix.": "edges",
    "attr_": "features",
    "attr_matrix.": "features",
}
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
        self._members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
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
            raise DataError(
                f"{self.place(key)}: it holds pickled Python objects, which are never loaded. "
                "Save it as a regular array of numbers or of str."
            )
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


def read_npz(path: Path) -> Dataset:
    arrays: dict[str, Any] = {}
    places = {"splits": str(path), "metric": f"{path}, key 'metric'"}
    with open_npz(path) as file:
        for prefix, role in _CSR_PREFIXES.items():
            if any(prefix + part in file.keys for part in _CSR_PARTS):
                places[role] = file.place(f"{prefix}*")
                arrays[role] = as_csr((file.read(prefix + p) for p in _CSR_PARTS), places[role])
        for role, key in find_keys(file.keys, str(path), skip=list(arrays)).items():
            arrays[role], places[role] = file.read(key), file.place(key)
            if key.lower() == "edge_index" and arrays[role].shape == (2, 2):
                arrays[role] = arrays[role].T  # only the key tells which way two edges lie
        if "class_names" in file.keys and not file.holds_objects("class_names"):
            arrays["class_names"] = file.read("class_names")
        if "metric" in file.keys:
            arrays["metric"] = " ".join(file.read("metric").astype(str).flat)
    if sp.issparse(arrays.get("edges")):
        arrays["edges"] = _edges_of(arrays["edges"], arrays["labels"], places["edges"])
    return Dataset.from_arrays(path.stem, **arrays, places=places)


def write_npz(dataset: Dataset, path: Path) -> None:
    source, target = (ids.numpy() for ids in dataset.graph.edges())
    is_upward = source < target
    arrays: dict[str, Any] = {
        "node_labels": dataset.labels,
        "edges": np.column_stack([source[is_upward], target[is_upward]]),
        "class_names": dataset.class_names,
        "metric": dataset.metric,
    }
    if dataset.features is not None:
        arrays["node_features"] = dataset.features
    for part in PARTS if dataset.splits else ():
        arrays[f"{part}_masks"] = torch.stack([getattr(split, part) for split in dataset.splits])
    np.savez(path, **arrays)


def _edges_of(adjacency: sp.csr_matrix, labels: np.ndarray, place: str) -> np.ndarray:
    if adjacency.shape != labels.shape[:1] * 2:
        raise DataError(
            f"{place}: the shape is {list(adjacency.shape)}, but the labels have shape "
            f"{list(labels.shape)}. Give a square matrix with a row for each label."
        )
    return np.column_stack(adjacency.nonzero())
