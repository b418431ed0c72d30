"""KL(q ‖ p) for each pair, from the logits of q and of p."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl.structure.sampling import logistic_noise


def discrete_kl(logits: Tensor, prior_logits: Tensor) -> Tensor:
    """ρ log(ρ / ρ°) + (1 − ρ) log((1 − ρ) / (1 − ρ°)), for a fixed prior.

    Working from the rarer outcome keeps the digits of small KLs.
    """
    sign = torch.ones_like(logits).copysign(-logits.detach())
    rare, prior = sign * logits, sign * prior_logits.detach()
    return rare.sigmoid() * (rare - prior) + (F.logsigmoid(-rare) - F.logsigmoid(-prior))


def relaxed_kl(
    logits: Tensor,
    prior_logits: Tensor,
    temperature: float,
    prior_temperature: float,
    num_samples: int,
) -> Tensor:
    """E[log g(B) − log f(B)], where g = Logistic(logit ρ / τ, 1 / τ), and f has ρ° and τ°.

    It is exact when the temperatures are equal, and otherwise a mean over `num_samples` draws.
    With unequal ones, it is not least at the prior.
    """
    if temperature == prior_temperature:
        return _equal_temperature_kl(logits - prior_logits)
    noise = logistic_noise(logits, num_samples)
    log_prior = _log_prior(logits, prior_logits, prior_temperature / temperature, noise)
    return -log_prior.mean(dim=1) - 2  # the standard logistic's entropy is 2


def log_density_ratio(
    logits: Tensor,
    prior_logits: Tensor,
    temperature: float,
    prior_temperature: float,
    noise: Tensor,
) -> Tensor:
    """log g(B) − log f(B) at B = (logit ρ + `noise`) / τ, of shape (P, S)."""
    log_prior = _log_prior(logits, prior_logits, prior_temperature / temperature, noise)
    return _log_logistic(noise) - log_prior


def _log_prior(logits: Tensor, prior_logits: Tensor, ratio: float, noise: Tensor) -> Tensor:
    """log f(B) − log τ, where `ratio` is τ° / τ."""
    standardised = ratio * (logits[:, None] + noise) - prior_logits[..., None]
    return _log_logistic(standardised) + math.log(ratio)


def _log_logistic(x: Tensor) -> Tensor:
    return F.logsigmoid(x) + F.logsigmoid(-x)


def _equal_temperature_kl(gap: Tensor) -> Tensor:
    """Δ coth(Δ / 2) − 2, by its series near Δ = 0, where the formula is 0 / 0."""
    near = gap.abs() < torch.finfo(gap.dtype).eps ** (1 / 8)
    far_gap = torch.where(near, 1, gap)
    square = gap.square()
    series = square * (1 / 6 - square * (1 / 360 - square / 15120))
    return torch.where(near, series, far_gap / (far_gap / 2).tanh() - 2)
