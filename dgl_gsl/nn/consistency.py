"""Consistency regularisation."""

from torch import Tensor

from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.errors import DataError

_WARM_UP_STEPS = 50
_LEAST_SHARE = 1e-6


def consistency_penalty(
    logits: Tensor, teacher: Tensor | None = None, shares: Tensor | None = None
) -> Tensor:
    """The mean cross-entropy of logits (N, C) or (N, S, C) against a sharpened prediction.

    That is the softmax of the `teacher`'s logits (N, C), or else the mean over S, cubed and
    rescaled. Given the `shares` (C,) that the classes should have, it is first multiplied by
    √(those / its own). Without that or a good graph, a few classes swallow the others.

    Consistency regularisation, after Feng et al., "Graph Random Neural Networks for Semi-Supervised
    Learning on Graphs" (NeurIPS 2020), which has a squared error in place of the cross-entropy.

    >>> import torch
    >>> consistency_penalty(torch.zeros(5, 3, 2))
    tensor(0.6931)
    """
    for name, x, shape in (
        ("teacher", teacher, (len(logits), logits.shape[-1])),
        ("shares", shares, logits.shape[-1:]),
    ):
        if x is not None and x.shape != shape:
            raise DataError(f"{name} has shape {list(x.shape)}, but must have {list(shape)}.")
    logits = at_least_float32(logits if logits.ndim == 3 else logits[:, None])
    log_probabilities = logits.log_softmax(dim=-1)
    if teacher is None:
        target = log_probabilities.detach().exp().mean(dim=1, keepdim=True)
    else:
        target = teacher.detach().to(logits).softmax(dim=-1)[:, None]
    if shares is not None:
        wanted = shares.to(target.device).clamp(min=_LEAST_SHARE)
        target = target * (wanted / (target.mean(0) + _LEAST_SHARE)).sqrt()
    sharpened = target**3
    target = sharpened / sharpened.sum(dim=-1, keepdim=True)
    return -(target * log_probabilities).sum() / log_probabilities.shape[:2].numel()


def consistency_strength(
    weight: float, steps: int | Tensor, labelled_share: float
) -> float | Tensor:
    """Early predictions are not worth agreeing with, and labelled nodes need no such help."""
    done = steps / _WARM_UP_STEPS
    return (
        weight
        * (done.clamp(max=1) if isinstance(done, Tensor) else min(done, 1))
        * (1 - labelled_share)
    )
