"""One layer of DIFFormer: diffusion between all pairs of nodes."""

import math

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.checks import (
    check_edge_weight,
    check_model_input,
    check_node_ids,
    graph_sizes,
)
from dgl_gsl._runtime.stand_ins import mean_over_nodes
from dgl_gsl.errors import SettingError, require_known, require_setting
from dgl_gsl.nn.accelerated import (
    diffuse_by_positions,
    diffuse_fused,
    is_stock,
    mapped_by,
    normalise,
)
from dgl_gsl.nn.arguments import check_counts, dropout_rates, edge_weight_of
from dgl_gsl.nn.kernel_checks import check_kernel
from dgl_gsl.nn.layer_input import Context, Features, context_of, split_features
from dgl_gsl.nn.modes import reset
from dgl_gsl.nn.typed_messages import typed_messages
from dgl_gsl.ops.attention import (
    GraphSizes,
    Positions,
    attention_rows,
    divide_by_row_sums,
)
from dgl_gsl.ops.dropout import add_dropped, linear
from dgl_gsl.ops.kernels import Kernel, make_kernel
from dgl_gsl.ops.propagation import Adjacency
from dgl_gsl.ops.typed_edges import TypedEdges

# The global mean grows with each layer and drowns the graph term unless it starts small.
_GATE_AT_START = 0.12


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

    Under "joint" a row of Ω sums to about N, so on a large graph Ã hardly counts.

    With `update="residual"`, the layer also learns the method's h, and trains at any depth:

        Z ← Z + 2 dropout(relu((1 − τ) (U W + b) + τ M)),   with U = LayerNorm(Z), and M from U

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
        update: "none" for the published layer, or "residual".
        dropout: the rate within the residual update.
        num_edge_types: if not 0, each call takes `typed_edges`, and M gains their `TypedMessages`.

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
        update: str = "none",
        dropout: float = 0.0,
        num_edge_types: int = 0,
    ) -> None:
        super().__init__()
        widths = in_feats if isinstance(in_feats, tuple) else (in_feats,)
        for width in widths:
            check_counts(in_feats=width, out_feats=out_feats, num_heads=num_heads)
        require_known("graph_term", graph_term, ("gated", "sum", "joint"))
        require_known("update", update, ("none", "residual"))
        require_setting(update != "none" or not dropout, "dropout", dropout, "0 with no update")
        self.dropout, _ = dropout_rates(dropout, None)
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
        # The residual update keeps Z by itself, and there V = Z W.
        self.value_change = nn.Parameter(torch.empty(num_heads, out_feats, out_feats))
        self.gate_logit = nn.Parameter(torch.empty(())) if graph_term == "gated" else None
        self.norm = nn.LayerNorm(out_feats)
        self.own_map = nn.Linear(out_feats, out_feats) if update == "residual" else None
        self.num_edge_types, self.typed = num_edge_types, typed_messages(out_feats, num_edge_types)
        self._start(*(part for part in self.children() if part is not self.kernel))

    def reset_parameters(self) -> None:
        self._start(*self.children())

    def _start(self, *parts: nn.Module) -> None:
        reset(*parts)
        if self.own_map is None:
            nn.init.zeros_(self.value_change)
        else:
            bound = self.value_change.shape[1] ** -0.5
            nn.init.uniform_(self.value_change, -bound, bound)
        if self.gate_logit is not None:
            nn.init.constant_(self.gate_logit, math.log(_GATE_AT_START / (1 - _GATE_AT_START)))

    def forward(
        self,
        graph: dgl.DGLGraph | None,
        feat: Features,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
        typed_edges: TypedEdges | None = None,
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
        check_edge_weight(weight, graph)
        typed = typed_edges, self.num_edge_types
        context = context_of(graph, source, weight, positions, None, batch_num_nodes, *typed)
        return self.step(source, target, context)

    def step(self, source: Tensor, target: Tensor | None, context: Context) -> Tensor:
        """`forward` on input that is already checked. With no `target`, it is the first sources."""
        z = self.resize(source)
        if self.resize_target is not None:
            own = self.resize_target(context.targets_of(source) if target is None else target)
        else:
            own = context.targets_of(z) if target is None else self.resize(target)
        if self.own_map is None:
            return normalise(self.norm, self._with_types(z, own, context).to(z.dtype))
        u = normalise(self.norm, z)
        is_among_sources = target is None and self.resize_target is None
        own_u = context.targets_of(u) if is_among_sources else normalise(self.norm, own)
        mapped, gain = mapped_by(self.own_map, own_u), 2.0  # at τ = ½, each term has its full size
        is_local = self.kernel is None and self.typed is None and context.adjacency is not None
        if is_local and is_stock(self, DIFFormerConv):
            # The ReLU lets 1 − τ through, which saves a pass over the rows.
            update = self._plus_graph_term(mapped, u, context.adjacency, self.tau / (1 - self.tau))
            gain *= 1 - self.tau
        else:
            update = self._with_types(u, mapped, context)
        return add_dropped(own, update, self.dropout, self.training, gain)

    def _with_types(self, z: Tensor, own: Tensor, context: Context) -> Tensor:
        diffused = self.diffuse(z, own, context)
        if self.typed is None:
            return diffused
        return diffused.add(self.typed(context.typed, z[:, None])[:, 0], alpha=self.tau)

    def diffuse(self, z: Tensor, own: Tensor, context: Context) -> Tensor:
        """(1 − τ) Z + τ M, from the sources' states `z` and the destinations' `own`."""
        adjacency, sizes, positions = context.adjacency, context.graph_sizes, context.positions
        is_joint = adjacency is not None and self.graph_term == "joint"
        is_joint = is_joint and (self.kernel is not None or self.own_map is None)
        tau = self.lone_tau if adjacency is None or is_joint else self.tau
        if self.kernel is None:
            return self._plus_graph_term((1 - tau) * own, z, adjacency, tau)
        if not is_joint and is_stock(self, DIFFormerConv):
            if positions is None:
                fused = diffuse_fused(self, z, own, adjacency, sizes, tau)
            else:
                fused = diffuse_by_positions(self, z, own, adjacency, positions, tau)
            if fused is not None:
                return fused

        value = self._by_head(linear(z, self.value_maps().flatten(0, 1)))
        mean_value = value if self.num_heads == 1 else value.mean(dim=1, keepdim=True)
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
        attended = (weighted * divide_by_row_sums(of_attention, total)).mean(dim=1)
        return (1 - tau) * own + tau * attended.addcmul(of_graph, neighbour_term)

    def _plus_graph_term(
        self, start: Tensor, z: Tensor, adjacency: Adjacency | None, weight: float
    ) -> Tensor:
        """`start` + `weight` · Â V, or V with no graph."""
        value = linear(z, weight * self.value_maps().mean(dim=0)).to(start.dtype)
        if adjacency is None:
            return start + value
        return adjacency.propagate(value[:, None], start[:, None]).squeeze(1)

    def value_maps(self) -> Tensor:
        """For each head, the map from Z to V: [H, F, F]."""
        change = self.value_change
        if self.own_map is not None:
            return change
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
        if self.own_map is not None:
            z, own = self.norm(z), self.own_map(self.norm(own))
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


def _kernel_of(kernel: str | Kernel, slope: float) -> Kernel | None:
    if isinstance(kernel, Kernel):
        check_kernel(kernel)
        require_setting(slope == 1, "slope", slope, "left at 1 with a Kernel, which has its own")
        return kernel
    require_setting(isinstance(kernel, str), "kernel", kernel, "a name or an instance of Kernel")
    require_known("kernel", kernel, ("simple", "advanced", "none"))
    return None if kernel == "none" else make_kernel(kernel, slope)
