"""DIFFormer: an encoder, layers of all-pair diffusion, and a linear output.

    Z = relu(LayerNorm(X W + b)),    Z ← DIFFormerConv(Z) for each layer,    out = Z W′ + b′

After Wu, Yang, Zhao, He, Wipf and Yan (ICLR 2023). With the simple kernel, time is
O(N F² + E F) for each layer and head.
"""

from typing import Any

import dgl
from torch import Tensor, nn

from dgl_gsl.errors import require_setting
from dgl_gsl.nn.arguments import check_counts, dropout_rates
from dgl_gsl.nn.difformer_conv import DIFFormerConv, graph_sizes
from dgl_gsl.ops.checks import check_model_input
from dgl_gsl.ops.dropout import dropout, dropout_linear, encode_features
from dgl_gsl.ops.layer_norm import layer_norm
from dgl_gsl.ops.propagation import adjacency_of

_TAU = 0.7
_LONE_DIFFUSION_TIME = 0.4


class DIFFormer(nn.Module):
    """`input_dropout` acts on the features, and `dropout` before the first layer and after the
    last. Between layers, its noise would grow with depth.

    `DIFFormerConv` describes `kernel`, `graph_term` and `slope`. By default `tau` is 0.7. Where
    attention acts alone it is 0.4 / `num_layers`, as larger steps merge all nodes into their mean.
    """

    def __init__(
        self,
        in_feats: int,
        hidden_feats: int,
        out_feats: int,
        num_layers: int = 2,
        num_heads: int = 1,
        kernel: str = "simple",
        dropout: float = 0.2,
        *,
        input_dropout: float | None = None,
        graph_term: str = "gated",
        tau: float | None = None,
        slope: float = 1.0,
    ) -> None:
        super().__init__()
        check_counts(
            in_feats=in_feats, hidden_feats=hidden_feats, out_feats=out_feats, num_layers=num_layers
        )
        self.dropout, self.input_dropout = dropout_rates(dropout, input_dropout)
        self.encoder = nn.Linear(in_feats, hidden_feats)
        self.encoder_norm = nn.LayerNorm(hidden_feats)
        self.layers: Any = nn.ModuleList(
            DIFFormerConv(
                hidden_feats,
                hidden_feats,
                num_heads,
                kernel,
                graph_term=graph_term,
                tau=_TAU if tau is None else tau,
                lone_tau=_LONE_DIFFUSION_TIME / num_layers if tau is None else tau,
                slope=slope,
            )
            for _ in range(num_layers)
        )
        self.output = nn.Linear(hidden_feats, out_feats)

    def reset_parameters(self) -> None:
        for part in (self.encoder, self.encoder_norm, self.output):
            part.reset_parameters()
        for layer in self.layers:
            layer.reset_parameters()

    def forward(
        self, graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Logits [N, out_feats]. With `graph=None`, attention works alone."""
        z = self.embed(graph, feat, edge_weight)
        weight, bias = self.output.weight, self.output.bias
        return dropout_linear(z, weight, self.dropout, self.training, bias=bias)

    def embed(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        depth: int | None = None,
    ) -> Tensor:
        """The states Z [N, hidden_feats] after the first `depth` layers, by default all."""
        check_model_input(graph, feat, edge_weight, self.encoder.in_features)
        adjacency = None if graph is None else adjacency_of(graph, edge_weight, like=feat)
        z = encode_features(feat, self.encoder.weight, self.input_dropout, self.training)
        z = layer_norm(z, self.encoder_norm, shift=self.encoder.bias)
        z = dropout(z, self.dropout, self.training, relu=True)
        for layer in list(self.layers)[:depth]:
            z = layer.step(z, adjacency, graph_sizes(graph))
        return z

    def attention(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        nodes: Tensor,
        edge_weight: Tensor | None = None,
        *,
        layer: int = -1,
    ) -> Tensor:
        """How much each of `nodes` attends to every node in one layer: [len(nodes), N]."""
        count = len(self.layers)
        require_setting(-count <= layer < count, "layer", layer, f"from 0 to {count - 1}")
        z = self.embed(graph, feat, edge_weight, depth=layer % count)
        return self.layers[layer].attention(graph, z, nodes)
