"""DIFFormer: one layer of diffusion between all pairs of nodes, and then the model."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.checks import (
    check_finite_by,
    check_model_input,
    check_node_ids,
    check_streaming,
    graph_sizes,
)
from dgl_gsl._runtime.stand_ins import mean_over_nodes
from dgl_gsl.errors import DataError, SettingError, require_known, require_setting
from dgl_gsl.nn.accelerated import after_dropout, diffuse_linearly, is_stock, normalise
from dgl_gsl.nn.arguments import check_counts, dropout_rates, edge_weight_of
from dgl_gsl.nn.layer_input import Context, Features, context_of, per_layer, split_features
from dgl_gsl.nn.modes import evaluating, reset
from dgl_gsl.nn.profile_term import ProfileTerm
from dgl_gsl.ops.attention import (
    GraphSizes,
    Positions,
    attention_rows,
    divide_by_row_sums,
    euler_step,
)
from dgl_gsl.ops.dropout import drop_node, dropout
from dgl_gsl.ops.kernels import Kernel, make_kernel

Graph: TypeAlias = dgl.DGLGraph | Sequence[dgl.DGLGraph] | None
EdgeWeight: TypeAlias = Tensor | Sequence[Tensor] | None

# The global mean grows with each layer and drowns the graph term unless it starts small.
_GATE_AT_START = 0.12
_TAU = 0.7
_LONE_DIFFUSION_TIME = 0.4


class DIFFormerConv(nn.Module):
    """A step of diffusion between all pairs of nodes, with the graph as an optional prior.

        Z ← LayerNorm((1 − τ) Z + τ M),    M averaged over the heads

        no graph:  M = D⁻¹ Ω V
        gated:     M = g D⁻¹ Ω V + (1 − g) Â V,  with g in (0, 1) learned
        sum:       M = D⁻¹ Ω V + Â V
        joint:     M = rownorm(Ω + Ã) V

    Ω is the `kernel` between queries and keys, and D holds its row sums. Ã and Â are the graph with
    self-loops, and its normalised form (`ops.propagation`). After Wu, Yang, Zhao, He, Wipf and Yan,
    "DIFFormer: Scalable (Graph) Transformers Induced by Energy Constrained Diffusion" (ICLR 2023).

    Queries and keys are learned maps of Z, or else the nodes' given `positions`. With positions,
    attention takes the values (V − their mean) / (slope · λ), where λ is the positions' largest
    variance. It then keeps the smoothest signal at full size, as Â does.

    Shapes: [N, in_feats] to [N, out_feats], with `edge_weight` [E]. With the simple kernel, time is
    O(N F² + E F) for each head.

    Args:
        in_feats: or the widths of the sources and of the destinations. Where one differs from
            `out_feats`, a linear map comes first.
        kernel: "simple" (linear time), "advanced" (quadratic time, linear memory), a `Kernel`, or
            "none", the ablation: M is then Â V, or V with no graph.
        graph_term: "gated", "sum" or "joint".
        tau: the step size τ.
        lone_tau: τ where attention acts alone: with no graph, or "joint". By default `tau`.
        slope: the simple kernel's slope, in (0, 1]. At 0.47 it is close to the advanced kernel.

    >>> graph = dgl.graph(([0, 1, 2], [1, 2, 0]))
    >>> DIFFormerConv(5, 8)(graph, torch.randn(3, 5)).shape
    torch.Size([3, 8])
    """

    def __init__(
        self,
        in_feats: int | tuple[int, int],
        out_feats: int,
        num_heads: int = 1,
        kernel: str | Kernel = "simple",
        *,
        graph_term: str = "gated",
        tau: float = 0.5,
        lone_tau: float | None = None,
        slope: float = 1.0,
    ) -> None:
        super().__init__()
        widths = in_feats if isinstance(in_feats, tuple) else (in_feats,)
        for width in widths:
            check_counts(in_feats=width, out_feats=out_feats, num_heads=num_heads)
        require_known("graph_term", graph_term, ("gated", "sum", "joint"))
        self.lone_tau = tau if lone_tau is None else lone_tau
        for name, size in (("tau", tau), ("lone_tau", self.lone_tau)):
            require_setting(0 < size < 1, name, size, "above 0 and below 1")
        self.in_feats, self.num_heads = in_feats, num_heads
        self.graph_term, self.tau = graph_term, tau
        resize = [nn.Identity() if n == out_feats else nn.Linear(n, out_feats) for n in widths]
        self.resize, self.resize_target = resize[0], resize[1] if len(resize) > 1 else None
        self.kernel = _kernel_of(kernel, slope)
        self.query = nn.Linear(out_feats, num_heads * out_feats)
        self.key = nn.Linear(out_feats, num_heads * out_feats)
        # V = Z + Z W: at W = 0, where it starts and where weight decay pulls it, depth is harmless.
        self.value_change = nn.Parameter(torch.empty(num_heads, out_feats, out_feats))
        self.gate_logit = nn.Parameter(torch.empty(())) if graph_term == "gated" else None
        self.norm = nn.LayerNorm(out_feats)
        self._start(*(part for part in self.children() if part is not self.kernel))

    def reset_parameters(self) -> None:
        self._start(*self.children())

    def _start(self, *parts: nn.Module) -> None:
        reset(*parts)
        nn.init.zeros_(self.value_change)
        if self.gate_logit is not None:
            nn.init.constant_(self.gate_logit, math.log(_GATE_AT_START / (1 - _GATE_AT_START)))

    def forward(
        self,
        graph: dgl.DGLGraph | None,
        feat: Features,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
        eweight: Tensor | None = None,
        batch_num_nodes: GraphSizes = None,
    ) -> Tensor:
        """Nodes attend only within their own graph of a batch. `eweight` is `edge_weight`.

        `HeteroGraphConv` hides a batch from its layers. Give them `batch_num_nodes`, through its
        `mod_kwargs`: that of the node type, or a pair (the sources', the destinations').

        On a block, or between two types of node, the destinations attend to all the sources. `feat`
        is then the sources' or a pair (sources', destinations'), and the result is the latter's.
        """
        source, target = split_features(graph, feat, self.in_feats)
        weight = edge_weight_of(edge_weight, eweight)
        context = context_of(graph, source, weight, positions, batch_num_nodes=batch_num_nodes)
        return self.step(source, target, context)

    def step(self, source: Tensor, target: Tensor | None, context: Context) -> Tensor:
        """`forward` on input that is already checked. With no `target`, it is the first sources."""
        z = self.resize(source)
        if self.resize_target is not None:
            own = self.resize_target(context.targets_of(source) if target is None else target)
        else:
            own = context.targets_of(z) if target is None else self.resize(target)
        return normalise(self.norm, self.diffuse(z, own, context).to(z.dtype))

    def diffuse(self, z: Tensor, own: Tensor, context: Context) -> Tensor:
        """(1 − τ) Z + τ M, from the sources' states `z` and the destinations' `own`."""
        adjacency, sizes, positions = context.adjacency, context.graph_sizes, context.positions
        is_joint = adjacency is not None and self.graph_term == "joint"
        tau = self.lone_tau if adjacency is None or is_joint else self.tau
        is_fusable = sizes is None and positions is None and not is_joint
        if is_fusable and is_stock(self, DIFFormerConv):
            fused = diffuse_linearly(self, z, own, adjacency, tau)
            if fused is not None:
                return fused

        value = self._by_head(z @ self.value_maps().flatten(0, 1).T)
        mean_value = value if self.num_heads == 1 else value.mean(dim=1, keepdim=True)
        if self.kernel is None:
            message = mean_value if adjacency is None else adjacency.propagate(mean_value)
            return torch.lerp(own, message.squeeze(1).to(own.dtype), tau)
        attended = value
        if positions is not None:  # the heads then share Ω
            value, scale = mean_value, self.kernel.slope * positions.variance
            attended = (value - mean_over_nodes(value)) / scale
        weighted, total = self.kernel(*self._query_and_key(z, own, positions), attended, sizes)
        of_attention, of_graph, neighbour_term = total.new_ones(()), total.new_zeros(()), own
        if adjacency is not None and is_joint:
            weighted = adjacency.multiply(value.to(weighted.dtype), plus=weighted)
            total = total + adjacency.degree
        elif adjacency is not None:
            of_attention, of_graph = self.shares()
            neighbour_term = adjacency.propagate(mean_value).squeeze(1)
        scale = divide_by_row_sums(of_attention, total)
        return euler_step(own, weighted, scale, neighbour_term, of_graph, tau)

    def value_maps(self) -> Tensor:
        """For each head, the map from Z to V: [H, F, F]."""
        change = self.value_change
        return change + torch.eye(change.shape[1], dtype=change.dtype, device=change.device)

    def shares(self) -> tuple[Tensor, Tensor]:
        """The weights of attention and of the graph in M."""
        if self.gate_logit is None:
            one = self.value_change.new_ones(())
            return one, one
        gate = self.gate_logit.sigmoid()
        return gate, 1 - gate

    def attention(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        nodes: Tensor,
        *,
        positions: Tensor | None = None,
    ) -> Tensor:
        """The rows of D⁻¹ Ω for `nodes`, averaged over the heads: [len(nodes), N]."""
        if self.kernel is None:
            raise SettingError('With kernel="none" there is no attention.')
        check_model_input(graph, feat, None, None)
        source, _ = split_features(graph, feat, self.in_feats)
        nodes = torch.as_tensor(nodes, device=feat.device).flatten()
        check_node_ids(nodes, len(feat), "nodes")
        context, z = context_of(graph, source, None, positions), self.resize(source)
        own = z if self.resize_target is None else self.resize_target(source)
        query, key = self._query_and_key(z, own, context.positions)
        sizes = None if graph is None else graph_sizes(graph)
        return attention_rows(self.kernel, query, key, nodes.long(), sizes).mean(dim=1)

    def _query_and_key(
        self, z: Tensor, own: Tensor, positions: Positions | None
    ) -> tuple[Tensor, Tensor]:
        if positions is not None:
            return positions.rows, positions.rows
        return self._by_head(self.query(own)), self._by_head(self.key(z))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.num_heads, -1))


class DIFFormer(nn.Module):
    """An encoder, layers of all-pair diffusion, and a linear output.

        Z = relu(LayerNorm(X W + b)),    Z ← DIFFormerConv(Z) for each layer,    out = Z W′ + b′

    After Wu, Yang, Zhao, He, Wipf and Yan, "DIFFormer: Scalable (Graph) Transformers Induced by
    Energy Constrained Diffusion" (ICLR 2023).

    Shapes: `feat` [N, in_feats] and `edge_weight` [E] to logits [N, out_feats].

    `input_dropout` acts on the features, and `dropout` before the first layer and after the last.
    Between layers, its noise would grow with depth. `node_dropout` is DropNode, before the first.

    A model `with_positions` takes `positions=node_positions(graph, feat)` in each call. They stand
    in for the queries and keys, which few labels cannot teach. A model that is built with
    `profiles=node_profiles(graph, feat)` adds a linear term in them to its logits, and takes the
    output nodes' rows of them in each call.

    `DIFFormerConv` describes `kernel`, `graph_term` and `slope`; the layers share a given `Kernel`.
    By default `tau` is 0.7. Where attention acts alone it is 0.4 / `num_layers`, as larger steps
    merge all nodes into their mean.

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
    ) -> None:
        super().__init__()
        check_counts(
            in_feats=in_feats, hidden_feats=hidden_feats, out_feats=out_feats, num_layers=num_layers
        )
        self.dropout, self.input_dropout = dropout_rates(dropout, input_dropout)
        require_setting(0 <= node_dropout < 1, "node_dropout", node_dropout, "0 or more, below 1")
        self.in_feats, self.node_dropout = in_feats, node_dropout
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
            for unused in (layer.query, layer.key) if with_positions or kernel == "none" else ():
                unused.requires_grad_(False)  # or DistributedDataParallel would wait for them
        self.output = nn.Linear(hidden_feats, out_feats)
        self.profile_term = None if profiles is None else ProfileTerm(profiles, out_feats)

    def reset_parameters(self) -> None:
        reset(self.encoder, self.encoder_norm, self.output, self.profile_term, self.layers)

    def forward(
        self,
        graph: Graph,
        feat: Tensor,
        edge_weight: EdgeWeight = None,
        *,
        positions: Tensor | None = None,
        profiles: Tensor | None = None,
        eweight: Tensor | None = None,
    ) -> Tensor:
        """With `graph=None`, attention works alone. `eweight` is GNNExplainer's `edge_weight`.

        Given a block for each layer, `edge_weight` has a tensor for each block, `feat` a row for
        each input node, and the result one for each output node.
        """
        z = self.embed(graph, feat, edge_weight_of(edge_weight, eweight), positions=positions)
        return self._logits(z, profiles)

    def embed(
        self,
        graph: Graph,
        feat: Tensor,
        edge_weight: EdgeWeight = None,
        *,
        positions: Tensor | None = None,
        depth: int | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """The states Z [N, hidden_feats] after the first `depth` layers, by default all."""
        self._check_positions(positions)
        inputs = per_layer(self, graph, feat, edge_weight, positions, batch_size)
        z = after_dropout(self.encoder, feat, self.input_dropout, self.training)
        check_finite_by(z, feat)
        z = dropout(normalise(self.encoder_norm, z), self.dropout, self.training, relu=True)
        z = drop_node(z, self.node_dropout, self.training)
        for layer, given in list(zip(self.layers, inputs, strict=True))[:depth]:
            if is_stock(layer, DIFFormerConv):  # spared the checks, and the same Ã again
                z = layer.step(z, None, given.context)
            else:
                z = layer(given.graph, z, **given.keywords)
        return z

    def _logits(self, z: Tensor, profiles: Tensor | None) -> Tensor:
        logits = after_dropout(self.output, z, self.dropout, self.training)
        if self.profile_term is not None:
            return logits + self.profile_term(profiles, len(z))
        if profiles is not None:
            raise SettingError("This model was built without profiles, so a call can take none.")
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
        batch_size: int = 20_000,
    ) -> Tensor:
        """The logits of `forward` in evaluation mode, on the CPU and in little memory.

        Each layer sums the keys of all nodes, then passes over `batch_size` nodes' edges at a time.
        """
        check_streaming(feat, batch_size)
        with evaluating(self):
            z = self.embed(graph, feat, edge_weight, positions=positions, batch_size=batch_size)
            return self._logits(z, profiles)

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

    def _check_positions(self, positions: Tensor | None) -> None:
        if self.with_positions and positions is None:
            raise DataError(
                "This model was built with_positions, so each call needs "
                "positions=dgl_gsl.nn.node_positions(graph, feat)."
            )
        if positions is not None and not self.with_positions:
            raise SettingError("To give it positions, build the model with with_positions=True.")


def _kernel_of(kernel: str | Kernel, slope: float) -> Kernel | None:
    if isinstance(kernel, Kernel):
        require_setting(slope == 1, "slope", slope, "left at 1 with a Kernel, which has its own")
        return kernel
    require_setting(isinstance(kernel, str), "kernel", kernel, "a name or an instance of Kernel")
    require_known("kernel", kernel, ("simple", "advanced", "none"))
    return None if kernel == "none" else make_kernel(kernel, slope)
