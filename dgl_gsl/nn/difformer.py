"""DIFFormer: an encoder, layers of diffusion, and an output."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.checks import (
    check_finite_by,
    check_streaming,
)
from dgl_gsl.errors import DataError, SettingError, require_known, require_setting
from dgl_gsl.nn.accelerated import after_dropout, is_stock, mapped_by, normalise
from dgl_gsl.nn.arguments import check_counts, dropout_rates, edge_weight_of
from dgl_gsl.nn.difformer_conv import DIFFormerConv
from dgl_gsl.nn.label_encoder import label_encoder, labels_for
from dgl_gsl.nn.layer_input import per_layer
from dgl_gsl.nn.modes import evaluating, reset
from dgl_gsl.nn.profile_term import ProfileTerm
from dgl_gsl.ops.dropout import drop_node, dropout
from dgl_gsl.ops.kernels import Kernel
from dgl_gsl.ops.typed_edges import TypedEdges
from dgl_gsl.tasks import Task

Graph: TypeAlias = dgl.DGLGraph | Sequence[dgl.DGLGraph] | None
EdgeWeight: TypeAlias = Tensor | Sequence[Tensor] | None

_TAU = {"none": 0.7, "residual": 0.5}
_LONE_DIFFUSION_TIME = 0.4


class DIFFormer(nn.Module):
    """An encoder, layers of all-pair diffusion, and a linear output.

        Z = relu(LayerNorm(X W + b)),    Z ← DIFFormerConv(Z) for each layer,    out = Z W′ + b′

    After Wu, Yang, Zhao, He, Wipf and Yan, "DIFFormer: Scalable (Graph) Transformers Induced by
    Energy Constrained Diffusion" (ICLR 2023).

    Shapes: `feat` [N, in_feats] and `edge_weight` [E] to logits [N, out_feats].

    Edges keep their direction, and duplicates add up. A node's self-loop takes the place of the one
    that the model would add. In a batch of graphs, a node attends only within its own graph.

    `input_dropout` acts on the features, and `dropout` before the first layer and after the last.
    Between layers, its noise would grow with depth. `node_dropout` is DropNode, before the first.
    With `update="residual"`, `dropout` acts within each layer, and a LayerNorm follows the last.
    Given `attention_layers`, only so many last layers attend, and the others use the graph alone.

    A model `with_labels` takes the training labels as `known_labels=` in each call, with −1 for
    every other node. Training hides a random part of them; a shown one is its node's prediction.
    They are numbers [N, out_feats] with NaN if the model's `task` is a fitted `Regression`.

    A model with `num_edge_types` takes `typed_edges=` in each call, beside the graph. Its layers
    then hear the direction and the relation of each edge.

    A model `with_positions` takes `positions=node_positions(graph, feat)` in each call. They stand
    in for the queries and keys, which few labels cannot teach. A model that is built with
    `profiles=node_profiles(graph, feat)` adds a linear term in them to its logits, and takes the
    output nodes' rows of them in each call.

    `DIFFormerConv` describes `kernel`, `graph_term`, `slope` and `update`. The layers share a given
    `Kernel`. By default `tau` is 0.7, or 0.5 with the residual update. Where attention acts alone
    it is 0.4 / `num_layers`, as larger steps merge all nodes into their mean.

    >>> graph, feat = dgl.graph(([0, 1, 2], [1, 2, 0])), torch.randn(3, 5)
    >>> model = DIFFormer(5, 16, 2)
    >>> model(graph, feat).shape, model(None, feat).shape
    (torch.Size([3, 2]), torch.Size([3, 2]))
    """

    needs_dgl = False  # the graph may stay on the CPU, wherever the features are

    def __init__(
        self,
        in_feats: int,
        hidden_feats: int,
        out_feats: int,
        num_layers: int = 2,
        num_heads: int = 1,
        kernel: str | Kernel = "simple",
        dropout: float = 0.2,
        *,
        input_dropout: float | None = None,
        node_dropout: float = 0.0,
        graph_term: str = "gated",
        tau: float | None = None,
        slope: float = 1.0,
        with_positions: bool = False,
        profiles: Tensor | None = None,
        update: str = "none",
        attention_layers: int | None = None,
        with_labels: bool = False,
        task: Task | None = None,
        num_edge_types: int = 0,
    ) -> None:
        super().__init__()
        check_counts(
            in_feats=in_feats, hidden_feats=hidden_feats, out_feats=out_feats, num_layers=num_layers
        )
        self.dropout, self.input_dropout = dropout_rates(dropout, input_dropout)
        require_setting(0 <= node_dropout < 1, "node_dropout", node_dropout, "0 or more, below 1")
        require_known("update", update, _TAU)
        attending = num_layers if attention_layers is None else attention_layers
        check_counts(attention_layers=attending)
        self.in_feats, self.node_dropout = in_feats, node_dropout
        self.num_edge_types = num_edge_types
        self.encoder = nn.Linear(in_feats, hidden_feats)
        self.encoder_norm = nn.LayerNorm(hidden_feats)
        self.layers: Any = nn.ModuleList(
            DIFFormerConv(
                hidden_feats,
                hidden_feats,
                num_heads,
                kernel if index >= num_layers - attending else "none",
                graph_term=graph_term,
                tau=_TAU[update] if tau is None else tau,
                lone_tau=_LONE_DIFFUSION_TIME / num_layers if tau is None else tau,
                slope=slope,
                update=update,
                dropout=0.0 if update == "none" else dropout,
                num_edge_types=num_edge_types,
            )
            for index in range(num_layers)
        )
        self.with_positions = with_positions
        for layer in self.layers:
            unused = [layer.query, layer.key] if with_positions or layer.kernel is None else []
            if layer.kernel is None and layer.gate_logit is not None:
                unused.append(layer.gate_logit)
            for part in unused:
                part.requires_grad_(False)  # or DistributedDataParallel would wait for them
        self.output = nn.Linear(hidden_feats, out_feats)
        self.output_norm = None if update == "none" else nn.LayerNorm(hidden_feats)
        self.label_encoder = label_encoder(out_feats, hidden_feats, task) if with_labels else None
        self.profile_term = None if profiles is None else ProfileTerm(profiles, out_feats)

    def reset_parameters(self) -> None:
        reset(self.encoder, self.encoder_norm, self.output, self.profile_term, self.layers)
        reset(self.output_norm, self.label_encoder)

    def forward(
        self,
        graph: Graph,
        feat: Tensor,
        edge_weight: EdgeWeight = None,
        *,
        positions: Tensor | None = None,
        profiles: Tensor | None = None,
        known_labels: Tensor | None = None,
        typed_edges: TypedEdges | None = None,
        eweight: Tensor | None = None,
    ) -> Tensor:
        """With `graph=None`, attention works alone. `eweight` is GNNExplainer's `edge_weight`.

        Given a block for each layer, `edge_weight` has a tensor for each block, `feat` a row for
        each input node, and the result one for each output node.
        """
        weight = edge_weight_of(edge_weight, eweight)
        given = graph, feat, weight, positions, known_labels, typed_edges
        return self._logits(*self._states(*given), profiles)

    def embed(
        self,
        graph: Graph,
        feat: Tensor,
        edge_weight: EdgeWeight = None,
        *,
        positions: Tensor | None = None,
        known_labels: Tensor | None = None,
        typed_edges: TypedEdges | None = None,
        depth: int | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """The states Z [N, hidden_feats] after the first `depth` layers, by default all."""
        given = graph, feat, edge_weight, positions, known_labels, typed_edges
        return self._states(*given, depth, batch_size)[0]

    def _states(
        self,
        graph: Graph,
        feat: Tensor,
        edge_weight: EdgeWeight,
        positions: Tensor | None,
        known_labels: Tensor | None,
        typed_edges: TypedEdges | None,
        depth: int | None = None,
        batch_size: int | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """With the labels that this pass was shown."""
        self._check_positions(positions)
        inputs = per_layer(self, graph, feat, edge_weight, positions, typed_edges, batch_size)
        known = labels_for(self.label_encoder, known_labels, len(feat))
        z = after_dropout(self.encoder, feat, self.input_dropout, self.training)
        check_finite_by(z, feat)
        z = dropout(normalise(self.encoder_norm, z), self.dropout, self.training, relu=True)
        z = drop_node(z, self.node_dropout, self.training)
        if self.label_encoder is not None and known is not None:
            known = self.label_encoder.shown(known)
            z = z + self.label_encoder(known)
        for layer, given in list(zip(self.layers, inputs, strict=True))[:depth]:
            if is_stock(layer, DIFFormerConv):  # spared the checks, and the same Ã again
                z = layer.step(z, None, given.context)
            else:
                z = layer(given.graph, z, **given.keywords)
        return z, known

    def _logits(self, z: Tensor, shown: Tensor | None, profiles: Tensor | None) -> Tensor:
        if self.output_norm is None:
            logits = after_dropout(self.output, z, self.dropout, self.training)
        else:
            logits = mapped_by(self.output, normalise(self.output_norm, z))
        if self.profile_term is not None:
            logits = logits + self.profile_term(profiles, len(z))
        elif profiles is not None:
            raise SettingError("This model was built without profiles, so a call can take none.")
        if self.label_encoder is not None and shown is not None:
            return self.label_encoder.settle(logits[:, None], shown[: len(z)]).squeeze(1)
        return logits

    @torch.no_grad()
    def inference(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
        profiles: Tensor | None = None,
        known_labels: Tensor | None = None,
        typed_edges: TypedEdges | None = None,
        batch_size: int = 20_000,
    ) -> Tensor:
        """The logits of `forward` in evaluation mode, layer by layer and in little memory.

        Each layer sums the keys of all nodes, then passes over the edges: on the CPU, over those of
        `batch_size` nodes at a time. It runs on the device of the model and `feat`.
        """
        check_streaming(batch_size)
        with evaluating(self):
            given = graph, feat, edge_weight, positions, known_labels, typed_edges
            return self._logits(*self._states(*given, batch_size=batch_size), profiles)

    def attention(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        nodes: Tensor,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
        known_labels: Tensor | None = None,
        typed_edges: TypedEdges | None = None,
        layer: int = -1,
    ) -> Tensor:
        """How much each of `nodes` attends to every node in one layer: [len(nodes), N]."""
        count = len(self.layers)
        require_setting(-count <= layer < count, "layer", layer, f"from 0 to {count - 1}")
        given = graph, feat, edge_weight, positions, known_labels, typed_edges
        z, _ = self._states(*given, layer % count)
        return self.layers[layer].attention(graph, z, nodes, positions=positions)

    def _check_positions(self, positions: Tensor | None) -> None:
        if self.with_positions and positions is None:
            raise DataError(
                "This model was built with_positions, so each call needs "
                "positions=dgl_gsl.nn.node_positions(graph, feat)."
            )
        if positions is not None and not self.with_positions:
            raise SettingError("To give it positions, build the model with with_positions=True.")
