"""Graphs of NetworkX and of PyTorch Geometric, recognised without importing either."""

from typing import Any

import numpy as np

from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.sheets import Tables
from dgl_gsl.data.splits import PARTS
from dgl_gsl.errors import DataError


def comes_from(source: object, library: str) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(source).__mro__)


def tables_of_networkx(graph: Any) -> Tables:
    """Nodes become rows, and their attributes columns. A vector becomes a column for each entry."""
    import pandas as pd  # slow to import

    def cells(attributes: dict[str, Any]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, value in attributes.items():
            if getattr(value, "ndim", 0) > 0:
                value = list(np.ravel(value))
            if isinstance(value, list | tuple):
                flat |= {f"{name} {i}": x for i, x in enumerate(value)}
            else:
                flat[name] = value
        return flat

    nodes = pd.DataFrame([cells(data) | {"id": str(node)} for node, data in graph.nodes(data=True)])
    rows = [(str(u), str(v), weight) for u, v, weight in graph.edges(data="weight")]
    edges = pd.DataFrame(rows, columns=["source", "target", "weight"])
    return Tables(nodes, edges if edges["weight"].notna().any() else edges.drop(columns="weight"))


def from_pyg(data: Any) -> Dataset:
    if getattr(data, "y", None) is None or getattr(data, "num_graphs", 1) > 1:
        raise DataError("A PyG graph must be one Data object, with a label for each node in y.")
    masks = {part: getattr(data, f"{part}_mask", None) for part in PARTS}
    return Dataset.from_arrays(
        "graph",
        labels=data.y,
        features=data.x,
        edges=None if data.edge_index is None else data.edge_index.T,
        edge_weights=data.edge_weight,
        **{part: mask.movedim(0, -1) for part, mask in masks.items() if mask is not None},
    )
