"""A copy of a graph with other edges, for transforms that must leave their input alone."""

import dgl
import numpy as np
import torch

from dgl_gsl.ops.pairs import Keys, contains, distinct, graph_of


def relink(graph: dgl.DGLGraph, pairs: Keys, *, keep_loops: bool) -> dgl.DGLGraph:
    """The nodes, ndata, id type and device of `graph`, with both directions of `pairs`."""
    result = graph_of(pairs, graph.num_nodes(), graph.idtype)
    source, target = (ids.cpu().numpy() for ids in graph.edges())
    if keep_loops and (source == target).any():
        looped = torch.from_numpy(distinct(source[source == target])).to(graph.idtype)
        result.add_edges(looped, looped)
    result = result.to(graph.device)
    result.ndata.update(graph.ndata)
    return result


def copy_edata(old: dgl.DGLGraph, new: dgl.DGLGraph, fill_value: float) -> None:
    """Give each new edge the data of the first old edge like it, else of its reverse."""
    if not old.edata:
        return
    num_nodes = old.num_nodes()
    source, target = _ends(old)
    both_ways = np.concatenate([source * num_nodes + target, target * num_nodes + source])
    known, first = np.unique(both_ways, return_index=True)
    source, target = _ends(new)
    wanted = source * num_nodes + target
    survives = contains(known, wanted)
    old_ids = first[np.searchsorted(known, wanted[survives])] % old.num_edges()
    for name, values in old.edata.items():
        carried = values.new_full((new.num_edges(), *values.shape[1:]), fill_value)
        carried[torch.from_numpy(survives)] = values[torch.from_numpy(old_ids)]
        new.edata[name] = carried


def _ends(graph: dgl.DGLGraph) -> tuple[Keys, Keys]:
    source, target = graph.edges()
    return source.cpu().long().numpy(), target.cpu().long().numpy()
