"""Datasets from DGL: a graph, a file of `dgl.save_graphs`, or a DGL or OGB dataset."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import torch

from dgl_gsl._runtime.checks import check_graph, check_single_graph
from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.keyed import built, finish_nodes, without_even_weights
from dgl_gsl.data.keyed_edges import EdgeList, take_values
from dgl_gsl.data.keyed_nodes import take_nodes
from dgl_gsl.data.keys import Keyed
from dgl_gsl.data.kinds import from_kinds
from dgl_gsl.data.memory import require_memory
from dgl_gsl.data.ogb import mean_over_edges
from dgl_gsl.data.ogb_folders import SPLIT_NAMES
from dgl_gsl.data.sheets.tables import Tables
from dgl_gsl.data.splits import PARTS, mask_of
from dgl_gsl.errors import DataError


def from_graph(
    graph: dgl.DGLGraph,
    options: Tables,
    name: str = "graph",
    given: Mapping[str, Any] | None = None,
) -> Dataset:
    """The arrays that are `given` join the nodes' own, and take the place of their namesakes."""
    given = given or {}
    if graph.batch_size > 1 or graph.is_homogeneous or graph.is_block:
        check_single_graph(graph, name)
    if not graph.is_homogeneous:
        dataset = _from_heterograph(graph, options, name)
        return replace(dataset, notices=(*dataset.notices, *Keyed(name, given).leftovers()))
    num_nodes, ignored = graph.num_nodes(), options.columns()["ignore"]
    nodes = Keyed(name, {**graph.ndata, **given}, "ndata[{!r}]")
    on_edges = Keyed(name, graph.edata, "edata[{!r}]")
    nodes.drop(ignored)
    on_edges.drop(ignored)
    found = take_nodes(nodes, options, num_nodes)
    for part in found.arguments.keys() & PARTS:
        found.arguments[part] = found.arguments[part].T  # DGL stores [N, splits]
    edges = EdgeList(_rows(graph), f"{name}, edges")
    take_values(on_edges, options, edges, None)
    finish_nodes(nodes, found, options, num_nodes)
    return without_even_weights(built(name, found, edges, options, num_nodes))


def read_saved_graph(path: Path, options: Tables) -> Dataset:
    require_memory(3 * path.stat().st_size, str(path))
    try:
        graphs, labels = dgl.load_graphs(str(path))
    except dgl.DGLError as error:
        raise DataError(
            f"{path} cannot be read as a file of dgl.save_graphs. If it was cut short, "
            "copy it again."
        ) from error
    _require_one_graph(len(graphs), str(path))
    named = replace(options, title=options.title or path.stem)
    is_new = {key: values for key, values in labels.items() if len(values) != 1}
    dataset = from_graph(graphs[0], named, str(path), is_new)
    of_graph = Keyed(str(path), {key: x for key, x in labels.items() if key not in is_new})
    return replace(dataset, notices=(*dataset.notices, *of_graph.leftovers()))


def from_dgl_dataset(source: Any, options: Tables) -> Dataset:
    """The only item of `source` is a graph or, as in OGB's classes, a graph and its labels."""
    name = str(getattr(source, "name", "graph"))
    _require_one_graph(len(source), name)
    item = source[0]
    graph, given = (item[0], {"node_labels": item[1]}) if isinstance(item, tuple) else (item, {})
    if given or hasattr(source, "get_idx_split") or not isinstance(graph, dgl.DGLGraph):
        check_graph(graph)
    if hasattr(source, "get_idx_split"):
        ids = source.get_idx_split()
        for part, key in SPLIT_NAMES.items():
            place = f"{name}, get_idx_split()[{key!r}]"
            mask = mask_of(ids.get(key, ids.get(part, [])), graph.num_nodes(), place)
            given[f"{part}_masks"] = mask
    ogb_name = name if name.startswith("ogbn-") else None
    if ogb_name and "feat" in graph.edata and "feat" not in graph.ndata:
        graph, place = graph.local_var(), f"{name}, edata['feat']"
        values = graph.edata.pop("feat")
        given["feat"] = mean_over_edges(values, _rows(graph), graph.num_nodes(), place)
    if ogb_name and "node_labels" in given and given["node_labels"].shape[1:] == (1,):
        options = replace(options, task=options.task or "classes")  # however rare some are
    return replace(from_graph(graph, options, name, given), ogb_name=ogb_name)


def _from_heterograph(graph: dgl.DGLGraph, options: Tables, name: str) -> Dataset:
    nodes = {kind: (graph.num_nodes(kind), graph.nodes[kind].data) for kind in graph.ntypes}
    edges = {
        relation: (_rows(graph, relation), graph.edges[relation].data)
        for relation in graph.canonical_etypes
    }
    return from_kinds(name, nodes, edges, options)


def _rows(graph: dgl.DGLGraph, relation: tuple[str, str, str] | None = None) -> np.ndarray:
    return torch.stack([end.int() for end in graph.edges(etype=relation)]).cpu().numpy().T


def _require_one_graph(count: int, name: str) -> None:
    if count != 1:
        raise DataError(
            f"{name} holds {count} graphs, and nodes are classified in one. Pass one of its graphs."
        )
