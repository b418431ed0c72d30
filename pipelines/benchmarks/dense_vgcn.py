"""VGCN as its equations read, with an N × N matrix for each sampled graph."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class DenseVGCN(nn.Module):
    """The free posterior, with one logit for each unordered pair, and a two-layer GCN."""

    def __init__(
        self, adjacency: Tensor, widths: tuple[int, int, int], dropout: float, samples: int
    ) -> None:
        super().__init__()
        self.dropout, self.samples = dropout, samples
        self.prior: Tensor
        self.register_buffer("prior", torch.where(adjacency > 0, 0.9, 1e-5).logit())
        self.logits = nn.Parameter(self.prior.clone())
        self.first = nn.Linear(widths[0], widths[1], bias=False)
        self.second = nn.Linear(widths[1], widths[2], bias=False)

    def loss(self, feat: Tensor, labels: Tensor, train: Tensor) -> Tensor:
        projected, misfit = self.first(F.dropout(feat, self.dropout)), 0.0
        for _ in range(self.samples):
            noise = torch.rand_like(self.logits).logit_(eps=1e-7)
            upper = ((self.logits + noise) / 0.5).sigmoid().triu(1)
            a = upper + upper.T
            scale = (a.sum(dim=1, keepdim=True) + 1).rsqrt()
            h = F.dropout(_propagate(a, scale, projected).relu(), self.dropout)
            misfit += F.cross_entropy(_propagate(a, scale, self.second(h))[train], labels[train])
        gap = self.logits - self.prior
        kl = self.logits.sigmoid() * gap - F.softplus(self.logits) + F.softplus(self.prior)
        return misfit / self.samples + kl.triu(1).sum() / len(train)


def _propagate(a: Tensor, scale: Tensor, h: Tensor) -> Tensor:
    return scale * torch.addmm(scale * h, a, scale * h)
