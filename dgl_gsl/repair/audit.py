"""The audit of the edges: which links are probably fake, and which are missing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, contains, decode, encode, ends_of
from dgl_gsl.ops.ranking import lowest
from dgl_gsl.repair.budget import FEWEST_PAIRS_TO_FIT
from dgl_gsl.repair.grounds import NEVER_LINK, Grounds, as_bytes, as_text

# Whatever states a share must say this beside it.
SHARE_COUNTS = "only fakes that look unlike real links; an attack that imitates them can have more"
_WITHOUT_GROUNDS = (
    "there are too few links to tell",
    "judged by how alike its ends and their neighbours are",
    "its ends and their neighbours are no more alike than those of a random pair",
    NEVER_LINK,
)


@dataclass(frozen=True, eq=False)
class EdgeAudit:
    """Whether links are real, which is not whether they help to classify.

    keys: the pairs, sorted, as in `ops.pairs`: every observed one, and the candidates.
    real_probability: for an observed pair, the belief that it is no fake. For a candidate, the
        share of pairs described like it that are linked.
    fake_share: the estimated share of observed pairs that are fake and look it; None if it is
        `withheld`. Fakes that imitate real links are not counted.
    fake_share_interval: the least and the most of that share that the data supports.
    withheld: why there is no share. Then no link is called fake, and the suspects are only the
        least expected links.
    node_suspicion: [N], from 0 to 1. It is empty in a run that was saved without it.
    grounds: the facts behind the reasons. A graph with very few or very many links has none.
    """

    keys: Keys
    observed: Tensor
    real_probability: Tensor
    fake_share: float | None
    fake_share_interval: tuple[float, float] | None = None
    withheld: str | None = None
    node_suspicion: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.float32))
    grounds: Grounds | None = field(default=None, repr=False)

    @property
    def pairs(self) -> Tensor:
        return torch.from_numpy(ends_of(self.keys))

    def suspects(self, count: int | None = None) -> tuple[Tensor, Tensor]:
        """Observed pairs [n, 2] and their `real_probability`, the least real first."""
        return self._listed(self.top(True, count))

    def missing(self, count: int | None = None) -> tuple[Tensor, Tensor]:
        """Candidate pairs [n, 2] and their `real_probability`, the likeliest first.

        Those between kinds of node that never link have 0, and are left out.
        """
        places = self.top(False, count)
        return self._listed(places[self.real_probability.numpy()[places] != 0])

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
        places = np.asarray(places, np.int64)
        if self.grounds is not None:
            return self.grounds.of_pairs(places)
        real, observed = self.real_probability.numpy()[places], self.observed.numpy()[places]
        if np.count_nonzero(self.observed) < FEWEST_PAIRS_TO_FIT:
            which = np.zeros(len(places), np.int64)
        else:
            which = 1 + (observed & self._is_unexpected(real))
        return np.array(_WITHOUT_GROUNDS, object)[
            np.where(~observed & (real == 0), 3, which)
        ].tolist()

    def node_reasons(self, nodes: ArrayLike) -> list[str]:
        """Why each of these nodes got its `node_suspicion`, in plain words."""
        nodes, size = np.asarray(nodes, np.int64), len(self.node_suspicion)
        counts = (self.sum_at_nodes(of, size)[nodes] for of in (np.ones_like, self._is_unexpected))
        rings = [""] * len(nodes) if self.grounds is None else self.grounds.of_rings(nodes)
        return [
            ring or _unexpected_of(int(links), int(unexpected))
            for ring, links, unexpected in zip(rings, *counts, strict=True)
        ]

    def sum_at_nodes(self, of: Callable[[np.ndarray], np.ndarray], num_nodes: int) -> np.ndarray:
        """For each node, the sum over its links of a function of their `real_probability`."""
        sums, real = np.zeros(num_nodes), self.real_probability.numpy()
        for part in chunks(len(self.keys), max(num_nodes, 1 << 16)):
            values = of(real[part]) * self.observed[part].numpy()
            for ends in decode(self.keys[part], np.int32):
                sums += np.bincount(ends, values, num_nodes)
        return sums

    def as_tensors(self) -> dict[str, Tensor]:
        """All but the share itself, which a prior stores among its numbers."""
        interval = np.array(self.fake_share_interval or (), np.float64)
        return {
            "keys": torch.from_numpy(self.keys),
            "observed": self.observed,
            "real_probability": self.real_probability,
            "fake_share_interval": torch.from_numpy(interval),
            "withheld": as_bytes(self.withheld or ""),
            "node_suspicion": self.node_suspicion,
            **({} if self.grounds is None else self.grounds.as_tensors()),
        }

    @staticmethod
    def from_tensors(stored: Mapping[str, Tensor], fake_share: float | None) -> "EdgeAudit":
        """A run of format 1 has only the first three."""
        none = torch.empty(0, dtype=torch.float32)
        return EdgeAudit(
            stored["keys"].numpy(),
            stored["observed"],
            stored["real_probability"],
            fake_share,
            tuple(stored.get("fake_share_interval", none).tolist()) or None,
            as_text(stored.get("withheld", none)) or None,
            stored.get("node_suspicion", none),
            Grounds.from_tensors(stored),
        )

    def _is_unexpected(self, real: np.ndarray) -> np.ndarray:
        return real < unexpected_below(self.withheld)

    def _listed(self, places: np.ndarray) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(ends_of(self.keys[places])), self.real_probability[places]


def unexpected_below(withheld: str | None) -> float:
    """The `real_probability` of an unexpected link. With no share, none is under 0.5."""
    return 0.5 if withheld is None else 0.75


def _unexpected_of(links: int, unexpected: int) -> str:
    if links < 2:
        return f"its only link is {'un' * unexpected}expected" if links else "it has no links"
    verb = "are" if unexpected > 1 else "is"
    return f"{unexpected or 'none'} of its {links} links {verb} unexpected"


def top_places(
    real_probability: np.ndarray, is_observed: np.ndarray, observed: bool, count: int | None
) -> np.ndarray:
    """Of the observed pairs the least real, or of the others the likeliest. NaN comes last."""
    among = is_observed == observed
    scores = np.nan_to_num(real_probability * (1 if observed else -1), copy=False, nan=2)
    scores[~among] = np.inf
    available = int(np.count_nonzero(among))
    return lowest(scores, available if count is None else min(count, available))
