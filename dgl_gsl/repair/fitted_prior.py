"""The result of the fit: a prior for each pair, with the audit that goes with it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, contains, count_pairs
from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.rules import LOWEST_LOGIT, Rule
from dgl_gsl.structure.prior import EdgePrior


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPrior(EdgePrior):
    """A prior for each of `audit.pairs`, made by the `rule` that validation chose."""

    audit: EdgeAudit
    rule: Rule
    # As keys, the pairs take half the memory.
    pairs: ClassVar[Any] = property(lambda self: self.audit.pairs)  # type: ignore[misc]

    def __post_init__(self) -> None:
        EdgePrior(self.observed, self.unobserved)  # its checks, without listing the pairs

    def with_observed_at(self, probability: float | None) -> "FittedPrior":
        """The same pairs and audit, with the graph taken as given; or switched off, with None."""
        assert self.probabilities is not None
        off = self.probabilities.new_tensor(LOWEST_LOGIT).sigmoid()
        probabilities = torch.where(self.audit.observed, probability or off, off)
        return replace(self, probabilities=probabilities, rule=Rule(None, None))

    def with_audit(self, audit: EdgeAudit) -> "FittedPrior":
        """`audit` has all the prior's pairs. Any others that it has weigh nothing."""
        assert self.probabilities is not None
        probabilities = self.probabilities.new_full((len(audit.keys),), LOWEST_LOGIT).sigmoid()
        probabilities[np.searchsorted(audit.keys, self.audit.keys)] = self.probabilities
        return replace(self, probabilities=probabilities, audit=audit)

    def own_logits(self, observed_keys: Keys, num_nodes: int) -> tuple[Keys, np.ndarray]:
        keys, probabilities = self.audit.keys, torch.as_tensor(self.probabilities)
        is_sound = probabilities.shape == keys.shape and bool(
            ((probabilities > 0) & (probabilities < 1)).all()
        )
        if (
            is_sound
            and (keys[-1:] < count_pairs(num_nodes)).all()
            and contains(keys, observed_keys).all()
        ):
            return keys, logit(probabilities.detach().cpu().numpy())
        return super().own_logits(observed_keys, num_nodes)

    def as_tensors(self) -> dict[str, Tensor]:
        audit, numbers = self.audit, (self.audit.fake_share, self.rule.cut, self.rule.level)
        return {
            **audit.as_tensors(),
            "probabilities": torch.as_tensor(self.probabilities),
            "numbers": torch.from_numpy(np.array(numbers, dtype=np.float64)),  # None is NaN
        }

    @classmethod
    def from_tensors(cls, stored: Mapping[str, Tensor]) -> "FittedPrior":
        share, cut, level = (None if math.isnan(x) else x for x in stored["numbers"].tolist())
        audit = EdgeAudit.from_tensors(stored, share)
        return cls(probabilities=stored["probabilities"], audit=audit, rule=Rule(cut, level))

    @classmethod
    def merged(
        cls, observed: "Rated", candidates: "Rated", fake_share: float | None, rule: Rule
    ) -> "FittedPrior":
        places = np.searchsorted(observed.keys, candidates.keys)
        keys, real, probabilities = (
            np.insert(np.asarray(old), places, np.asarray(new))
            for old, new in zip(observed, candidates, strict=True)
        )
        is_observed = np.insert(np.ones(len(observed.keys), bool), places, False)
        audit = EdgeAudit(keys, torch.from_numpy(is_observed), torch.from_numpy(real), fake_share)
        return cls(probabilities=torch.from_numpy(probabilities), audit=audit, rule=rule)


class Rated(NamedTuple):
    """Sorted pairs, with the audit's belief in each and its prior probability."""

    keys: Keys
    real_probability: Tensor
    probability: Tensor
