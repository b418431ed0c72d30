"""The subgraph of some nodes of a large graph, in time linear in those nodes' edges."""

import dgl
import torch
from torch import Tensor

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.formats import csr_of
from dgl_gsl._cpu.subgraphs import pairs_among


def node_subgraph(graph: dgl.DGLGraph, nodes: Tensor) -> dgl.DGLGraph:
    """Without self-loops or data. `graph` is symmetric, and `nodes` are distinct int64 ids."""
    if takes():  # it reads the incoming edges that inference needs anyway
        high, low, _ = pairs_among(csr_of(graph), nodes)
    else:
        source, target = graph.subgraph(nodes.to(graph.idtype), store_ids=False).edges()
        high, low = target[source < target], source[source < target]
    return dgl.graph((torch.cat([low, high]), torch.cat([high, low])), num_nodes=len(nodes))
