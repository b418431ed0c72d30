"""The results of the fit: the audit of the edges, and the prior that goes with it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, ends_of
from dgl_gsl.structure.prior import EdgePrior
from dgl_gsl.structure.repair.rules import LOWEST_LOGIT, Rule


@dataclass(frozen=True, eq=False)
class EdgeAudit:
    """Whether links are real, which is not whether they help to classify.

    keys: the pairs, as in `ops.pairs`: every observed one, then the candidates.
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
        return self._ranked(self.observed, False, count)

    def missing(self, count: int | None = None) -> tuple[Tensor, Tensor]:
        """Candidate pairs [n, 2] and their `real_probability`, the likeliest first."""
        return self._ranked(~self.observed, True, count)

    def _ranked(self, among: Tensor, descending: bool, count: int | None) -> tuple[Tensor, Tensor]:
        values, order = self.real_probability[among].sort(descending=descending, stable=True)
        keys = self.keys[among.numpy()][order[:count].numpy()]
        return torch.from_numpy(ends_of(keys)), values[:count]


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPrior(EdgePrior):
    """A prior for each of `audit.pairs`, made by the `rule` that validation chose."""

    audit: EdgeAudit
    rule: Rule

    def with_observed_at(self, probability: float | None) -> "FittedPrior":
        """The same pairs and audit, with the graph taken as given; or switched off, with None."""
        off = torch.tensor(LOWEST_LOGIT, dtype=torch.float64).sigmoid()
        probabilities = torch.where(self.audit.observed, probability or off, off)
        return replace(self, probabilities=probabilities, rule=Rule(None, None))
