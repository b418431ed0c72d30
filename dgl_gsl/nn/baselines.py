"""GCN, GAT, GraphSAGE and an MLP: one stack of layers, with DGL's convolutions in it.

Each maps `(graph, feat, edge_weight=None)` to logits [N, out_feats]. GCN and GAT add the
self-loops that are missing; a graph that has them all saves that work on every call.
"""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import dgl
import torch
import torch.nn.functional as F
from dgl.nn import GATConv, GraphConv, SAGEConv
from torch import Tensor, nn

from dgl_gsl._runtime.checks import check_model_input
from dgl_gsl.errors import require_setting
from dgl_gsl.nn.arguments import check_counts, dropout_rates, layer_widths
from dgl_gsl.ops.dropout import dropout
from dgl_gsl.ops.propagation import adjacency_of, with_self_loops

Convolve = Callable[[Any, Tensor], Tensor]


class LayerStack(nn.Module):
    """Dropout, then a layer, then the activation (except after the last), for each layer."""

    activation: Callable[[Tensor], Tensor] = staticmethod(F.relu)

    def __init__(
        self,
        in_feats: int,
        layers: Iterable[nn.Module],
        dropout: float,
        input_dropout: float | None,
    ) -> None:
        super().__init__()
        self.in_feats = in_feats
        self.dropout, self.input_dropout = dropout_rates(dropout, input_dropout)
        self.layers: Any = nn.ModuleList(layers)

    def reset_parameters(self) -> None:
        for layer in self.layers:
            layer.reset_parameters()

    def forward(
        self, graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        check_model_input(graph, feat, edge_weight, self.in_feats)
        if graph is None:
            graph = dgl.graph(([], []), num_nodes=len(feat), device=feat.device)
        if edge_weight is not None:
            edge_weight = edge_weight.flatten().to(feat)
        convolve = self.bind(graph, feat, edge_weight)
        first, *others = self.layers
        # DGL's weighted passes refuse the mixed types of autocast.
        with (
            nullcontext()
            if edge_weight is None
            else torch.autocast(feat.device.type, enabled=False)
        ):
            h = convolve(first, dropout(feat, self.input_dropout, self.training))
            for layer in others:
                h = convolve(layer, dropout(self.activation(h), self.dropout, self.training))
        return h

    def bind(self, graph: dgl.DGLGraph, feat: Tensor, edge_weight: Tensor | None) -> Convolve:
        """How to apply one of the layers on this graph."""
        raise NotImplementedError


class MLP(LayerStack):
    """Ignores the graph."""

    def __init__(
        self,
        in_feats: int,
        hidden_feats: int,
        out_feats: int,
        num_layers: int = 2,
        dropout: float = 0.5,
        *,
        input_dropout: float | None = None,
    ) -> None:
        widths = layer_widths(in_feats, hidden_feats, out_feats, num_layers)
        layers = (nn.Linear(*sides) for sides in pairwise(widths))
        super().__init__(in_feats, layers, dropout, input_dropout)

    def bind(self, graph: dgl.DGLGraph, feat: Tensor, edge_weight: Tensor | None) -> Convolve:
        return lambda layer, h: layer(h)


class GCN(LayerStack):
    """H ← Â H W + b, with Â as in `ops.propagation`."""

    def __init__(
        self,
        in_feats: int,
        hidden_feats: int,
        out_feats: int,
        num_layers: int = 2,
        dropout: float = 0.5,
        *,
        input_dropout: float | None = None,
    ) -> None:
        widths = layer_widths(in_feats, hidden_feats, out_feats, num_layers)
        layers = (GraphConv(*sides, norm="none") for sides in pairwise(widths))
        super().__init__(in_feats, layers, dropout, input_dropout)

    def bind(self, graph: dgl.DGLGraph, feat: Tensor, edge_weight: Tensor | None) -> Convolve:
        # GraphConv's own normalisation counts edges, whatever they weigh.
        graph, edge_weight = with_self_loops(graph, edge_weight)
        scale = adjacency_of(graph, edge_weight, like=feat).inverse_root_degree[:, 0].to(feat)
        return lambda layer, h: torch.addcmul(
            layer.bias, scale, layer(graph, scale * h, edge_weight=edge_weight) - layer.bias
        )


class GAT(LayerStack):
    """Hidden layers join `num_heads` heads into `hidden_feats` columns; the last has one head.

    Edge weights multiply the attention coefficients.
    """

    activation = staticmethod(F.elu)

    def __init__(
        self,
        in_feats: int,
        hidden_feats: int,
        out_feats: int,
        num_layers: int = 2,
        num_heads: int = 8,
        dropout: float = 0.6,
        *,
        input_dropout: float | None = None,
    ) -> None:
        widths = layer_widths(in_feats, hidden_feats, out_feats, num_layers)
        check_counts(num_heads=num_heads)
        rule = f"a multiple of the {num_heads} heads"
        require_setting(hidden_feats % num_heads == 0, "The hidden width", hidden_feats, rule)
        heads = [*[num_heads] * (num_layers - 1), 1]
        layers = (
            GATConv(before, after // count, count, attn_drop=dropout)
            for (before, after), count in zip(pairwise(widths), heads, strict=True)
        )
        super().__init__(in_feats, layers, dropout, input_dropout)

    def bind(self, graph: dgl.DGLGraph, feat: Tensor, edge_weight: Tensor | None) -> Convolve:
        graph, edge_weight = with_self_loops(graph, edge_weight)
        return lambda layer, h: layer(graph, h, edge_weight=edge_weight).flatten(1)


class GraphSAGE(LayerStack):
    """H ← H W + mean of the neighbours' H W′ + b. Edge weights multiply the neighbours' terms.

    With a `fanout`, each layer trains on that many sampled neighbours a node, under `dgl.seed`.
    """

    def __init__(
        self,
        in_feats: int,
        hidden_feats: int,
        out_feats: int,
        num_layers: int = 2,
        dropout: float = 0.5,
        *,
        input_dropout: float | None = None,
        fanout: int | None = None,
    ) -> None:
        widths = layer_widths(in_feats, hidden_feats, out_feats, num_layers)
        if fanout is not None:
            check_counts(fanout=fanout)
        layers = (SAGEConv(*sides, "mean") for sides in pairwise(widths))
        super().__init__(in_feats, layers, dropout, input_dropout)
        self.fanout = fanout

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for layer in self.layers:
            nn.init.zeros_(layer.fc_self.bias)  # SAGEConv's own reset leaves it as trained

    def bind(self, graph: dgl.DGLGraph, feat: Tensor, edge_weight: Tensor | None) -> Convolve:
        def convolve(layer: nn.Module, h: Tensor) -> Tensor:
            if self.fanout is None or not self.training:
                return layer(graph, h, edge_weight)
            sampled = dgl.sampling.sample_neighbors(graph, graph.nodes(), self.fanout)
            kept = None if edge_weight is None else edge_weight[sampled.edata[dgl.EID]]
            return layer(sampled, h, kept)

        return convolve
