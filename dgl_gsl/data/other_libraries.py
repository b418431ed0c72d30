"""Graphs of PyTorch Geometric, recognised without importing it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dgl_gsl.data.arrays import as_numpy, without_torch_layout
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.keyed import from_keyed, without_even_weights
from dgl_gsl.data.keys import Keyed, Unread
from dgl_gsl.data.kinds import from_kinds
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.errors import DataError

_SHORT = 100


def comes_from(source: object, library: str) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(source).__mro__)


def from_pyg(data: Any, options: Tables) -> Dataset:
    """A `Data`, a `HeteroData`, or a dataset that holds one of those."""
    if hasattr(type(data), "len") and len(data) == 1:
        data = data[0]
    if not hasattr(data, "to_dict") or getattr(data, "num_graphs", 1) > 1:
        raise DataError("Nodes are classified in one graph. Give one Data or HeteroData object.")
    if not hasattr(data, "node_types"):
        arrays = _arrays(data.to_dict())
        for key in [key for key in arrays if key.endswith("_mask")]:
            arrays[key] = getattr(arrays[key], "T", arrays[key])  # PyG stores [N, splits]
        dataset = from_keyed("graph", Keyed("graph", arrays, "attribute {!r}"), options)
        return dataset if "edge_weight" in arrays else without_even_weights(dataset)
    nodes = {
        kind: (store.num_nodes, _arrays(store, "num_nodes")) for kind, store in data.node_items()
    }
    for kind, (count, _) in nodes.items():
        if count is None:
            raise DataError(f"graph, {kind}: the number of nodes is not known. Set num_nodes.")
    edges = {}
    for relation, store in data.edge_items():
        if "edge_index" not in store or not {relation[0], relation[2]} <= nodes.keys():
            raise DataError(f"graph, {relation}: give it an edge_index, and its nodes num_nodes.")
        edges[relation] = as_numpy(store.edge_index, "graph").T, _arrays(store, "edge_index")
    return from_kinds("graph", nodes, edges, options)


def _arrays(attributes: Mapping[str, Any], without: str = "") -> dict[str, Any]:
    return {key: _array(value) for key, value in attributes.items() if key != without}


def _array(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        matrix = without_torch_layout(value)
        return matrix if sp.issparse(matrix) else as_numpy(value, "graph")
    if isinstance(value, list | tuple) and _holds_long_text(value):
        return np.fromiter(value, object, len(value))
    is_flat = isinstance(value, list | tuple) and all(map(np.isscalar, value))
    if is_flat or np.isscalar(value) or isinstance(value, np.ndarray):
        return np.asarray(value)
    return Unread(f"it is a {type(value).__name__}. Give a tensor.")


def _holds_long_text(cells: list[Any] | tuple[Any, ...]) -> bool:
    """Or lists of words, or gaps. An array of str would pad each cell to the longest."""
    items = [x for cell in cells for x in (cell if isinstance(cell, list | tuple) else [cell])]
    words = [item for item in items if item is not None]
    is_plain = all(isinstance(cell, str) and len(cell) <= _SHORT for cell in cells)
    return bool(words) and not is_plain and all(isinstance(word, str) for word in words)
