"""The amortised posterior: one small network judges every pair, so that all labels teach it."""

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.checks import check_features
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import once_per_array
from dgl_gsl.ops.dropout import dropout_linear
from dgl_gsl.ops.pairs import Keys, decode, encode
from dgl_gsl.ops.sparse import one_way_graph, sddmm
from dgl_gsl.structure.support import Support

_WIDTH, _RANK = 32, 14

_graph_of = once_per_array(one_way_graph)


class AmortisedPosterior(nn.Module):
    """logit ρᵢⱼ = (1 + c) logit ρ°ᵢⱼ + w · (aᵢ ⊙ aⱼ) + bᵢ + bⱼ, in the support.

    A node's a and b are linear in its state relu(LayerNorm(x W + b)), where x is its row of `feat`.
    No parameter belongs to a pair or a node, so the weights serve a batch or a new graph too.
    It starts at the prior. Pairs outside the support stay there.
    """

    moves_outside_pairs = False

    def __init__(self, feat: Tensor, input_dropout: float = 0.0) -> None:
        super().__init__()
        check_features(feat, None)
        self.feat = feat.detach() if feat.requires_grad else feat
        self.input_dropout = input_dropout
        self.encoder, self.norm = nn.Linear(feat.shape[1], _WIDTH), nn.LayerNorm(_WIDTH)
        self.to_factors, self.to_bias = nn.Linear(_WIDTH, _RANK), nn.Linear(_WIDTH, 1)
        self.weight, self.slope = nn.Parameter(torch.empty(_RANK)), nn.Parameter(torch.empty(()))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for part in (self.encoder, self.norm, self.to_factors):
            part.reset_parameters()
        for change in (self.weight, self.slope, *self.to_bias.parameters()):
            nn.init.zeros_(change)

    @eager
    def forward(self, support: Support, chosen: Tensor | None = None) -> Tensor:
        prior_logits = support.prior_logits(self.slope, chosen)
        if chosen is None:
            return self._logits(self.feat, support.keys, prior_logits)
        return self.of_pairs(support.keys[chosen.numpy()], prior_logits)

    def outside(self, support: Support, keys: Keys) -> Tensor:
        """What they would get inside, by which candidates are ranked."""
        return self.of_pairs(keys, self.slope.new_tensor(support.unobserved_logit))

    def forget(self, slots: Tensor, optimizer: torch.optim.Optimizer | None) -> None:
        """No parameter belongs to a slot."""

    def of_pairs(self, keys: Keys, prior_logits: Tensor) -> Tensor:
        """Only the pairs' ends are encoded, so a batch costs nothing for the other nodes."""
        ends, is_end = decode(keys), torch.zeros(len(self.feat), dtype=torch.bool)
        for nodes in ends:
            is_end[nodes] = True
        place = is_end.cumsum(0).sub_(1).numpy()
        among_ends = encode(*(place[nodes] for nodes in ends))
        return self._logits(self.feat[is_end], among_ends, prior_logits)

    def _logits(self, feat: Tensor, keys: Keys, prior_logits: Tensor) -> Tensor:
        weight, bias = self.encoder.weight, self.encoder.bias
        # Whatever only reads the posterior gets the same one in either mode.
        learns = self.training and torch.is_grad_enabled() and weight.requires_grad
        h = dropout_linear(feat.to(weight), weight, self.input_dropout, learns, bias=bias)
        h = self.norm(h).relu()
        a, b = self.to_factors(h).to(weight.dtype), self.to_bias(h).to(weight.dtype)
        one = torch.ones_like(b)  # with these columns, one pass over the pairs adds the biases too
        sides = torch.cat([self.weight * a, b, one], dim=1), torch.cat([a, one, b], dim=1)
        return sddmm(_graph_of(keys, len(feat)), *sides).addcmul(1 + self.slope, prior_logits)
