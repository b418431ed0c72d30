"""The amortised posterior: one small network judges every pair, so that all labels teach it."""

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import once_per_array, uploaded
from dgl_gsl.ops.dropout import dropout_linear
from dgl_gsl.ops.pairs import Keys, decode, encode
from dgl_gsl.ops.sparse import one_way_graph, sddmm
from dgl_gsl.structure.expected_graph import NODE_COLUMNS, PAIR_COLUMNS, ExpectedGraph
from dgl_gsl.structure.support import Support

_WIDTH, _RANK = 32, 14
# At full weight, a node's features let the posterior learn its label by heart.
_FEATURE_WEIGHT = 0.1
# One weight for each pair feature must keep pace with a whole network.
_PAIR_WEIGHT = 3.0
_LEAST_SPREAD = 0.1

_graph_of = once_per_array(one_way_graph)


class AmortisedPosterior(nn.Module):
    """logit ρᵢⱼ = (1 + c) logit ρ°ᵢⱼ + v · fᵢⱼ + w · (aᵢ ⊙ aⱼ) + bᵢ + bⱼ, in the support.

    f describes the pair in the `expected` graph. A node's a and b are linear in its state, which
    one layer makes of its degrees there and of its row of `feat`.
    No parameter belongs to a pair or a node, so the weights serve a batch or a new graph too.
    It starts at the prior. Pairs outside the support stay there.
    """

    moves_outside_pairs = False

    def __init__(self, feat: Tensor, expected: ExpectedGraph, input_dropout: float = 0.0) -> None:
        super().__init__()
        self.feat = feat.detach() if feat.requires_grad else feat
        self.expected, self.input_dropout = expected, input_dropout
        self.scale_nodes = _Standardise(expected.of_nodes)
        self._described = expected.keys, expected.of_pairs(expected.keys)
        self.scale_pairs = _Standardise(self._described[1])
        self.encoder = nn.Linear(feat.shape[1], _WIDTH, bias=False)
        self.degree_encoder, self.norm = nn.Linear(NODE_COLUMNS, _WIDTH), nn.LayerNorm(_WIDTH)
        self.to_factors, self.to_bias = nn.Linear(_WIDTH, _RANK), nn.Linear(_WIDTH, 1)
        self.weight, self.slope = nn.Parameter(torch.empty(_RANK)), nn.Parameter(torch.empty(()))
        self.pair_weight = nn.Parameter(torch.empty(PAIR_COLUMNS))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for part in (self.encoder, self.degree_encoder, self.norm, self.to_factors):
            part.reset_parameters()
        for change in (self.weight, self.slope, self.pair_weight, *self.to_bias.parameters()):
            nn.init.zeros_(change)

    @eager
    def forward(self, support: Support, chosen: Tensor | None = None) -> Tensor:
        prior_logits = support.prior_logits(self.slope, chosen)
        if self._described[0] is not support.keys:  # its candidates have changed
            with torch.inference_mode(False):
                self._described = support.keys, self.expected.of_pairs(support.keys)
        described = self._described[1]
        if chosen is None:
            return self._logits(None, support.keys, described, prior_logits)
        return self._on_their_ends(support.keys[chosen.numpy()], described[chosen], prior_logits)

    def outside(self, support: Support, keys: Keys) -> Tensor:
        """What they would get inside, by which candidates are ranked."""
        return self.of_pairs(keys, self.slope.new_full((), support.unobserved_logit))

    def forget(self, slots: Tensor, optimizer: torch.optim.Optimizer | None) -> None:
        """No parameter belongs to a slot."""

    def of_pairs(self, keys: Keys, prior_logits: Tensor) -> Tensor:
        return self._on_their_ends(keys, self.expected.of_pairs(keys), prior_logits)

    def _on_their_ends(self, keys: Keys, described: Tensor, prior_logits: Tensor) -> Tensor:
        """Only the pairs' ends are encoded, so a batch costs nothing for the other nodes."""
        ends, is_end = decode(keys), torch.zeros(len(self.feat), dtype=torch.bool)
        for nodes in ends:
            is_end[nodes] = True
        place = is_end.cumsum(0).sub_(1).numpy()
        among_ends = encode(*(place[nodes] for nodes in ends))
        return self._logits(is_end, among_ends, described, prior_logits)

    def _logits(
        self, nodes: Tensor | None, keys: Keys, described: Tensor, prior_logits: Tensor
    ) -> Tensor:
        weight = self.encoder.weight
        feat, degrees = self.feat, self.expected.of_nodes
        if nodes is not None:
            feat, degrees = feat[nodes], degrees[nodes]
        # Whatever only reads the posterior gets the same one in either mode.
        learns = self.training and torch.is_grad_enabled() and weight.requires_grad
        h = dropout_linear(feat.to(weight), _FEATURE_WEIGHT * weight, self.input_dropout, learns)
        h = self.norm(h + self.degree_encoder(self.scale_nodes(degrees)))
        h = h.relu()
        a, b = self.to_factors(h).to(weight.dtype), self.to_bias(h).to(weight.dtype)
        one = torch.ones_like(b)  # with these columns, one pass over the pairs adds the biases too
        sides = torch.cat([self.weight * a, b, one], dim=1), torch.cat([a, one, b], dim=1)
        of_ends = sddmm(_graph_of(keys, len(feat)), *sides)
        of_pairs = self.scale_pairs.dot(described, _PAIR_WEIGHT * self.pair_weight)
        return (of_ends + of_pairs).addcmul(1 + self.slope, prior_logits)


class _Standardise(nn.Module):
    """By the columns of the graph that was trained on, also on a new one."""

    mean: Tensor
    spread: Tensor

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        rows = rows if len(rows) else rows.new_zeros(1, rows.shape[1])
        spread, mean = torch.std_mean(rows, dim=0, correction=0)
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread.clamp(min=_LEAST_SPREAD))

    def forward(self, rows: Tensor) -> Tensor:
        return (uploaded(rows, self.mean.device).to(self.mean) - self.mean) / self.spread

    def dot(self, rows: Tensor, weight: Tensor) -> Tensor:
        """`self(rows) @ weight`, in one pass over the rows."""
        weight = weight / self.spread
        return uploaded(rows, weight.device).to(weight) @ weight - self.mean @ weight
