"""The term through which a layer hears the direction and the relation of each edge."""

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.eager import eager
from dgl_gsl.errors import DataError, SettingError, require_setting
from dgl_gsl.nn.modes import reset
from dgl_gsl.ops.typed_edges import TypedAdjacency, TypedEdges

_RANK = 16


class TypedMessages(nn.Module):
    """R-GCN's messages (Schlichtkrull et al., ESWC 2018), with W_t = W_in diag(g_t) W_out.

        T(Z) = (Σ_t Â_t (Z W_in + b) diag(g_t)) W_out,    with Â_t as in `ops.typed_edges`

    A type costs only its 16 gates. The bias b lets an edge speak by its type alone. W_out starts
    at 0, so a model starts as it would be without types, and takes them up as they help.

    Shapes: [N, S, width] or [N, 1, width] to [N, S, width], for S weightings of the edges.
    """

    def __init__(self, width: int, num_types: int) -> None:
        super().__init__()
        self.num_types = num_types
        self.into, self.out_of = nn.Linear(width, _RANK), nn.Linear(_RANK, width, bias=False)
        # Kept flat, so that the decay that a model's matrices need does not make all types alike.
        self.gates = nn.Parameter(torch.empty(num_types * _RANK))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset(self.into)
        nn.init.normal_(self.into.bias)
        nn.init.normal_(self.gates)
        nn.init.zeros_(self.out_of.weight)

    def forward(self, adjacency: TypedAdjacency, z: Tensor) -> Tensor:
        return self.out_of(adjacency.gated_sum(self.into(z), self.gates.view(self.num_types, -1)))


def typed_messages(width: int, num_edge_types: int) -> TypedMessages | None:
    is_count = isinstance(num_edge_types, int) and num_edge_types >= 0
    require_setting(is_count, "num_edge_types", num_edge_types, "a whole number, 0 or more")
    return TypedMessages(width, num_edge_types) if num_edge_types else None


def check_typed_edges(edges: object, num_nodes: int) -> None:
    if not isinstance(edges, TypedEdges):
        raise DataError(f"typed_edges must be dgl_gsl.nn.TypedEdges, not {type(edges).__name__}.")
    if edges.num_nodes != num_nodes:
        raise DataError(f"typed_edges is for {edges.num_nodes} nodes, but there are {num_nodes}.")


@eager
def typed_adjacency(
    edges: TypedEdges | None, num_types: int, feat: Tensor
) -> TypedAdjacency | None:
    """A call's `typed_edges`, checked against a model of `num_types` and the nodes of `feat`."""
    if edges is None:
        if num_types:
            raise DataError(f"This model has {num_types} edge types, so a call needs typed_edges=.")
        return None
    check_typed_edges(edges, len(feat))
    if edges.num_types != num_types:
        raise SettingError(
            f"typed_edges has {edges.num_types} types, but the model was built with "
            f"num_edge_types={num_types}."
        )
    return TypedAdjacency(edges, feat)
