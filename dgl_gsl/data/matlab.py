"""Matlab's .mat files, up to version 7."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dgl_gsl.data import keys
from dgl_gsl.data.arrays import as_numbers
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.keyed import from_keyed
from dgl_gsl.data.keyed_edges import take_edges
from dgl_gsl.data.keyed_nodes import is_one_hot, label_key
from dgl_gsl.data.keys import Keyed, Unread
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.errors import DataError

# The columns of `local_info`, in which the Facebook100 networks describe people. 0 is unknown.
_LOCAL_INFO = ("status", "gender", "major", "second_major", "dorm", "year", "high_school")
_OBJECT = Unread(
    "it is a Matlab object, such as a graph or a table, which only Matlab reads. Save plain "
    "arrays, as with A = adjacency(G, 'weighted')."
)


def read_matlab(path: Path, options: Tables) -> Dataset:
    store = _read_variables(path)
    store.drop(options.columns()["ignore"])
    _split_triples(store)
    key = label_key(store, options)
    if key in store.numeric() and is_one_hot(store.left[key]) and options.task in (None, "classes"):
        labels = as_numbers(store.left[key], store.place(key))
        store.left[key] = np.where(labels.any(axis=1), labels.argmax(axis=1) + 1, -1)
    return from_keyed(path.stem, store, options, from_one=True)


def describes_people(path: Path) -> bool:
    """Whether the file has Facebook100's table, whose columns have names and are categories."""
    from scipy.io import whosmat  # slow to import

    variables = {name: shape for name, shape, _ in _explained(whosmat, path)}
    return variables.get("local_info", ())[1:] == (len(_LOCAL_INFO),)


def tables_of_people(path: Path, options: Tables) -> tuple[Tables, list[str]]:
    import pandas as pd  # slow to import

    store = _read_variables(path)
    codes = as_numbers(store.take("local_info"), store.place("local_info")).astype(float)
    nodes = pd.DataFrame(np.where(codes == 0, np.nan, codes), columns=_LOCAL_INFO)
    nodes["id"] = np.arange(len(nodes)) + 1
    nodes.attrs["read_from"] = store.place("local_info")
    edges = take_edges(store, Tables(None))
    if edges is None or edges.num_nodes != len(nodes):
        raise DataError(f"{path}: no matrix A has a row for each of the {len(nodes):,} people.")
    frame = pd.DataFrame(edges.rows + 1, columns=["source", "target"])
    if edges.weights is not None:
        frame["weight"] = edges.weights
    taken = {name.lower() for name in (options.label, *options.columns()["ignore"])}
    codes_left = [name for name in _LOCAL_INFO if name not in taken and name != "year"]
    categorical = list(dict.fromkeys([*options.columns()["categorical"], *codes_left]))
    tables = replace(options, nodes=nodes, edges=frame, categorical=categorical, directed=False)
    return tables, edges.notices + store.leftovers()


def _read_variables(path: Path) -> Keyed:
    from scipy.io import loadmat  # slow to import

    require_memory(4 * path.stat().st_size, str(path))
    variables = _explained(loadmat, path, simplify_cells=True)
    arrays: dict[str, Any] = {}
    for route, value in _leaves({k: x for k, x in variables.items() if not k.startswith("__")}):
        key = ".".join(route) if route[-1] in arrays else route[-1]
        if sp.issparse(value) and value.format == "csc":  # scipy would read out of bounds
            _explained(lambda _, matrix=value: matrix.check_format(full_check=True), path)
        arrays[key] = _array(value)
    store = Keyed(str(path), arrays, "variable {!r}")
    if store.first(keys.EDGES.keys) is None and any(x is _OBJECT for x in arrays.values()):
        raise DataError(f"{path} has no matrix of edges, and of one variable {_OBJECT.why}")
    return store


def _explained(read: Any, path: Path, **options: Any) -> Any:
    from scipy.io.matlab import MatReadError

    try:
        return read(str(path), **options)
    except NotImplementedError as error:
        raise DataError(
            f"{path} is a Matlab file of version 7.3, which is not read. "
            "In Matlab, save it again with save(..., '-v7')."
        ) from error
    except (MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise DataError(
            f"{path} cannot be read as a Matlab file ({error}). If it was cut short, copy it "
            "again; or save it with save(..., '-v7')."
        ) from error


def _leaves(struct: Mapping[str, Any], *route: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _leaves(value, *route, name)
        else:
            yield (*route, name), value


def _array(value: Any) -> Any:
    if sp.issparse(value):
        return value.toarray().ravel() if 1 in value.shape else value
    if type(value).__name__.startswith("Matlab"):
        return _OBJECT
    array = np.asarray(value, dtype=object if isinstance(value, list) else None)
    if array.dtype.kind == "O":
        cells = ["" if getattr(cell, "size", 1) == 0 else cell for cell in array.flat]
        if not all(isinstance(cell, str) for cell in cells):
            return Unread("it is a cell array that holds more than text. Save a plain array.")
        array = np.array(cells, str).reshape(array.shape)
    return np.char.strip(array) if array.dtype.kind == "U" else array


def _split_triples(store: Keyed) -> None:
    """A list of edges with a third column is Matlab's way to write a sparse matrix."""
    key = store.first(keys.EDGES.keys)
    values = store.numeric().get(key or "")
    if key and isinstance(values, np.ndarray) and values.shape[1:] == (3,) and len(values) > 3:
        store.left[key] = values[:, :2]
        store.left.setdefault("edge_weight", values[:, 2])
