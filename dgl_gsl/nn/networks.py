"""VGCN's own likelihood networks, which run on S weightings of a graph in one pass.

Each is called as `network(graph, feat, edge_weight)`. Shapes: `feat` is (N, F). With weights (E,)
the logits are (N, C), and with weights (E, S) they are (N, S, C). The samples share the first
product X W, which is the costliest, and so the input's dropout mask.

One that is built with `num_edge_types` also takes `typed_edges=`, weighted for the same samples.
Each layer then adds their `TypedMessages`: of H W, or in `Residual` of U.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.memo import remembered
from dgl_gsl.nn.accelerated import after_dropout, mapped_by, normalise
from dgl_gsl.nn.arguments import edge_weight_of
from dgl_gsl.nn.label_encoder import label_encoder, labels_for
from dgl_gsl.nn.modes import reset
from dgl_gsl.nn.typed_messages import TypedMessages, typed_adjacency
from dgl_gsl.ops.dropout import add_dropped, drop_node, dropout, dropout_linear
from dgl_gsl.ops.propagation import Adjacency, Edges, adjacency_of
from dgl_gsl.ops.typed_edges import TypedAdjacency, TypedEdges
from dgl_gsl.tasks import Task

# Brings in the graph, and adds the bias, if any, in the same pass.
Aggregate = Callable[[Tensor, Tensor | None], Tensor]
Typed = TypedAdjacency | None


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
        num_edge_types: int = 0,
    ) -> None:
        super().__init__()
        self.dropout, self.input_dropout, self.teleport = dropout, input_dropout, teleport
        self.steps: Tensor
        self.register_buffer("steps", torch.tensor(steps))
        self.weights = nn.ParameterList(
            torch.empty(self.maps_per_layer * after, before) for before, after in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.empty(width) for width in widths[1:] if bias)
        self.num_edge_types, self.typed = num_edge_types, _typed(widths[1:], num_edge_types)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in self.weights:
            nn.init.xavier_uniform_(weight)
        for bias in self.biases:
            nn.init.zeros_(bias)
        reset(self.typed)

    def forward(
        self,
        graph: Edges,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        typed_edges: TypedEdges | None = None,
        eweight: Tensor | None = None,
    ) -> Tensor:
        logits = partial(self.logits, typed_adjacency(typed_edges, self.num_edge_types, feat))
        return _on_each_sample(logits, graph, feat, edge_weight_of(edge_weight, eweight))

    def logits(self, typed: Typed, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        raise NotImplementedError

    def layers(self, typed: Typed, feat: Tensor, samples: int, aggregate: Aggregate) -> Tensor:
        """H ← aggregate(H W) + b for each layer."""
        h = feat
        for index, weight in enumerate(self.weights):
            if index == 0:
                h = dropout_linear(h, weight, self.input_dropout, self.training)[:, None]
            else:
                h = h.expand(-1, samples if self.training else -1, -1)
                h = dropout_linear(h, weight, self.dropout, self.training, relu=True)
            plus = self.biases[index].expand(len(h), 1, -1) if self.biases else None
            if self.typed is not None:
                heard = self.typed[index](typed, h.chunk(self.maps_per_layer, dim=-1)[-1])
                plus = heard if plus is None else heard + plus
            h = aggregate(h, plus)
        return h.expand(-1, samples, -1)


class Mlp(Network):
    """H ← H W + b, with no graph at all."""

    def logits(self, typed: Typed, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        return self.layers(typed, feat, samples, lambda h, bias: h if bias is None else h + bias)


class Gcn(Network):
    """H ← Â H W + b. With two layers and no bias, it is the method's own network."""

    def logits(self, typed: Typed, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        return self.layers(typed, feat, samples, adjacency.propagate)


class Separate(Network):
    """H ← H W + (the neighbours' mean H) W′ + b, as in GraphSAGE: neighbours need not agree."""

    maps_per_layer = 2

    def logits(self, typed: Typed, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        def aggregate(h: Tensor, bias: Tensor | None) -> Tensor:
            own, for_neighbours = h.chunk(2, dim=-1)
            mixed = adjacency.neighbour_mean(for_neighbours, own)
            return mixed if bias is None else mixed.add_(bias)

        return self.layers(typed, feat, samples, aggregate)


class Appnp(Mlp):
    """APPNP (Gasteiger, Bojchevski and Günnemann, ICLR 2019), with DropNode on the MLP's logits H.

    Z ← (1 − α) Â Z + α H, for `steps` steps from Z = H, with α the `teleport`.
    """

    def logits(self, typed: Typed, adjacency: Adjacency, feat: Tensor, samples: int) -> Tensor:
        logits = drop_node(
            super().logits(typed, adjacency, feat, samples), self.dropout, self.training
        )
        return adjacency.pagerank(logits, remembered(int, self.steps), self.teleport)


class Residual(nn.Module):
    """DIFFormer's residual update on the graph alone. It suits many labels, and takes them too.

    Z = relu(LayerNorm(X W + b)) + the known labels' vectors
    U = LayerNorm(Z),    Z ← Z + dropout(relu(U W₁ + b + Â U W₂)),    out = LayerNorm(Z) W′ + b′
    """

    def __init__(
        self,
        in_feats: int,
        width: int,
        out_feats: int,
        num_layers: int,
        bias: bool,
        rates: tuple[float, float],
        with_labels: bool,
        num_edge_types: int = 0,
        task: Task | None = None,
    ) -> None:
        super().__init__()
        self.dropout, self.input_dropout = rates
        self.encoder, self.encoder_norm = nn.Linear(in_feats, width, bias), nn.LayerNorm(width)
        self.label_encoder = label_encoder(out_feats, width, task) if with_labels else None
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(num_layers))
        self.own_maps = nn.ModuleList(nn.Linear(width, width, bias) for _ in self.norms)
        self.value_maps = nn.ModuleList(nn.Linear(width, width, False) for _ in self.norms)
        self.output_norm, self.output = nn.LayerNorm(width), nn.Linear(width, out_feats, bias)
        self.num_edge_types = num_edge_types
        self.typed = _typed([width] * num_layers, num_edge_types)

    def reset_parameters(self) -> None:
        reset(*self.children())

    def forward(
        self,
        graph: Edges,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        known_labels: Tensor | None = None,
        typed_edges: TypedEdges | None = None,
        eweight: Tensor | None = None,
    ) -> Tensor:
        typed = typed_adjacency(typed_edges, self.num_edge_types, feat)
        logits = partial(self._logits, known_labels, typed)
        return _on_each_sample(logits, graph, feat, edge_weight_of(edge_weight, eweight))

    def _logits(
        self,
        known_labels: Tensor | None,
        typed: Typed,
        adjacency: Adjacency,
        feat: Tensor,
        samples: int,
    ) -> Tensor:
        z = after_dropout(self.encoder, feat, self.input_dropout, self.training)
        z = dropout(normalise(self.encoder_norm, z), self.dropout, self.training, relu=True)
        encoder, known = self.label_encoder, labels_for(self.label_encoder, known_labels, len(z))
        if encoder is not None and known is not None:
            known = encoder.shown(known)
            z = z + encoder(known)
        z = z[:, None].expand(-1, samples, -1)
        layers = zip(self.norms, self.value_maps, self.own_maps, strict=True)
        for index, (norm, *maps) in enumerate(layers):
            u = normalise(norm, z.flatten(0, 1))
            mapped = [mapped_by(part, u).view(z.shape) for part in maps]
            heard = None if self.typed is None else self.typed[index](typed, u.view(z.shape))
            del u  # on a huge graph, each of these is most of a gigabyte
            update = adjacency.propagate(*mapped)
            update = update if heard is None else update + heard
            del mapped, heard
            z = add_dropped(z, update, self.dropout, self.training)
            del update
        logits = mapped_by(self.output, normalise(self.output_norm, z.flatten(0, 1)))
        logits = logits.unflatten(0, z.shape[:2])
        if encoder is not None and known is not None:
            return encoder.settle(logits, known)
        return logits


def _typed(widths: list[int], num_edge_types: int) -> nn.ModuleList | None:
    if not num_edge_types:
        return None
    return nn.ModuleList(TypedMessages(width, num_edge_types) for width in widths)


def _on_each_sample(
    logits: Callable[[Adjacency, Tensor, int], Tensor],
    graph: Edges,
    feat: Tensor,
    weight: Tensor | None,
) -> Tensor:
    adjacency = adjacency_of(graph, weight, like=feat)
    if weight is None or weight.ndim == 1:
        return logits(adjacency, feat, 1).squeeze(1)
    return logits(adjacency, feat, weight.shape[1])


NETWORKS: dict[str, type[nn.Module]] = {
    "pagerank": Appnp,
    "separate": Separate,
    "gcn": Gcn,
    "mlp": Mlp,
    "residual": Residual,
}
