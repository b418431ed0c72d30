"""From any model's raw predictions to those that a run reports, by a few numbers from validation.

probabilities    p_c ∝ raw_c^(1/T), or σ(logit(raw_c) / T) for tags     temperature scaling
predicted class  argmax_c f_c p_c                                       a moved threshold
90% interval     raw ± h(raw)                                           split conformal
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.tasks import Categorical, Task

COVERAGE = 0.9
FEWEST_FOR_AN_INTERVAL = 9  # the largest of n errors bounds the next with chance n / (n + 1)
_SPREAD_OF_LOG_TEMPERATURE = 0.5
_TEMPERATURES = 0.2, 10.0
_MOST_PROBABILITIES = 1 << 20
_FEWEST_IN_A_BAND, _MOST_BANDS = 100, 8


@dataclass(frozen=True)
class Finish:
    """Call it on raw predictions [N, C]. `Validation.finish` makes one.

    `cuts` part predicted numbers into bands, and `half_widths` has an entry for each band, or
    none if validation was too small. A run of format 1 has `factors_in_probabilities`.
    """

    task: Task
    temperature: float | None = None
    class_factors: list[float] | None = None
    cuts: list[float] | None = None
    half_widths: list[float] | None = None
    factors_in_probabilities: bool = False

    @classmethod
    def of_result(cls, result: Mapping[str, Any], task: Task) -> "Finish":
        if "finish" in result:
            return cls(task, **result["finish"])
        factors = result["chosen"].get("class_factors")
        return cls(task, class_factors=factors, factors_in_probabilities=True)

    def as_record(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if isinstance(x, float | list)}

    def __call__(self, raw: Tensor) -> Tensor:
        return self._moved(raw, 1)

    def undo(self, predictions: Tensor) -> Tensor:
        """The raw predictions again, up to rounding."""
        return self._moved(predictions, -1)

    def votes(self, predictions: Tensor) -> Tensor:
        """Finished `predictions`, weighted so that the largest of a row is the predicted class."""
        factors = None if self.factors_in_probabilities else self.class_factors
        return prior_adjusted(predictions, factors)

    def interval(self, predictions: Tensor) -> tuple[Tensor, Tensor] | None:
        """The low and the high ends [N] for numbers [N, 1]; NaN if validation was too small."""
        if self.half_widths is None:
            return None
        centre = predictions[:, 0].contiguous()
        band = torch.bucketize(centre, centre.new_tensor(self.cuts))
        half = centre.new_tensor(self.half_widths or [math.nan])[band]
        return centre - half, centre + half

    def _moved(self, values: Tensor, power: int) -> Tensor:
        if self.factors_in_probabilities and self.class_factors:
            return prior_adjusted(values, [factor**power for factor in self.class_factors])
        if self.temperature in (None, 1) or not isinstance(self.task, Categorical):
            return values
        assert self.temperature is not None
        return self.task.tempered(values, self.temperature**power)


def prior_adjusted(probabilities: Tensor, factors: list[float] | None) -> Tensor:
    if factors is None:
        return probabilities
    weighted = probabilities * probabilities.new_tensor(factors)
    return weighted.div_(weighted.sum(dim=1, keepdim=True))


def fit_temperature(
    task: Categorical,
    raw: Tensor,
    labels: Tensor,
    with_noise: Callable[[Tensor], Tensor] = lambda x: x,
) -> float:
    """The most probable T under log T ~ N(0, 0.5²), which holds it near 1 on a few nodes.

    Each label's probability gets a small floor, so that one confident miss cannot decide. As in
    Platt's scaling, one more miss is spread over all labels, so that having seen none is no proof.
    Half a standard error of misses is added, as these nodes chose the model and so flatter it.
    """
    from scipy.optimize import minimize_scalar  # slow to import

    if len(labels) == 0:
        return 1.0
    some = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    some = some[: max(_MOST_PROBABILITIES // raw.shape[1], 1)]
    raw, labels = raw[some].double(), labels[some]
    is_right = (task.decide(raw)[0] == labels)[~labels.isnan()].double()
    floor, unseen = 1 / raw.numel(), 1 + math.sqrt(is_right.sum() * (1 - is_right.mean())) / 2

    def cost(log_temperature: float) -> float:
        tempered = task.tempered(raw, math.exp(log_temperature))
        of_truth = task.probability_of(with_noise(tempered), labels)
        prior = (log_temperature / _SPREAD_OF_LOG_TEMPERATURE) ** 2 / 2
        hits, misses = ((x + floor).log() for x in (of_truth, 1 - of_truth))
        return prior - float(hits.sum() + unseen * misses.mean())

    best = minimize_scalar(cost, bounds=np.log(_TEMPERATURES), options={"xatol": 1e-3})
    return round(math.exp(best.x), 3)


def fit_bands(raw: Tensor, targets: Tensor) -> tuple[list[float], list[float]]:
    """Cuts and half-widths, from numbers [n] and their targets: Mondrian conformal prediction.

    Errors often grow with the number, so each band of 100 nodes or more gets its own width: of
    its n errors, number 0.9 (n + 1) in order of size, interpolated, as rounding up is too wide.
    """
    if len(raw) < FEWEST_FOR_AN_INTERVAL:
        return [], []
    ordered, cuts, start = np.sort(raw.numpy()), [], 0
    count = min(len(raw) // _FEWEST_IN_A_BAND, _MOST_BANDS)
    for band in range(1, count):
        cut = ordered[band * len(raw) // count - 1]
        end = int(ordered.searchsorted(cut, side="right"))  # equal numbers share a band
        if min(end - start, len(raw) - end) >= _FEWEST_IN_A_BAND:
            cuts.append(float(cut))
            start = end
    bands, errors = np.searchsorted(cuts, raw.numpy()), (raw.double() - targets).abs().numpy()
    by_band = (errors[bands == band] for band in range(len(cuts) + 1))
    return cuts, [float(np.quantile(x, COVERAGE, method="weibull")) for x in by_band]
