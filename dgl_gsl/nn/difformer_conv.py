"""One DIFFormer layer: a step of diffusion between all pairs of nodes.

    Z ← LayerNorm((1 − τ) Z + τ M),    M averaged over the heads

    no graph:  M = D⁻¹ Ω V
    gated:     M = g D⁻¹ Ω V + (1 − g) Â V,  with g in (0, 1) learned
    sum:       M = D⁻¹ Ω V + Â V
    joint:     M = rownorm(Ω + Ã) V

Ω is the kernel between queries and keys (`ops.kernels`), and D holds its row sums. Ã and Â are
the graph with self-loops, and its normalised form (`ops.propagation`).

Queries and keys are learned maps of Z, or else the nodes' given positions. With
positions, attention takes the values (V − their mean) / (slope · λ), where λ is the positions'
largest variance. It then keeps the smoothest signal at full size, as Â does.
"""

import math
from collections.abc import Callable

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._cpu.key_sums import key_sums
from dgl_gsl._cpu.layer_norm import layer_norm
from dgl_gsl._cpu.linear_attention import apply_linear_attention
from dgl_gsl._cpu.row_mix import row_mix
from dgl_gsl._runtime.checks import (
    check_block_input,
    check_model_input,
    check_node_ids,
    check_positions,
)
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl._runtime.workers import require_own_nodes_only
from dgl_gsl.errors import SettingError, require_known, require_setting
from dgl_gsl.nn.arguments import check_counts
from dgl_gsl.ops.attention import Positions, attention_rows, attention_sums, divide_by_row_sums
from dgl_gsl.ops.blocks import block_matrix
from dgl_gsl.ops.kernels import Kernel, SimpleKernel, make_kernel
from dgl_gsl.ops.propagation import Adjacency, adjacency_of

# The global mean grows with each layer and drowns the graph term unless it starts small.
_GATE_AT_START = 0.12


