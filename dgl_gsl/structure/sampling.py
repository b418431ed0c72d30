"""Samples of edges, drawn from their logits.

    relaxed:  A = σ(B),  B = (logit ρ + logit U) / τ,  U uniform on (0, 1)
    hard:     A = 1 if B > 0, else 0; that is, Bernoulli(ρ)

Shapes: logits are (P,), and samples (P, S). Everything stays in logits, because a probability
such as σ(−20) does not survive float32.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def noisy_logits(
    logits: Tensor, num_samples: int, generator: torch.Generator | None = None
) -> Tensor:
    """τ B: the logits plus logistic noise."""
    uniform = torch.rand(
        len(logits), num_samples, dtype=logits.dtype, device=logits.device, generator=generator
    )
    # torch.rand can return exactly 0.
    return logits[:, None] + uniform.logit_(eps=torch.finfo(logits.dtype).eps / 2)


def relax(noisy: Tensor, temperature: float) -> Tensor:
    """Weights too small to change a degree become 0, which the sparse passes skip."""
    negligible = math.log(torch.finfo(noisy.dtype).eps)
    return F.threshold(noisy / temperature, negligible, -math.inf).sigmoid()


def harden(noisy: Tensor) -> Tensor:
    return (noisy > 0).to(noisy.dtype)


def log_probability(logits: Tensor, hard: Tensor) -> Tensor:
    """log q of each hard sample, of shape (S,)."""
    return logits @ hard - F.softplus(logits).sum()
