"""DIFFormer: an encoder, layers of all-pair diffusion, and a linear output.

    Z = relu(LayerNorm(X W + b)),    Z ← DIFFormerConv(Z) for each layer,    out = Z W′ + b′

After Wu, Yang, Zhao, He, Wipf and Yan (ICLR 2023). With the simple kernel, time is
O(N F² + E F) for each layer and head.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._cpu.layer_norm import layer_norm
from dgl_gsl._runtime.checks import check_block_input, check_model_input, check_streaming
from dgl_gsl.errors import DataError, SettingError, require_setting
from dgl_gsl.nn.arguments import check_counts, dropout_rates
from dgl_gsl.nn.difformer_conv import DIFFormerConv, checked_positions, graph_sizes
from dgl_gsl.nn.profile_term import ProfileTerm
from dgl_gsl.ops.attention import Positions
from dgl_gsl.ops.dropout import dropout, dropout_linear, dropout_rows, encode_features
from dgl_gsl.ops.propagation import adjacency_of
from dgl_gsl.ops.streaming import streamed_adjacency_of

Graph: TypeAlias = dgl.DGLGraph | Sequence[dgl.DGLGraph] | None

_TAU = 0.7
_LONE_DIFFUSION_TIME = 0.4


class DIFFormer(nn.Module):
    """`input_dropout` acts on the features, and `dropout` before the first layer and after the
    last. Between layers, its noise would grow with depth. `node_dropout` silences whole nodes
    before the first layer, so that their neighbours must speak for them.

    A model `with_positions` takes `positions=node_positions(graph, feat)` in each call. They stand
    in for the queries and keys, which few labels cannot teach. A model that is built with
    `profiles=node_profiles(graph, feat)` adds a linear term in them to its logits, and takes the
    output nodes' rows of them in each call.

    `DIFFormerConv` describes `kernel`, `graph_term` and `slope`. By default `tau` is 0.7. Where
    attention acts alone it is 0.4 / `num_layers`, as larger steps merge all nodes into their mean.
    """

    needs_dgl = False  # it reads only the edge list, so the graph may stay on the CPU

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
        node_dropout: float = 0.0,
        graph_term: str = "gated",
        tau: float | None = None,
        slope: float = 1.0,
        with_positions: bool = False,
        profiles: Tensor | None = None,
    ) -> None:
        super().__init__()
        check_counts(
            in_feats=in_feats, hidden_feats=hidden_feats, out_feats=out_feats, num_layers=num_layers
        )
        self.dropout, self.input_dropout = dropout_rates(dropout, input_dropout)
        require_setting(0 <= node_dropout < 1, "node_dropout", node_dropout, "0 or more, below 1")
        self.node_dropout = node_dropout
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
        self.with_positions = with_positions
        for layer in self.layers:
            for unused in (layer.query, layer.key) if with_positions else ():
                unused.requires_grad_(False)  # or DistributedDataParallel would wait for them
        self.output = nn.Linear(hidden_feats, out_feats)
        self.profile_term = None if profiles is None else ProfileTerm(profiles, out_feats)

    def reset_parameters(self) -> None:
        for part in (self.encoder, self.encoder_norm, self.output, self.profile_term):
            if part is not None:
                part.reset_parameters()
        for layer in self.layers:
            layer.reset_parameters()

    def forward(
        self,
        graph: Graph,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
        profiles: Tensor | None = None,
    ) -> Tensor:
        """Logits [N, out_feats]. With `graph=None`, attention works alone.

        Given a block for each layer, `feat` has a row for each input node, and the result one for
        each output node.
        """
        z = self.embed(graph, feat, edge_weight, positions=positions)
        return self._logits(z, profiles, self.training)

    @torch.no_grad()
    def inference(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
        profiles: Tensor | None = None,
        batch_size: int = 20_000,
    ) -> Tensor:
        """The logits of `forward` in evaluation mode, on the CPU and in little memory.

        Each layer sums the keys of all nodes, then passes over `batch_size` nodes' edges at a time.
        """
        check_model_input(graph, feat, edge_weight, self.encoder.in_features)
        check_streaming(feat, batch_size)
        adjacency = (
            None if graph is None else streamed_adjacency_of(graph, edge_weight, feat, batch_size)
        )
        z, places = self._encode(feat, False), self._positions(positions, graph, feat)
        for layer in self.layers:
            z = layer.step(z, adjacency, graph_sizes(graph), places)
        return self._logits(z, profiles, False)

    def embed(
        self,
        graph: Graph,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
        depth: int | None = None,
    ) -> Tensor:
        """The states Z [N, hidden_feats] after the first `depth` layers, by default all."""
        places = self._positions(positions, graph, feat)
        if isinstance(graph, list | tuple):
            check_block_input(graph, len(self.layers), feat, edge_weight, self.encoder.in_features)
            z = self._encode(feat, self.training)
            for layer, block in list(zip(self.layers, graph, strict=True))[:depth]:
                z = layer.step_on_block(z, block)
            return z
        check_model_input(graph, feat, edge_weight, self.encoder.in_features)
        adjacency = None if graph is None else adjacency_of(graph, edge_weight, like=feat)
        z = self._encode(feat, self.training)
        for layer in list(self.layers)[:depth]:
            z = layer.step(z, adjacency, graph_sizes(graph), places)
        return z

    def attention(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        nodes: Tensor,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
        layer: int = -1,
    ) -> Tensor:
        """How much each of `nodes` attends to every node in one layer: [len(nodes), N]."""
        count = len(self.layers)
        require_setting(-count <= layer < count, "layer", layer, f"from 0 to {count - 1}")
        z = self.embed(graph, feat, edge_weight, positions=positions, depth=layer % count)
        return self.layers[layer].attention(graph, z, nodes, positions=positions)

    def _positions(self, positions: Tensor | None, graph: Graph, feat: Tensor) -> Positions | None:
        if self.with_positions and positions is None:
            raise DataError(
                "This model was built with_positions, so each call needs "
                "positions=dgl_gsl.nn.node_positions(graph, feat)."
            )
        if positions is not None and not self.with_positions:
            raise SettingError("To give it positions, build the model with with_positions=True.")
        return checked_positions(positions, graph, feat)

    def _encode(self, feat: Tensor, with_dropout: bool) -> Tensor:
        z = encode_features(feat, self.encoder.weight, self.input_dropout, with_dropout)
        z = layer_norm(z, self.encoder_norm, shift=self.encoder.bias)
        z = dropout(z, self.dropout, with_dropout, relu=True)
        return dropout_rows(z, self.node_dropout, with_dropout)

    def _logits(self, z: Tensor, profiles: Tensor | None, with_dropout: bool) -> Tensor:
        weight, bias = self.output.weight, self.output.bias
        logits = dropout_linear(z, weight, self.dropout, with_dropout, bias=bias)
        if self.profile_term is not None:
            return logits + self.profile_term(profiles, len(z))
        if profiles is not None:
            raise SettingError("This model was built without profiles, so a call can take none.")
        return logits
