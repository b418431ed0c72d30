"""GCN, GAT, GraphSAGE and an MLP: one stack of layers, with DGL's convolutions in it.

GCN and GAT add the self-loops that are missing; a graph that has them all saves that work on every
call. In the equations, the edge j → i has the weight Aᵢⱼ ≥ 0, which is 1 unless given.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import dgl
import torch
import torch.nn.functional as F
from dgl.nn import GATConv, GraphConv, SAGEConv
from torch import Tensor, nn

from dgl_gsl._runtime.checks import check_block_input, check_model_input
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.precision import negligible_weight
from dgl_gsl.errors import require_setting
from dgl_gsl.nn.arguments import check_counts, dropout_rates, edge_weight_of, layer_widths
from dgl_gsl.nn.modes import reset
from dgl_gsl.ops.blocks import normalised_block
from dgl_gsl.ops.devices import with_edges
from dgl_gsl.ops.dropout import dropout
from dgl_gsl.ops.propagation import adjacency_of, with_self_loops

Convolve = Callable[[Any, Tensor], Tensor]
EdgeWeights = Tensor | Sequence[Tensor] | None

_HALF = torch.float16, torch.bfloat16


class LayerStack(nn.Module):
    """H ← σ(layer(graph, dropout(H))) for each layer, with no σ after the last.

    A call takes one of these, and `eweight=` is another name for `edge_weight`:

        graph                     feat               edge_weight            result
        a graph, or None          (N, in_feats)      (E,)                   (N, out_feats)
        a block for each layer    (N_src, in_feats)  an (E,) for each block (N_dst, out_feats)

    N_src counts the first block's sources, and N_dst the last block's destinations, as in the
    mini-batches of Hamilton et al. (2017). A subclass supplies the layers and `bind`.

    >>> graph, model = dgl.graph(([0, 1, 2], [1, 2, 0])), GraphSAGE(4, 8, 3)
    >>> sampler = dgl.dataloading.NeighborSampler([5, 5])
    >>> sources, _, blocks = sampler.sample_blocks(graph, torch.tensor([0]))
    >>> model(blocks, torch.randn(3, 4)[sources]).shape
    torch.Size([1, 3])
    """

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
        reset(self.layers)

    @eager
    def forward(
        self,
        graph: dgl.DGLGraph | Sequence[dgl.DGLGraph] | None,
        feat: Tensor,
        edge_weight: EdgeWeights = None,
        *,
        eweight: EdgeWeights = None,
    ) -> Tensor:
        edge_weight = edge_weight_of(edge_weight, eweight)
        if edge_weight is not None and isinstance(feat, Tensor) and feat.dtype in _HALF:
            feat = feat.to(next(self.parameters()).dtype)  # as from an earlier layer under autocast
        convolutions = self._bind_each_layer(graph, feat, edge_weight)
        # DGL's weighted passes refuse the mixed types of autocast.
        with (
            nullcontext()
            if edge_weight is None
            else torch.autocast(feat.device.type, enabled=False)
        ):
            h = convolutions[0](self.layers[0], dropout(feat, self.input_dropout, self.training))
            for convolve, layer in list(zip(convolutions, self.layers, strict=True))[1:]:
                h = convolve(layer, dropout(self.activation(h), self.dropout, self.training))
        return h

    def bind(
        self, graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None
    ) -> Convolve:
        """How to apply one of the layers on this graph or block."""
        raise NotImplementedError

    def _bind_each_layer(self, graph: Any, feat: Tensor, edge_weight: Any) -> list[Convolve]:
        def bind(graph: dgl.DGLGraph | None, weight: Tensor | None) -> Convolve:
            return self.bind(graph, feat, None if weight is None else weight.flatten().to(feat))

        count = len(self.layers)
        if not isinstance(graph, list | tuple):
            check_model_input(graph, feat, edge_weight, self.in_feats)
            return [bind(graph, edge_weight)] * count
        weights = check_block_input(graph, count, feat, edge_weight, self.in_feats)
        return list(map(bind, graph, weights))


class MLP(LayerStack):
    """The multilayer perceptron, which ignores the edges.

    H ← H W + b, after Rumelhart et al. (1986).
    Shapes: (N, in_feats) to (N, out_feats), or on blocks as in `LayerStack`.

    >>> MLP(4, 8, 2)(None, torch.randn(3, 4)).shape
    torch.Size([3, 2])
    """

    needs_dgl = False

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

    def bind(
        self, graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None
    ) -> Convolve:
        if graph is None or not graph.is_block:
            return lambda layer, h: layer(h)
        return lambda layer, h: layer(h[: graph.num_dst_nodes()])


class GCN(LayerStack):
    """The graph convolutional network.

    H ← Â H W + b, with Â = D̃^-½ (A + I) D̃^-½ as in `ops.propagation` and `ops.blocks`.

    Kipf and Welling (2017), "Semi-supervised classification with graph convolutional networks".
    Shapes: (N, in_feats) to (N, out_feats), or on blocks as in `LayerStack`.

    >>> graph = dgl.graph(([0, 1, 2], [1, 2, 0]))
    >>> GCN(4, 8, 2)(graph, torch.randn(3, 4), torch.rand(3)).shape
    torch.Size([3, 2])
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
    ) -> None:
        widths = layer_widths(in_feats, hidden_feats, out_feats, num_layers)
        layers = (GraphConv(*sides, norm="none") for sides in pairwise(widths))
        super().__init__(in_feats, layers, dropout, input_dropout)

    def bind(
        self, graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None
    ) -> Convolve:
        graph = _or_edgeless(graph, feat)
        if graph.is_block:
            # GraphConv sums with these weights, so that the layer itself still runs.
            block, weight = normalised_block(graph, edge_weight, like=feat)
            return lambda layer, h: layer(block, h, edge_weight=weight.to(h.dtype))
        # GraphConv's own normalisation counts edges, whatever they weigh.
        graph, edge_weight = with_self_loops(graph, edge_weight)
        scale = adjacency_of(graph, edge_weight, like=feat).inverse_root_degree[:, 0].to(feat)
        return lambda layer, h: torch.addcmul(
            layer.bias, scale, layer(graph, scale * h, edge_weight=edge_weight) - layer.bias
        )


