"""Where a node lies in the graph: its row of the leading eigenvectors."""

import torch
from torch import Tensor

from dgl_gsl.features.inputs import smooth_basis
from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.propagation import Adjacency

WIDTH = 64
_ROUNDS, _STEPS_A_ROUND = 8, 4
_HOPS_TO_PLACE = 4


def graph_positions(adjacency: Adjacency) -> Tensor:
    """Unit rows [N, at most 64], and zeros for a node with no edge.

    Each degree is raised by the mean degree, or else every small component and dangling chain
    would take an eigenvector for itself (Qin and Rohe, 2013).
    """
    degree = adjacency.degree[:, 0]
    scale, is_linked = (degree + degree.mean()).rsqrt(), degree > 1

    def propagate(x: Tensor) -> Tensor:
        return 2 * scale * adjacency.multiply((scale * x)[:, None])[:, 0]

    basis = smooth_basis(propagate, len(degree), WIDTH, _ROUNDS, _STEPS_A_ROUND)
    values, rotation = torch.linalg.eigh(basis.T @ propagate(basis))
    return l2_normalize(is_linked * (basis @ (rotation * values.clamp(min=0))).flip(1))


def carried_positions(known: Tensor, index: Tensor, adjacency: Adjacency) -> Tensor:
    """A run's nodes keep theirs, at their new rows `index`. Others take their neighbours' mean."""
    out = known.new_zeros(adjacency.shape[0], known.shape[1])
    out[index[index >= 0]] = known[index >= 0]
    for _ in range(_HOPS_TO_PLACE):
        is_placed = out.any(dim=1, keepdim=True)
        if is_placed.all():
            break
        near = l2_normalize(adjacency.neighbour_mean(out[:, None])[:, 0])
        out = torch.where(is_placed, out, near)
    return out
