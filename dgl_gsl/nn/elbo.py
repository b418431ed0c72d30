"""The evidence lower bound's terms, and its gradient on hard samples."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Elbo:
    """One estimate of VGCN's bound, whose two terms are sums in nats, over labels and pairs.

    `penalty` is the weighted consistency penalty, a mean over nodes, and no part of the bound.
    With class weights, `num_labels` is the labels' total weight. In the importance-weighted bound,
    `log_likelihood` also holds what the weighting gains.

    >>> import torch
    >>> Elbo(torch.tensor(-6.0), kl=torch.tensor(2.0), beta=1.0, num_labels=4).loss
    tensor(2.)
    """

    log_likelihood: Tensor
    kl: Tensor
    beta: float
    num_labels: float
    penalty: Tensor | float = 0.0

    @property
    def loss(self) -> Tensor:
        """The negative ELBO for each labelled node, so that weight decay has its usual scale."""
        return (self.beta * self.kl - self.log_likelihood) / self.num_labels + self.penalty


def score_function_term(fits: Tensor, log_q: Tensor) -> Tensor:
    """Zero, with the gradient (f − b) ∇ log q. Each b is the mean f of the other samples."""
    baselines = (fits.sum() - fits) / (len(fits) - 1)
    return (fits - baselines).detach() * (log_q - log_q.detach())
