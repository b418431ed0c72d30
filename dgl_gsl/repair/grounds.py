"""The facts behind an audit's scores, and the sentences that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag, auto
from functools import cache

import numpy as np
import torch
from torch import Tensor


class Fact(IntFlag):
    NEVER_LINK = auto()
    ONE_SIDE = auto()
    IN_A_RING = auto()
    LOOK_ALIKE = auto()
    LEAF = auto()
    FAR = auto()
    NEAR = auto()
    UNLIKE = auto()
    ALIKE = auto()
    LABELS_DOUBT = auto()
    DOUBTED_END = auto()
    ESTIMATED = auto()
    UNPLACED = auto()
    WEAK = auto()


_CLAUSES = {
    Fact.IN_A_RING: "an end is in a group that vouches for itself",
    Fact.LOOK_ALIKE: "its ends look alike, but little else joins them",
    Fact.LEAF: "an end has no other link",
    Fact.FAR: "its ends are far apart in the graph",
    Fact.WEAK: "few short paths join its ends, for nodes with so many links",
    Fact.NEAR: "its ends are close in the graph",
    Fact.UNLIKE: "their columns are unlike",
    Fact.ALIKE: "their columns are alike",
    Fact.LABELS_DOUBT: "it looks worse once the known labels are counted",
    Fact.DOUBTED_END: "an end has many other unexpected links",
    Fact.UNPLACED: "no path shows whether its ends are of different sides",
}
NEVER_LINK = "nodes of these kinds never link"
NOT_COUNTED = -1


@dataclass(frozen=True, eq=False)
class Grounds:
    """pairs: int16 [P, 4]: the `Fact`s; the shared neighbours, or `NOT_COUNTED`; how many would
        be usual; and a position in `phrases`, or −1.
    ring_of: int32 [N], a row of `rings`, or −1.
    rings: int32 [R, 4]: the members, the links among them, the links that leave, and those of
        these that go to popular nodes or are unexpected.
    """

    pairs: Tensor
    ring_of: Tensor
    rings: Tensor
    phrases: tuple[str, ...]

    def of_pairs(self, places: np.ndarray) -> list[str]:
        """Each distinct sentence is made once."""
        rows = np.ascontiguousarray(self.pairs.numpy()[places])
        distinct, which = np.unique(rows.view(np.int64).ravel(), return_inverse=True)
        sentences = [self._sentence(*row) for row in distinct.view("i2").reshape(-1, 4).tolist()]
        return np.array(sentences, object)[which].tolist()

    def of_rings(self, nodes: np.ndarray) -> list[str]:
        """Empty for a node that is in none."""
        sentences = [
            f"one of {size} nodes that vouch for each other, with {inside} links among them and "
            + (
                f"{outside} to the rest, {cover} of which are unexpected or go to popular nodes"
                if outside
                else "none to the rest"
            )
            for size, inside, outside, cover in self.rings.tolist()
        ]
        return np.array([*sentences, ""], object)[self.ring_of.numpy()[nodes]].tolist()

    def _sentence(self, facts: int, shared: int, usual: int, phrase: int) -> str:
        known = _members(facts)
        if Fact.NEVER_LINK in known:
            return NEVER_LINK
        if Fact.ONE_SIDE in known:
            return "it joins two nodes of one side, as hardly any link does"
        clauses = [clause for fact, clause in _CLAUSES.items() if fact in known]
        if shared != NOT_COUNTED and Fact.LEAF not in known:
            at = int(Fact.IN_A_RING in known)
            clauses.insert(at, _shared(shared, usual, Fact.ESTIMATED in known))
        if phrase >= 0:
            clauses.append(f"links {self.phrases[phrase]} often lack support")
        return "; ".join(clauses) or "little speaks for it or against it"

    def as_tensors(self) -> dict[str, Tensor]:
        texts = {f"phrase {k}": as_bytes(x) for k, x in enumerate(self.phrases)}
        return {"facts": self.pairs, "ring_of": self.ring_of, "rings": self.rings, **texts}

    @classmethod
    def from_tensors(cls, stored: Mapping[str, Tensor]) -> "Grounds | None":
        if "facts" not in stored:
            return None
        count = sum(key.startswith("phrase ") for key in stored)
        phrases = tuple(as_text(stored[f"phrase {k}"]) for k in range(count))
        return cls(stored["facts"], stored["ring_of"], stored["rings"], phrases)


@cache  # an enum's operators are slow, and a dense graph has a hundred thousand sentences
def _members(facts: int) -> tuple[Fact, ...]:
    return tuple(Fact(facts))


def _shared(count: int, usual: int, is_estimated: bool) -> str:
    if is_estimated:
        words = f"about {count} shared neighbours" if count else "hardly any shared neighbours"
    else:
        words = f"{count or 'no'} shared neighbour{'s' * (count != 1)}"
    return f"{words}, where {usual} would be usual" if usual > 2 * count else words


def as_bytes(text: str) -> Tensor:
    return torch.tensor(list(text.encode()), dtype=torch.uint8)


def as_text(stored: Tensor) -> str:
    return bytes(stored.tolist()).decode()