class GAT(LayerStack):
    """The graph attention network.

    hᵢ ← Σⱼ Aᵢⱼ αᵢⱼ W hⱼ + b, with αᵢⱼ = softmaxⱼ LeakyReLU(aᵀ [W hᵢ ‖ W hⱼ]) for each head.

    j runs over i itself and the edges into i. An edge of weight 0 is absent, and takes no share of
    the softmax. Hidden layers join `num_heads` heads into `hidden_feats` columns; the last has one.

    Veličković et al. (2018), "Graph attention networks".
    Shapes: (N, in_feats) to (N, out_feats), or on blocks as in `LayerStack`.

    >>> graph = dgl.graph(([0, 1, 2], [1, 2, 0]))
    >>> GAT(4, 8, 2, num_heads=4)(graph, torch.randn(3, 4)).shape
    torch.Size([3, 2])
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

    def bind(
        self, graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None
    ) -> Convolve:
        graph, edge_weight = _without_zero_edges(_or_edgeless(graph, feat), edge_weight)
        graph, edge_weight = with_self_loops(graph, edge_weight)
        return lambda layer, h: layer(graph, h, edge_weight=edge_weight).flatten(1)


class GraphSAGE(LayerStack):
    """GraphSAGE with the mean aggregator.

    hᵢ ← W hᵢ + W′ meanⱼ(Aᵢⱼ hⱼ) + b, where j runs over the edges into i.

    An edge of weight 0 is absent, and takes no share of the mean or of the sample. With a `fanout`,
    each layer trains on that many sampled neighbours a node, under `dgl.seed`. Blocks are already
    sampled, and are used whole.

    Hamilton et al. (2017), "Inductive representation learning on large graphs".
    Shapes: (N, in_feats) to (N, out_feats), or on blocks as in `LayerStack`.

    >>> graph = dgl.graph(([0, 1, 2], [1, 2, 0]))
    >>> GraphSAGE(4, 8, 2, fanout=5)(graph, torch.randn(3, 4)).shape
    torch.Size([3, 2])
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

    def bind(
        self, graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None
    ) -> Convolve:
        present, weight = _without_zero_edges(_or_edgeless(graph, feat), edge_weight)

        def convolve(layer: nn.Module, h: Tensor) -> Tensor:
            if self.fanout is None or not self.training or present.is_block:
                return layer(present, h, weight)
            sampled = dgl.sampling.sample_neighbors(present, present.nodes(), self.fanout)
            kept = None if weight is None else weight[sampled.edata[dgl.EID]]
            return layer(sampled, h, kept)

        return convolve


def _or_edgeless(graph: dgl.DGLGraph | None, feat: Tensor) -> dgl.DGLGraph:
    return dgl.graph(([], []), num_nodes=len(feat), device=feat.device) if graph is None else graph


def _without_zero_edges(
    graph: dgl.DGLGraph, weight: Tensor | None
) -> tuple[dgl.DGLGraph, Tensor | None]:
    if weight is None or (is_present := weight > negligible_weight(weight.dtype)).all():
        return graph, weight
    ends = (ids[is_present.to(graph.device)] for ids in graph.edges())
    return with_edges(graph, *ends), weight[is_present]
