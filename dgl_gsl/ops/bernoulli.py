"""The two formulas that a step of VGCN applies to every pair. Logits are (P,), and noise (P, S).

    relax:        σ((logit ρ + noise) / τ)
    discrete_kl:  ρ log(ρ / ρ°) + (1 − ρ) log((1 − ρ) / (1 − ρ°))

On the CPU each runs in blocks that stay in the cache, and has its gradient in closed form.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like
from dgl_gsl._cpu.fused import Fused
from dgl_gsl._cpu.jit import row_blocks


def plain_relax(logits: Tensor, noise: Tensor, temperature: float) -> Tensor:
    """Weights too small to change a degree become 0, and the sparse passes leave them out."""
    negligible = math.log(torch.finfo(logits.dtype).eps)
    return F.threshold((logits[:, None] + noise) / temperature, negligible, -math.inf).sigmoid()


def _relax_blocks(logits: Tensor, noise: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    out = buffer_like(noise)
    for rows in row_blocks(*noise.shape):
        out[rows] = plain_relax(logits[rows], noise[rows], temperature)
    return out, out


def _relax_gradient(
    grad: Tensor, needed: Any, logits: Tensor, noise: Tensor, temperature: float, out: Tensor
) -> tuple[Tensor]:
    of_logits, slopes = buffer_like(logits), noise.new_full(noise.shape[1:], 1 / temperature)
    for rows in row_blocks(*noise.shape):
        torch.mv(
            torch.ops.aten.sigmoid_backward(grad[rows], out[rows]), slopes, out=of_logits[rows]
        )
    return (of_logits,)


relax = Fused(plain_relax, _relax_blocks, _relax_gradient)


def plain_discrete_kl(logits: Tensor, prior_logits: Tensor) -> Tensor:
    """The prior is fixed. Working from the rarer outcome keeps the digits of small KLs."""
    prior_logits = prior_logits.detach()
    sign = torch.ones_like(logits).copysign(-logits.detach())
    rare, prior = sign * logits, sign * prior_logits
    return rare.sigmoid() * (rare - prior) + (F.logsigmoid(-rare) - F.logsigmoid(-prior))


def _kl_blocks(logits: Tensor, prior_logits: Tensor) -> Tensor:
    out, prior_logits = buffer_like(logits), prior_logits.expand_as(logits)
    for rows in row_blocks(len(logits), 2):
        out[rows] = plain_discrete_kl(logits[rows], prior_logits[rows])
    return out


def _kl_gradient(grad: Tensor, needed: Any, logits: Tensor, prior_logits: Tensor) -> tuple[Tensor]:
    """ρ (1 − ρ) (logit ρ − logit ρ°)."""
    out, prior_logits = buffer_like(logits), prior_logits.expand_as(logits)
    for rows in row_blocks(len(logits), 2):
        rare = logits[rows].abs().neg_().sigmoid_()
        gap = (logits[rows] - prior_logits[rows]).mul_(grad[rows])
        out[rows] = torch.ops.aten.sigmoid_backward(gap, rare)
    return (out,)


discrete_kl = Fused(plain_discrete_kl, _kl_blocks, _kl_gradient)
