"""A graph made from the node features alone."""

from numbers import Integral

import dgl

from dgl_gsl._runtime.checks import check_features, check_single_graph
from dgl_gsl.errors import DataError, require_setting
from dgl_gsl.ops.neighbours import neighbour_pairs
from dgl_gsl.transforms.relink import relink


class KNNGraph(dgl.transforms.BaseTransform):
    """Replace all edges by links from each node to its `k` nearest, by cosine similarity.

    Links run both ways, so a node can have more than `k`. A node whose features are all zero has
    none. The id type, the device and ndata are kept; edata and self-loops go with the old edges.
    The search is exact up to 20,000 nodes, and approximate beyond.

    >>> import torch
    >>> graph = dgl.graph(([], []), num_nodes=4)
    >>> graph.ndata["feat"] = torch.eye(2).repeat(2, 1)
    >>> KNNGraph(1)(graph).edges()
    (tensor([0, 1, 2, 3]), tensor([2, 3, 0, 1]))
    """

    def __init__(self, k: int, feat_name: str = "feat") -> None:
        require_setting(isinstance(k, Integral) and k >= 1, "k", k, "a whole number, 1 or more")
        self.k, self.feat_name = int(k), feat_name

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        check_single_graph(graph)
        if self.feat_name not in graph.ndata:
            raise DataError(
                f"graph.ndata has no {self.feat_name!r}, only {list(graph.ndata)}. "
                "Name the features with feat_name."
            )
        feat = graph.ndata[self.feat_name].float()
        check_features(feat)
        return relink(graph, neighbour_pairs(feat, self.k), keep_loops=False)

    def __repr__(self) -> str:
        return f"KNNGraph(k={self.k}, feat_name={self.feat_name!r})"
