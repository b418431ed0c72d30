"""Several models' calibrated predictions, averaged with weights from validation.

    prediction = Σₘ wₘ pₘ,    w = mean over resamples of  argmin  Σᵢ |Σₘ wₘ pₘᵢ − yᵢ|² + λ |w|²

with w ≥ 0 and Σ w = 1. This is stacking (Breiman, 1996) under the Brier score, which is bounded, so
that no one node decides. Two things keep a few nodes from being over-fitted: the mean over
bootstrap resamples, and λ, a quarter of one node's error, which shares weight among equals.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from dgl_gsl.tasks import Categorical, Task
from dgl_gsl.training.direct import Predictor
from dgl_gsl.training.finish import Finish

_RESAMPLES = 200
_NODES_OF_SHRINKAGE = 0.25  # with 2, members a little worse than the best got too much
_LEAST_WEIGHT = 0.03


def mixture_weights(predictions: Sequence[Tensor], labels: Tensor, task: Task) -> list[float]:
    """From each member's calibrated predictions [n, C] for n held-out nodes with these `labels`."""
    from scipy.optimize import nnls  # slow to import

    members, nodes = len(predictions), len(labels)
    if members == 1 or nodes == 0:
        return [1 / members] * members
    targets = task.as_rows(labels, predictions[0].shape[1])
    errors = (torch.stack(list(predictions)) - targets) * ~labels.isnan().reshape(nodes, -1)
    products = np.einsum("anc,bnc->nab", *[errors.double().numpy()] * 2)
    least = products.sum(axis=0).diagonal().min()
    if least == 0:  # some member makes no error
        is_exact = products.sum(axis=0).diagonal() == 0
        return (is_exact / is_exact.sum()).tolist()
    rng, total = np.random.default_rng(0), np.zeros(members)
    for _ in range(_RESAMPLES):
        gram = np.einsum("n,nab->ab", rng.exponential(size=nodes), products) / least
        gram += _NODES_OF_SHRINKAGE / nodes * np.eye(members)
        # Least squares on the simplex: minimise vᵀ G v + (1 − Σ v)² over v ≥ 0, and rescale.
        system = np.vstack([np.linalg.cholesky(gram).T, np.ones(members)])
        solution = nnls(system, np.eye(members + 1)[-1])[0]
        total += solution / solution.sum()
    total[total < _LEAST_WEIGHT * _RESAMPLES] = 0  # not worth storing and running
    return (total / total.sum()).tolist()


@dataclass(frozen=True)
class Mixture:
    """`finishes` calibrate the `members`. One of weight 0 is kept only for its audit."""

    members: Mapping[str, Predictor]
    weights: Mapping[str, float]
    finishes: Mapping[str, Finish]

    @cached_property
    def model(self) -> nn.Module:
        return nn.ModuleDict({name: member.model for name, member in self.members.items()})

    def predict(self, final: bool) -> Tensor:
        used = (name for name in self.members if self.weights[name] > 0)
        return self.of({name: self.members[name].predict(final).cpu() for name in used})

    def of(self, raw: Mapping[str, Tensor]) -> Tensor:
        """From the members' raw predictions. One that stands alone is passed on as it is."""
        used = {name: weight for name, weight in self.weights.items() if weight > 0}
        if len(used) == 1:
            return raw[next(iter(used))]
        total = torch.zeros_like(raw[next(iter(used))])
        for name, weight in used.items():
            total.add_(self.finishes[name](raw[name]), alpha=weight)
        is_categorical = isinstance(self.finishes[name].task, Categorical)
        return total.clamp_(max=1) if is_categorical else total  # rounding can pass 1
