"""Samples of edges, drawn from their logits.

    relaxed:  A = σ(B),  B = (logit ρ + logit U) / τ,  U uniform on (0, 1)
    hard:     A = 1 if B > 0, else 0; that is, Bernoulli(ρ)

Shapes: logits are (P,), and samples (P, S). Everything stays in logits, because a probability
such as σ(−20) does not survive float32.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def sample_edges(
    logits: Tensor, count: int, temperature: float | None, generator: torch.Generator | None = None
) -> Tensor:
    """Relaxed samples, or hard ones if the `temperature` is None."""
    noisy = logistic_noise(logits, count, generator).add_(logits[:, None])
    if temperature is None:
        return (noisy > 0).to(logits.dtype)
    return relaxed_weights(noisy, temperature)


def relaxed_weights(noisy: Tensor, temperature: float) -> Tensor:
    """σ(`noisy` / τ). It overwrites `noisy`."""
    # Weights too small to change a degree become 0, so that sparse passes can leave them out.
    return F.threshold(noisy.div_(temperature).sigmoid_(), torch.finfo(noisy.dtype).eps, 0)


def logistic_noise(logits: Tensor, count: int, generator: torch.Generator | None = None) -> Tensor:
    drawn_on = logits.device if generator is None else generator.device
    uniform = logits.new_empty(len(logits), count, device=drawn_on).uniform_(generator=generator)
    uniform = uniform.to(logits.device)
    return uniform.logit_(eps=torch.finfo(logits.dtype).eps / 2)  # a draw can be exactly 0


def log_probability(logits: Tensor, hard: Tensor) -> Tensor:
    """log q of each hard sample, of shape (S,)."""
    return logits @ hard - F.softplus(logits).sum()