class DIFFormerConv(nn.Module):
    """Args:
    kernel: "simple" (linear time), "advanced" (quadratic time, linear memory), or "none", the
        ablation: M is then Â V, or V with no graph.
    graph_term: "gated", "sum" or "joint".
    tau: the step size τ.
    lone_tau: τ where attention acts alone: with no graph, or "joint". By default `tau`.
    slope: the simple kernel's slope, in (0, 1]. At 0.47 it is close to the advanced kernel.

    If `in_feats` differs from `out_feats`, a linear map comes first.
    """

    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        num_heads: int = 1,
        kernel: str = "simple",
        *,
        graph_term: str = "gated",
        tau: float = 0.5,
        lone_tau: float | None = None,
        slope: float = 1.0,
    ) -> None:
        super().__init__()
        check_counts(in_feats=in_feats, out_feats=out_feats, num_heads=num_heads)
        require_known("graph_term", graph_term, ("gated", "sum", "joint"))
        self.lone_tau = tau if lone_tau is None else lone_tau
        for name, size in (("tau", tau), ("lone_tau", self.lone_tau)):
            require_setting(0 < size < 1, name, size, "above 0 and below 1")
        self.in_feats, self.num_heads = in_feats, num_heads
        require_known("kernel", kernel, ("simple", "advanced", "none"))
        self.kernel = None if kernel == "none" else make_kernel(kernel, slope)
        self.graph_term, self.tau = graph_term, tau
        self.resize = nn.Identity() if in_feats == out_feats else nn.Linear(in_feats, out_feats)
        self.query = nn.Linear(out_feats, num_heads * out_feats)
        self.key = nn.Linear(out_feats, num_heads * out_feats)
        # V = Z + Z W: at W = 0, where it starts and where weight decay pulls it, depth is harmless.
        self.value_change = nn.Parameter(torch.empty(num_heads, out_feats, out_feats))
        self.gate_logit = nn.Parameter(torch.empty(())) if graph_term == "gated" else None
        self.norm = nn.LayerNorm(out_feats)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for part in self.children():
            if isinstance(part, nn.Linear | nn.LayerNorm):
                part.reset_parameters()
        nn.init.zeros_(self.value_change)
        if self.gate_logit is not None:
            nn.init.constant_(self.gate_logit, math.log(_GATE_AT_START / (1 - _GATE_AT_START)))

    def forward(
        self,
        graph: dgl.DGLGraph | None,
        feat: Tensor,
        edge_weight: Tensor | None = None,
        *,
        positions: Tensor | None = None,
    ) -> Tensor:
        """[N, in_feats] to [N, out_feats]. Nodes attend only within their own graph of a batch.

        On a block, `feat` has a row for each source, and the result one for each destination.
        """
        places = checked_positions(positions, graph, feat)
        if getattr(graph, "is_block", False):
            check_block_input([graph], 1, feat, edge_weight, self.in_feats)
            return self.step_on_block(feat, graph)
        check_model_input(graph, feat, edge_weight, self.in_feats)
        adjacency = None if graph is None else adjacency_of(graph, edge_weight, like=feat)
        return self.step(feat, adjacency, graph_sizes(graph), places)

    def step(
        self,
        feat: Tensor,
        adjacency: Adjacency | None,
        sizes: Tensor | None,
        positions: Positions | None = None,
    ) -> Tensor:
        """`forward` on input that is already checked, with an Ã that layers can share."""
        z, kernel = self.resize(feat), self.kernel
        is_joint = adjacency is not None and self.graph_term == "joint"
        tau = self.lone_tau if adjacency is None or is_joint else self.tau
        is_one_graph = sizes is None or len(sizes) == 1
        if kernel is None:
            value = self._values(z).mean(dim=1, keepdim=True)
            around = value if adjacency is None else adjacency.propagate(value)
            mixed = torch.lerp(z, around.squeeze(1).to(z.dtype), tau)
        elif isinstance(kernel, SimpleKernel) and is_one_graph and not (is_joint or positions):
            propagate = None if adjacency is None else adjacency.propagate
            mixed = self._mix_by_sums(z, propagate, tau, kernel.slope)
        else:
            require_own_nodes_only(
                "the advanced kernel, the joint form, positions or a batch of graphs"
            )
            mixed = self._mix_by_values(z, kernel, adjacency, tau, sizes, positions)
        return layer_norm(mixed.to(z.dtype), self.norm)

    def step_on_block(self, feat: Tensor, block: dgl.DGLGraph) -> Tensor:
        """The destinations attend to all the block's sources. `ops.blocks` describes Â."""
        if not isinstance(self.kernel, SimpleKernel) or self.graph_term == "joint":
            raise SettingError(
                'Blocks need kernel="simple", and a graph_term other than "joint". With these '
                "settings, train on subgraphs, as ClusterGCNSampler or ShaDowKHopSampler give them."
            )
        z = self.resize(feat)
        propagate = block_matrix(block, at_least_float32(z[:0])).times
        mixed = self._mix_by_sums(z, propagate, self.tau, self.kernel.slope)
        return layer_norm(mixed.to(z.dtype), self.norm)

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
        check_model_input(graph, feat, None, self.in_feats)
        nodes = torch.as_tensor(nodes, device=feat.device).flatten()
        check_node_ids(nodes, len(feat), "nodes")
        places = checked_positions(positions, graph, feat)
        query, key = self._query_and_key(self.resize(feat), places)
        return attention_rows(self.kernel, query, key, nodes.long(), graph_sizes(graph)).mean(dim=1)

    def _mix_by_values(
        self,
        z: Tensor,
        kernel: Kernel,
        adjacency: Adjacency | None,
        tau: float,
        sizes: Tensor | None,
        positions: Positions | None,
    ) -> Tensor:
        """(1 − τ) Z + τ M, for any kernel, form and batch."""
        value = attended = self._values(z)
        if positions is not None:  # the heads then share Ω
            value = value if self.num_heads == 1 else value.mean(dim=1, keepdim=True)
            attended = (value - value.mean(dim=0)) / (kernel.slope * positions.variance)
        query, key = self._query_and_key(z, positions)
        weighted, total = attention_sums(kernel, query, key, attended, sizes)
        value, around, heads = value.to(weighted.dtype), z, value.shape[1]
        of_attention, of_graph = total.new_ones(()), total.new_zeros(())
        if adjacency is not None and self.graph_term == "joint":
            weighted, total = adjacency.multiply(value, weighted), total + adjacency.degree
        elif adjacency is not None:
            of_attention, of_graph = self._shares()
            mean_value = value if heads == 1 else value.mean(dim=1, keepdim=True)
            around = adjacency.propagate(mean_value).squeeze(1)
        scale = divide_by_row_sums(tau / heads * of_attention, total)
        return row_mix(z, weighted, scale, around, tau * of_graph, 1 - tau)

    def _mix_by_sums(
        self, z: Tensor, propagate: Callable[[Tensor], Tensor] | None, tau: float, slope: float
    ) -> Tensor:
        """(1 − τ) Z + τ M, with every linear map moved onto F × F matrices. V is never formed."""
        z = at_least_float32(z)  # sums over all nodes overflow or lose terms in half precision
        with torch.autocast(z.device.type, enabled=False):
            query, key = (self._with_bias(part).to(z.dtype) for part in (self.query, self.key))
            maps = self._value_maps().to(z.dtype).mT * (tau / self.num_heads)
            around = around_map = None
            if propagate is not None:
                of_attention, of_graph = self._shares()
                around, around_map = propagate(z[:, None]).squeeze(1), of_graph * maps.sum(0)
                maps = of_attention * maps
            weighted, total = key_sums(z, key, slope).split([z.shape[1], 1], dim=2)
            mix = torch.cat([weighted @ maps, total], dim=2)
            own = z if around is None or len(around) == len(z) else z[: len(around)]
            return apply_linear_attention(own, query, mix, around, around_map, 1 - tau)

    def _shares(self) -> tuple[Tensor, Tensor]:
        """The weights of attention and of the graph in M."""
        if self.gate_logit is None:
            one = self.value_change.new_ones(())
            return one, one
        gate = self.gate_logit.sigmoid()
        return gate, 1 - gate

    def _value_maps(self) -> Tensor:
        change = self.value_change
        return change + torch.eye(change.shape[1], dtype=change.dtype, device=change.device)

    def _with_bias(self, linear: nn.Linear) -> Tensor:
        both = torch.cat([linear.weight, linear.bias[:, None]], dim=1)
        return both.unflatten(0, (self.num_heads, -1))

    def _values(self, z: Tensor) -> Tensor:
        return self._by_head(z @ self._value_maps().flatten(0, 1).T)

    def _query_and_key(self, z: Tensor, positions: Positions | None) -> tuple[Tensor, Tensor]:
        if positions is not None:
            return positions.rows, positions.rows
        return self._by_head(self.query(z)), self._by_head(self.key(z))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.num_heads, -1))


def graph_sizes(graph: dgl.DGLGraph | None) -> Tensor | None:
    return None if graph is None else graph.batch_num_nodes()


def checked_positions(positions: Tensor | None, graph: object, feat: Tensor) -> Positions | None:
    if positions is None:
        return None
    check_positions(positions, graph, feat)
    return Positions.of(positions.to(feat.device, at_least_float32(feat[:0]).dtype))
