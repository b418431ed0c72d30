"""How much there is of each node, which normalised rows and a normalised graph both hide."""

import dgl
import torch
from torch import Tensor

from dgl_gsl._runtime.checks import check_features, check_graph
from dgl_gsl.ops.propagation import adjacency_of


@torch.no_grad()
def node_profiles(graph: dgl.DGLGraph | None, feat: Tensor) -> Tensor:
    """Degree and feature statistics, for DIFFormer's `profiles`.

    [N, 7]: the logs of a node's degree and of its count of non-zero features, their means over
    one hop and over two, and its row sum of Â.

    >>> node_profiles(dgl.rand_graph(30, 60), torch.randn(30, 5)).shape
    torch.Size([30, 7])
    """
    if graph is not None:
        check_graph(graph)
    check_features(feat, None if graph is None else graph.num_nodes())
    graph = dgl.graph(([], []), num_nodes=len(feat)) if graph is None else graph
    adjacency = adjacency_of(graph, None, like=feat)
    words = feat.count_nonzero(dim=1)[:, None, None]
    own = torch.cat([adjacency.degree.log(), words.log1p().to(adjacency.degree)], dim=2)
    near = adjacency.neighbour_mean(own)
    reach = adjacency.propagate(torch.ones_like(adjacency.degree))
    return torch.cat([own, near, adjacency.neighbour_mean(near), reach], dim=2)[:, 0]
