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
from dgl_gsl.repair.node_doubt import Doubt
from dgl_gsl.repair.rules import LOWEST_LOGIT, Rule
from dgl_gsl.structure.prior import EdgePrior

AS_GIVEN = 0.995  # the probability of an observed pair, where the graph is taken as given


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPrior(EdgePrior):
    """A prior for each of `audit.pairs`, made by the `rule` that validation chose.

    The probabilities include the `trust` that the repair node by node leaves each pair, if it
    doubts any. `is_damaged` says that the graph as a whole needs repair.
    """

    audit: EdgeAudit
    rule: Rule
    trust: Tensor | None = None
    is_damaged: bool = False
    # As keys, the pairs take half the memory.
    pairs: ClassVar[Any] = property(lambda self: self.audit.pairs)  # type: ignore[misc]

    def __post_init__(self) -> None:
        EdgePrior(self.observed, self.unobserved)  # its checks, without listing the pairs

    def with_doubt(self, doubt: Doubt | None) -> "FittedPrior":
        if doubt is None:
            return self
        assert self.probabilities is not None
        trust = None
        if (doubt.trust < 1).any():
            trust = doubt.trust.new_ones(len(self.probabilities)).masked_scatter(
                self.audit.observed, doubt.trust
            )
        return replace(self, trust=trust, is_damaged=doubt.is_damaged)._at(self.probabilities)

    def with_observed_at(self, probability: float | None) -> "FittedPrior":
        """The same pairs and audit, with the graph taken as given; or switched off, with None.

        What is in doubt stays so, since validation could not tell a model that trusts it.
        """
        assert self.probabilities is not None
        off = self.probabilities.new_tensor(LOWEST_LOGIT).sigmoid()
        probabilities = torch.where(self.audit.observed, probability or off, off)
        return replace(self, rule=Rule(None, None))._at(probabilities)

    def for_a_fixed_graph(self) -> "FittedPrior | None":
        """What a model that learns no edges should train on; None for the graph as given."""
        if self.is_damaged:
            return self
        return None if self.trust is None else self.with_observed_at(AS_GIVEN)

    def as_chosen(self) -> dict[str, Any]:
        """For a run's `chosen`; empty if nothing called for a repair."""
        if self.trust is None and not self.is_damaged:
            return {}
        count = 0 if self.trust is None else int((self.trust < 0.5).sum())
        return {"repair": {"whole_graph": self.is_damaged, "links_cut_by_node": count}}

    def _at(self, probabilities: Tensor) -> "FittedPrior":
        if self.trust is not None:
            off = probabilities.new_tensor(LOWEST_LOGIT).sigmoid()
            probabilities = (probabilities * self.trust).clamp(min=off)
        return replace(self, probabilities=probabilities)

    def with_audit(self, audit: EdgeAudit) -> "FittedPrior":
        """`audit` has all the prior's pairs. Any others that it has weigh nothing."""
        assert self.probabilities is not None
        probabilities = self.probabilities.new_full((len(audit.keys),), LOWEST_LOGIT).sigmoid()
        places, trust = np.searchsorted(audit.keys, self.audit.keys), self.trust
        probabilities[places] = self.probabilities
        if trust is not None:
            trust = trust.new_ones(len(audit.keys)).index_copy(0, torch.from_numpy(places), trust)
        return replace(self, probabilities=probabilities, audit=audit, trust=trust)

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
            "is_damaged": torch.tensor(self.is_damaged),
            **({} if self.trust is None else {"trust": self.trust}),
        }

    @classmethod
    def from_tensors(cls, stored: Mapping[str, Tensor]) -> "FittedPrior":
        share, cut, level = (None if math.isnan(x) else x for x in stored["numbers"].tolist())
        audit = EdgeAudit.from_tensors(stored, share)
        return cls(
            probabilities=stored["probabilities"],
            audit=audit,
            rule=Rule(cut, level),
            trust=stored.get("trust"),
            is_damaged=bool(stored.get("is_damaged", False)),
        )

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
