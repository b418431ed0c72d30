"""VGCN's likelihood network: one GCN, run on S sampled graphs in one pass.

    logits = Â relu(Â X W₀) W₁    (for two layers)

Shapes: X is (N, F), the weights of the graphs (E, S), and the logits (N, S, C).
"""

from itertools import pairwise

import dgl
from torch import Tensor, nn

from dgl_gsl.ops.dropout import dropout, dropout_linear
from dgl_gsl.ops.propagation import Adjacency


class SampledGCN(nn.Module):
    def __init__(self, widths: list[int], dropout: float, input_dropout: float) -> None:
        super().__init__()
        self.dropout, self.input_dropout = dropout, input_dropout
        self.weights = nn.ParameterList(
            nn.Parameter(Tensor(after, before)) for before, after in pairwise(widths)
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in self.weights:
            nn.init.xavier_uniform_(weight)

    def forward(
        self, graph: dgl.DGLGraph, feat: Tensor, edge_weight: Tensor, with_dropout: bool
    ) -> Tensor:
        first, *others = self.weights
        adjacency = Adjacency(graph, edge_weight, like=feat)
        # The samples share X W₀, the costliest product, and so the input's dropout mask.
        h = dropout_linear(feat, first, self.input_dropout, with_dropout)
        h = adjacency.propagate(h[:, None])
        for weight in others:
            h = adjacency.propagate(dropout(h.relu(), self.dropout, with_dropout) @ weight.T)
        return h
