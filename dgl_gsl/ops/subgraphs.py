"""The subgraph and the halo of some nodes of a large graph, without a pass over all edges."""

from collections.abc import Callable

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.formats import CSR, csr_of
from dgl_gsl._cpu.subgraphs import pairs_among

_HALO_HOPS = 3


def node_subgraph(graph: dgl.DGLGraph, nodes: Tensor) -> dgl.DGLGraph:
    """Without self-loops or data. `graph` is symmetric, and `nodes` are distinct int64 ids."""
    if takes():  # it reads the incoming edges that inference needs anyway
        high, low, _ = pairs_among(csr_of(graph), nodes)
    else:
        source, target = graph.subgraph(nodes.to(graph.idtype), store_ids=False).edges()
        high, low = target[source < target], source[source < target]
    return dgl.graph((torch.cat([low, high]), torch.cat([high, low])), num_nodes=len(nodes))


def halo_of(graph: dgl.DGLGraph, edge_weight: Tensor | None, nodes: Tensor, most: int) -> Tensor:
    """Up to `most` other nodes: those that short random walks from `nodes` visit most often."""
    weight_of = None if edge_weight is None else edge_weight.cpu().__getitem__
    return most_visited(csr_of(graph), weight_of, nodes, most)


def most_visited(
    csr: CSR, weight_of: Callable[[Tensor], Tensor] | None, nodes: Tensor, most: int
) -> Tensor:
    """`halo_of` on compressed rows, with the weights of the entries that are asked for."""
    assert csr.entries is not None
    count = len(csr.indptr) - 1
    visits, frontier, walkers = torch.zeros(count), nodes, torch.ones(len(nodes))
    for _ in range(_HALO_HOPS):
        starts = csr.indptr[frontier]
        lengths = csr.indptr[frontier + 1] - starts
        row = torch.repeat_interleave(lengths)
        at = (starts + lengths - lengths.cumsum(0))[row].add_(torch.arange(len(row)))
        weight = torch.ones(len(row)) if weight_of is None else weight_of(csr.entries[at]).float()
        # With a self-loop, as in Ã, so that faint edges carry few walkers.
        degree = torch.ones(len(frontier)).index_add_(0, row, weight)
        arrived = torch.zeros(count).index_add_(
            0, csr.indices[at], weight * (walkers / degree)[row]
        )
        visits += arrived.index_fill_(0, nodes, 0)
        frontier = _largest(arrived, most)
        walkers = arrived[frontier]
    return _largest(visits, most)


def _largest(values: Tensor, most: int) -> Tensor:
    """The sorted indices of up to `most` positive values. Of equal ones, the first are taken."""
    positive = np.flatnonzero(values.numpy() > 0)
    if not 0 < most < len(positive):
        return torch.from_numpy(positive[:most])
    found = values.numpy()[positive]
    least = np.partition(found, -most)[-most]  # several times as quick as `topk`
    is_chosen = found > least
    is_chosen[np.flatnonzero(found == least)[: most - is_chosen.sum()]] = True
    return torch.from_numpy(positive[is_chosen])
