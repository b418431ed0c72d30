"""Datasets from objects in memory: a DGLGraph, or a DGL or OGB dataset with one graph."""

from dataclasses import replace
from typing import Any

import dgl
import torch

from dgl_gsl._runtime.checks import check_graph, check_single_graph
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.keys import find_keys
from dgl_gsl.data.ogb import mean_over_edges
from dgl_gsl.data.ogb_folders import SPLIT_NAMES
from dgl_gsl.data.splits import PARTS, mask_of
from dgl_gsl.errors import DataError


def from_graph(graph: dgl.DGLGraph, name: str = "graph", **given: Any) -> Dataset:
    """Take from `graph.ndata` each argument of `Dataset.from_arrays` that is not `given`."""
    check_single_graph(graph, name)
    keys = find_keys(list(graph.ndata), f"{name}, ndata", skip=["edges", *given])
    arrays = {role: graph.ndata[key] for role, key in keys.items()} | given
    for part in keys.keys() & PARTS:
        arrays[part] = arrays[part].movedim(0, -1)  # DGL stores [N, splits]
    if len(arrays["labels"]) != graph.num_nodes():
        raise DataError(
            f"{name} has {len(arrays['labels'])} labels for {graph.num_nodes()} nodes. "
            "Give one label for each node, with -1 for unknown."
        )
    return Dataset.from_arrays(
        name,
        edges=torch.stack(graph.edges(), dim=1),
        places={role: f"{name}, ndata[{key!r}]" for role, key in keys.items()},
        **arrays,
    )


def from_dgl_dataset(source: Any) -> Dataset:
    """The only item of `source` is a graph or, as in OGB's classes, a graph and its labels."""
    name = str(getattr(source, "name", "graph"))
    if len(source) != 1:
        raise DataError(
            f"{name} holds {len(source)} graphs, and nodes are classified in one. "
            "Pass one of its graphs."
        )
    item = source[0]
    graph, given = (item[0], {"labels": item[1]}) if isinstance(item, tuple) else (item, {})
    check_graph(graph)
    if hasattr(source, "get_idx_split"):
        ids = source.get_idx_split()
        for part, key in SPLIT_NAMES.items():
            place = f"{name}, get_idx_split()[{key!r}]"
            given[part] = mask_of(ids.get(key, ids.get(part, [])), graph.num_nodes(), place)
    ogb_name = name if name.startswith("ogbn-") else None
    if ogb_name and "feat" in graph.edata and "feat" not in graph.ndata:
        edges = torch.stack(graph.edges(), dim=1).cpu().numpy()
        place = f"{name}, edata['feat']"
        given["features"] = mean_over_edges(graph.edata["feat"], edges, graph.num_nodes(), place)
    return replace(from_graph(graph, name, **given), ogb_name=ogb_name)
