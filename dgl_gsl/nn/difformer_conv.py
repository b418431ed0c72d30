"""One DIFFormer layer: a step of diffusion between all pairs of nodes.

    Z ← LayerNorm((1 − τ) Z + τ M),    M averaged over the heads

    no graph:  M = D⁻¹ Ω V
    gated:     M = g D⁻¹ Ω V + (1 − g) Â V,  with g in (0, 1) learned
    sum:       M = D⁻¹ Ω V + Â V
    joint:     M = rownorm(Ω + Ã) V

Ω is the kernel between queries and keys (`ops.kernels`), and D holds its row sums. Ã and Â are
the graph with self-loops, and its normalised form (`ops.propagation`).
"""

import math

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl.errors import require_known, require_setting
from dgl_gsl.nn.arguments import check_counts
from dgl_gsl.ops.attention import attention_rows, attention_sums, divide_by_row_sums
from dgl_gsl.ops.checks import check_model_input, check_node_ids
from dgl_gsl.ops.kernels import make_kernel
from dgl_gsl.ops.propagation import Adjacency

# The global mean grows with each layer and drowns the graph term unless it starts small.
_GATE_AT_START = 0.12


class DIFFormerConv(nn.Module):
    """Args:
    kernel: "simple" (linear time) or "advanced" (quadratic time, linear memory).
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
        self.kernel, self.graph_term, self.tau = make_kernel(kernel, slope), graph_term, tau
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
        self, graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        """[N, in_feats] to [N, out_feats]. Nodes attend only within their own graph of a batch."""
        check_model_input(graph, feat, edge_weight, self.in_feats)
        adjacency = None if graph is None else Adjacency(graph, edge_weight, like=feat)
        return self.step(feat, adjacency, graph_sizes(graph))

    def step(self, feat: Tensor, adjacency: Adjacency | None, sizes: Tensor | None) -> Tensor:
        """`forward` on input that is already checked, with an Ã that layers can share."""
        z = self.resize(feat)
        identity = torch.eye(z.shape[1], dtype=self.value_change.dtype, device=z.device)
        value = self._by_head(z @ (identity + self.value_change).flatten(0, 1).T)
        weighted, total = attention_sums(self.kernel, *self._query_and_key(z), value, sizes)
        message = self._message(weighted, total, value.to(weighted.dtype), adjacency)
        is_alone = adjacency is None or self.graph_term == "joint"
        return self.norm(
            torch.lerp(z, message.to(z.dtype), self.lone_tau if is_alone else self.tau)
        )

    def attention(self, graph: dgl.DGLGraph | None, feat: Tensor, nodes: Tensor) -> Tensor:
        """The rows of D⁻¹ Ω for `nodes`, averaged over the heads: [len(nodes), N]."""
        check_model_input(graph, feat, None, self.in_feats)
        nodes = torch.as_tensor(nodes, device=feat.device).flatten()
        check_node_ids(nodes, len(feat), "nodes")
        query, key = self._query_and_key(self.resize(feat))
        return attention_rows(self.kernel, query, key, nodes.long(), graph_sizes(graph)).mean(dim=1)

    def _message(
        self, weighted: Tensor, total: Tensor, value: Tensor, adjacency: Adjacency | None
    ) -> Tensor:
        if adjacency is not None and self.graph_term == "joint":
            weighted = weighted + adjacency.multiply(value.flatten(1)[:, None]).view(value.shape)
            return _mean_of_heads(divide_by_row_sums(weighted, total + adjacency.degree))
        attended = _mean_of_heads(divide_by_row_sums(weighted, total))
        if adjacency is None:
            return attended
        propagated = adjacency.propagate(_mean_of_heads(value)[:, None]).squeeze(1)
        if self.gate_logit is None:
            return attended + propagated
        return torch.lerp(propagated, attended, self.gate_logit.sigmoid().to(attended.dtype))

    def _query_and_key(self, z: Tensor) -> tuple[Tensor, Tensor]:
        return self._by_head(self.query(z)), self._by_head(self.key(z))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.num_heads, -1))


def graph_sizes(graph: dgl.DGLGraph | None) -> Tensor | None:
    return None if graph is None else graph.batch_num_nodes()


def _mean_of_heads(x: Tensor) -> Tensor:
    return x.squeeze(1) if x.shape[1] == 1 else x.mean(dim=1)
