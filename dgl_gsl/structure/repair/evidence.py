"""What the descriptions say about each pair, learned by setting edges against random pairs.

The observed edges are a mixture of fakes and real links. Against uniform pairs, their density is

    π exp(v · suspicion) + (1 − π) exp(w · likeness + b).

So fakes look like random pairs, except that they may gather at some nodes, as spam does. The
evidence for a pair is the log ratio of the real term to the fake one, without π.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.optimize import brentq
from torch import Tensor

from dgl_gsl.structure.repair.descriptions import LIKENESS, SUSPICION

_MOST_ROWS = 50_000
_UNLIKE_QUANTILE = 0.25
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Evidence:
    """`observed` and `candidates` are log ratios; 0 is no evidence either way."""

    observed: Tensor
    candidates: Tensor
    fake_share: float

    def real_probability(self) -> Tensor:
        """For the observed pairs, in float64."""
        return (self.observed.double() + self.shift()).sigmoid()

    def shift(self) -> float:
        """The prior log odds at which the mean belief in a fake equals `fake_share`."""
        if len(self.observed) == 0:
            return 0.0
        evidence = self.observed.double()
        real_share = 1 - min(max(self.fake_share, _LEAST_SHARE), 1 - _LEAST_SHARE)
        reach = float(evidence.abs().max()) + 10
        return brentq(lambda c: float((evidence + c).sigmoid().mean()) - real_share, -reach, reach)


def weigh_evidence(observed: Tensor, random: Tensor, candidates: Tensor) -> Evidence:
    """Each argument holds standardised descriptions."""
    positives, negatives = _thinned(observed), _thinned(random)

    def terms(rows: Tensor, theta: Tensor) -> tuple[Tensor, Tensor]:
        weights, bias = theta[:-2], theta[-2]
        return rows[:, LIKENESS] @ weights[LIKENESS] + bias, rows[:, SUSPICION] @ weights[SUSPICION]

    def log_ratio(rows: Tensor, theta: Tensor) -> Tensor:
        (real, fake), share_logit = terms(rows, theta), theta[-1] - 2
        return torch.logaddexp(F.logsigmoid(share_logit) + fake, F.logsigmoid(-share_logit) + real)

    def loss(theta: Tensor) -> Tensor:
        fit = (
            F.softplus(-log_ratio(positives, theta)).mean()
            + F.softplus(log_ratio(negatives, theta)).mean()
        )
        squares = theta[:-2].square()
        return fit + 1e-3 * squares[LIKENESS].sum() + 1e-2 * squares[SUSPICION].sum()

    theta = _minimise(loss, observed.shape[1] + 2)
    (real, fake), (random_real, random_fake) = terms(observed, theta), terms(negatives, theta)
    # Real links hardly ever look as unlike as the lowest random pairs, and fakes do as often.
    unlike = random_real.quantile(_UNLIKE_QUANTILE)
    share = float((real <= unlike).float().mean() / (random_real <= unlike).float().mean())
    normaliser = random_fake.logsumexp(dim=0) - math.log(len(negatives))
    return Evidence(real - fake + normaliser, terms(candidates, theta)[0], min(share, 1.0))


def link_probability(
    observed: Tensor, candidates: Tensor, others: Tensor, num_others: int
) -> Tensor:
    """For each candidate, the share of pairs described like it that are linked, in float64.

    This fit weighs pairs at their true rarity, so it attends to the best candidates. `others` is a
    uniform sample of the `num_others` pairs that are neither observed nor candidates.
    """
    groups = [
        (-1, observed, len(observed)),
        (1, candidates, len(candidates)),
        (1, others, num_others),
    ]
    groups = [(sign, _thinned(rows), count) for sign, rows, count in groups if len(rows)]
    base = math.log(len(observed) / max(len(candidates) + num_others, 1))

    def logits(rows: Tensor, theta: Tensor) -> Tensor:
        return rows @ theta[:-1] + theta[-1] + base

    def loss(theta: Tensor) -> Tensor:
        total = sum(n * F.softplus(sign * logits(rows, theta)).mean() for sign, rows, n in groups)
        return total / len(observed) + 1e-3 * theta[:-1].square().sum()

    return logits(candidates, _minimise(loss, observed.shape[1] + 1)).double().sigmoid()


def _thinned(rows: Tensor) -> Tensor:
    return rows[:: 1 + len(rows) // _MOST_ROWS].contiguous()


@torch.inference_mode(False)
@torch.enable_grad()
def _minimise(loss: Callable[[Tensor], Tensor], size: int) -> Tensor:
    theta = torch.zeros(size, requires_grad=True)
    optimizer = torch.optim.LBFGS([theta], max_iter=60, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = loss(theta)
        value.backward()
        return value.detach()

    optimizer.step(closure)
    return theta.detach()
