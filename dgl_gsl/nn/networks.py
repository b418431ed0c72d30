"""VGCN's own likelihood networks, which run on S weightings of a graph in one pass.

Each is called as `network(graph, feat, edge_weight)`. Shapes: `feat` is (N, F). With weights (E,)
the logits are (N, C), and with weights (E, S) they are (N, S, C). The samples share the first
product X W, which is the costliest, and so the input's dropout mask.
"""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from dgl_gsl.nn.arguments import edge_weight_of
from dgl_gsl.ops.dropout import drop_node, dropout_linear
from dgl_gsl.ops.propagation import Adjacency, Edges, adjacency_of

# Brings in the graph, and adds the bias, if any, in the same pass.
Aggregate = Callable[[Tensor, Tensor | None], Tensor]


class Network(nn.Module):
    """Linear maps with ReLU and dropout between them. A subclass says where the graph comes in."""

    maps_per_layer = 1

    def __init__(
        self,
        widths: list[int],
        bias: bool,
        dropout: float,
        input_dropout: float,
        steps: int,
        teleport: float,
    ) -> None:
        super().__init__()
        self.dropout, self.input_dropout, self.teleport = dropout, input_dropout, teleport
        self.steps: Tensor
        self.register_buffer("steps", torch.tensor(steps))
        self.weights = nn.ParameterList(
            torch.empty(self.maps_per_layer * after, before) for before, after in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.empty(width) for width in widths[1:] if bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in self.weights:
            nn.init.xavier_uniform_(weight)
        for bias in self.biases:
            nn.init.zeros_(bias)

    def forward(
        self,
        graph: Edges,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        eweight: Tensor | None = None,
    ) -> Tensor:
        weight = edge_weight_of(edge_weight, eweight)
        adjacency = adjacency_of(graph, weight, like=feat)
        if weight is None or weight.ndim == 1:
            return self.logits(adjacency, feat, 1)[:, 0]
        return self.logits(adjacency, feat, weight.shape[1])

    def logits(self, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        raise NotImplementedError

    def layers(self, feat: Tensor, samples: int, aggregate: Aggregate) -> Tensor:
        """H ← aggregate(H W) + b for each layer."""
        h = feat
        for index, weight in enumerate(self.weights):
            if index == 0:
                h = dropout_linear(h, weight, self.input_dropout, self.training)[:, None]
            else:
                h = h.expand(-1, samples if self.training else -1, -1)
                h = dropout_linear(h, weight, self.dropout, self.training, relu=True)
            h = aggregate(h, self.biases[index].expand(len(h), 1, -1) if self.biases else None)
        return h.expand(-1, samples, -1)


class Mlp(Network):
    """H ← H W + b, with no graph at all."""

    def logits(self, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        return self.layers(feat, samples, lambda h, bias: h if bias is None else h + bias)


class Gcn(Network):
    """H ← Â H W + b. With two layers and no bias, it is the method's own network."""

    def logits(self, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        return self.layers(feat, samples, adjacency.propagate)


class Separate(Network):
    """H ← H W + (the neighbours' mean H) W′ + b, as in GraphSAGE: neighbours need not agree."""

    maps_per_layer = 2

    def logits(self, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        def aggregate(h: Tensor, bias: Tensor | None) -> Tensor:
            own, for_neighbours = h.chunk(2, dim=-1)
            mixed = adjacency.neighbour_mean(for_neighbours, own)
            return mixed if bias is None else mixed.add_(bias)

        return self.layers(feat, samples, aggregate)


class Appnp(Mlp):
    """APPNP (Gasteiger, Bojchevski and Günnemann, ICLR 2019), with DropNode on the MLP's logits H.

    Z ← (1 − α) Â Z + α H, for `steps` steps from Z = H, with α the `teleport`.
    """

    def logits(self, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        logits = drop_node(super().logits(adjacency, feat, samples), self.dropout, self.training)
        return adjacency.pagerank(logits, int(self.steps), self.teleport)


NETWORKS: dict[str, type[Network]] = {
    "pagerank": Appnp,
    "separate": Separate,
    "gcn": Gcn,
    "mlp": Mlp,
}
