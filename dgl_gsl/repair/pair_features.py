"""Pair features: a few numbers for a pair, each computed as if the pair were not linked.

Otherwise a fit would only learn whether a pair is observed. This way a random fake edge has the
features of a random unlinked pair, which is what lets the share of fakes be estimated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from torch import Tensor

from dgl_gsl.ops.pairs import Keys
from dgl_gsl.repair.belief import Belief

T = TypeVar("T", Keys, Tensor)


class Queries(NamedTuple, Generic[T]):
    """The pairs that the fit learns from and ranks, as sorted keys or as rows of features."""

    observed: T
    random: T
    candidates: T


@dataclass(frozen=True)
class Columns:
    """What the features mean. The similarities come first, and the degrees follow them.

    degrees: the ends' log degrees, summed and then the smaller.
    suspicion: describes the source of fakes, and not what a real link looks like.
    """

    degrees: slice
    suspicion: slice | None = None
    feature_cosine: int | None = None
    class_agreement: int | None = None


class PairFeatures(Protocol):
    columns: Columns

    def __call__(self, belief: Callable[[], Belief]) -> Tensor:
        """A row for each of the queries, in order. The `belief` is computed only if asked for."""
