"""The audit of the edges: which links are probably fake, and which are missing."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, ends_of
from dgl_gsl.ops.ranking import lowest


@dataclass(frozen=True, eq=False)
class EdgeAudit:
    """Whether links are real, which is not whether they help to classify.

    keys: the pairs, sorted, as in `ops.pairs`: every observed one, and the candidates.
    real_probability: for an observed pair, the belief that it is no fake. For a candidate, the
        share of pairs described like it that are linked.
    fake_share: the estimated share of observed pairs that are fake; None with too few to tell.
    """

    keys: Keys
    observed: Tensor
    real_probability: Tensor
    fake_share: float | None

    @property
    def pairs(self) -> Tensor:
        return torch.from_numpy(ends_of(self.keys))

    def suspects(self, count: int | None = None) -> tuple[Tensor, Tensor]:
        """Observed pairs [n, 2] and their `real_probability`, the least real first."""
        return self._listed(self.top(True, count))

    def missing(self, count: int | None = None) -> tuple[Tensor, Tensor]:
        """Candidate pairs [n, 2] and their `real_probability`, the likeliest first."""
        return self._listed(self.top(False, count))

    def top(self, observed: bool, count: int | None = None) -> np.ndarray:
        """The places in `keys` of the suspects if `observed`, else of the missing pairs."""
        return top_places(self.real_probability.numpy(), self.observed.numpy(), observed, count)

    def _listed(self, places: np.ndarray) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(ends_of(self.keys[places])), self.real_probability[places]


def top_places(
    real_probability: np.ndarray, is_observed: np.ndarray, observed: bool, count: int | None
) -> np.ndarray:
    """Of the observed pairs the least real, or of the others the likeliest. NaN comes last."""
    among = is_observed == observed
    scores = np.nan_to_num(real_probability * (1 if observed else -1), copy=False, nan=2)
    scores[~among] = np.inf
    available = int(np.count_nonzero(among))
    return lowest(scores, available if count is None else min(count, available))
