"""The audit of the edges: which links are probably fake, and which are missing."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, contains, decode, encode, ends_of
from dgl_gsl.ops.ranking import lowest


@dataclass(frozen=True, eq=False)
class EdgeAudit:
    """Whether links are real, which is not whether they help to classify.

    keys: the pairs, sorted, as in `ops.pairs`: every observed one, and the candidates.
    real_probability: for an observed pair, the belief that it is no fake. For a candidate, the
        share of pairs described like it that are linked.
    fake_share: the estimated share of observed pairs that are fake; None if it is `withheld`.
    fake_share_interval: the least and the most that the data supports.
    withheld: why there is no share. Then no link is called fake, and the suspects are only the
        least expected links.
    node_suspicion: [N], from 0 to 1. It is empty in a run that was saved without it.
    """

    keys: Keys
    observed: Tensor
    real_probability: Tensor
    fake_share: float | None
    fake_share_interval: tuple[float, float] | None = None
    withheld: str | None = None
    node_suspicion: Tensor = field(default_factory=lambda: torch.empty(0))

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

    def places_of(self, pairs: ArrayLike) -> np.ndarray:
        """The places in `keys` of pairs [n, 2] that the audit scored, either way round."""
        ends = np.asarray(pairs, np.int64).reshape(-1, 2)
        keys = encode(*ends.T)
        is_scored = contains(self.keys, keys) & (ends[:, 0] != ends[:, 1]) & (ends >= 0).all(axis=1)
        if not is_scored.all():
            raise DataError(
                f"The audit did not score the pair {ends[~is_scored][0].tolist()}. "
                "Give it to audit_dataset as one of `pairs`."
            )
        return np.searchsorted(self.keys, keys)

    def reasons(self, places: ArrayLike) -> list[str]:
        """Why each of the pairs at these places in `keys` got its score, in plain words."""
        observed = self.observed.numpy()[np.asarray(places, np.int64)]
        return ["its ends are unlike" if x else "its ends are alike" for x in observed]

    def node_reasons(self, nodes: ArrayLike) -> list[str]:
        """Why each of these nodes got its `node_suspicion`, in plain words."""
        observed = self.observed.numpy()
        ends = np.concatenate(decode(self.keys[observed]))
        doubted = np.tile(self.real_probability.numpy()[observed] < 0.5, 2)
        size, nodes = len(self.node_suspicion), np.asarray(nodes, np.int64)
        links, doubts = (np.bincount(x, minlength=size)[nodes] for x in (ends, ends[doubted]))
        return [f"{k} of its {n} links are unexpected" for k, n in zip(doubts, links, strict=True)]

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
