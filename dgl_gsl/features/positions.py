"""Spectral positional encodings, from the features and the links. No label plays any part.

Each node is linked to the 20 with the most similar features, and keeps its links in the graph at
twice that weight. A node's position is its row of the leading eigenvectors of that graph's Â,
each times its eigenvalue. So the dot product of two positions is high if many short walks join the
two nodes. Apart from the neighbour search, time is linear in nodes plus edges.
"""

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.checks import check_features, check_single_graph
from dgl_gsl._runtime.held import can_be_held
from dgl_gsl.errors import DataError, require_setting
from dgl_gsl.features.inputs import compress, similarity_features, smooth_basis
from dgl_gsl.ops.neighbours import EXACT_UP_TO_ROWS, neighbour_pairs
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import pairs_of

_NEIGHBOURS = 20
_NODES_FOR_EACH_NEIGHBOUR = 25  # in a small graph, 20 neighbours would span several classes
_LINK_WEIGHT = 2.0
_SEARCH_WIDTH = 128
_SPARE_AXES = 32  # they make the wanted ones converge
_ROUNDS, _STEPS_A_ROUND = 10, 8
_ROUNDING = 1e-4


@can_be_held
@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def node_positions(graph: dgl.DGLGraph | None, feat: Tensor, width: int = 64) -> Tensor:
    """Unit rows [N, at most `width`], on `feat`'s device, for the `positions` of `DIFFormer`.

    A node with no link and no similar node gets zeros. Edges count as undirected and unweighted.

    >>> node_positions(dgl.rand_graph(30, 60), torch.randn(30, 5), width=8).shape
    torch.Size([30, 8])
    """
    require_setting(width >= 1, "width", width, "1 or more")
    if graph is not None:
        check_single_graph(graph)
    check_features(feat, None if graph is None else graph.num_nodes())
    if len(feat) == 0:
        raise DataError("feat has no rows, so there is no node to place.")
    count, unit = len(feat), similarity_features(feat.detach().cpu().float())
    # A saved model computes its positions again, so these steps must never change.
    searched = unit if count <= EXACT_UP_TO_ROWS else compress(unit, _SEARCH_WIDTH)
    similar = neighbour_pairs(searched, min(_NEIGHBOURS, 2 + count // _NODES_FOR_EACH_NEIGHBOUR))
    linked = similar[:0] if graph is None else pairs_of(graph)
    weights = torch.cat([unit.new_ones(len(similar)), unit.new_full((len(linked),), _LINK_WEIGHT)])
    adjacency = PairGraph(np.append(similar, linked), count).adjacency(weights)
    is_joined = adjacency.degree[:, 0] > 1

    def propagate(x: Tensor) -> Tensor:
        # Each lone node would take an eigenvector for itself.
        return torch.where(is_joined, adjacency.propagate(x[:, None])[:, 0], -x)

    basis = smooth_basis(propagate, count, width + _SPARE_AXES, _ROUNDS, _STEPS_A_ROUND)
    # The root of the degrees is always an eigenvector, and places no node.
    trivial = l2_normalize((adjacency.degree[:, 0].sqrt() * is_joined).T) @ basis
    values, rotation = torch.linalg.eigh(basis.T @ propagate(basis) - trivial.T @ trivial)
    rows = basis @ (rotation * values.clamp(min=0))[:, -width:]
    return l2_normalize(rows * (rows.norm(dim=1, keepdim=True) > _ROUNDING)).to(feat)
