"""Brings a graph to the device of the features, where the installed DGL can follow them."""

from functools import cache

import dgl
import torch
from torch import Tensor

from dgl_gsl._runtime.memo import once_per_graph


@cache
def dgl_runs_on(device: torch.device) -> bool:
    """PyPI's DGL has only the CPU."""
    try:
        dgl.graph(([0], [0])).to(device)
    except (dgl.DGLError, KeyError, ValueError):  # the last two for kinds that DGL has not heard of
        return False
    return True


def structure_on(graph: dgl.DGLGraph, device: torch.device) -> dgl.DGLGraph:
    """The edges of `graph`, moved once. A copy leaves the graph's data behind."""
    return graph if graph.device == device else _moved(graph, device)


@once_per_graph
def _moved(graph: dgl.DGLGraph, device: torch.device) -> dgl.DGLGraph:
    return with_edges(graph, *(ids.to(device) for ids in graph.edges()))


def with_edges(graph: dgl.DGLGraph, source: Tensor, target: Tensor) -> dgl.DGLGraph:
    """A graph or block with the same nodes, no data, and these edges, on their device."""
    if graph.is_homogeneous:
        return dgl.graph((source, target), num_nodes=graph.num_nodes())
    return dgl.create_block((source, target), graph.num_src_nodes(), graph.num_dst_nodes())
