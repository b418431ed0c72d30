"""The record of which pairs a corruption added and removed."""

from dataclasses import dataclass, field

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, contains, ends_of, pairs_of


def _no_keys() -> Keys:
    return np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class EdgeChanges:
    """The unordered pairs that were `added` and `removed`, as sorted keys of `ops.pairs`."""

    added: Keys = field(default_factory=_no_keys)
    removed: Keys = field(default_factory=_no_keys)

    @classmethod
    def between(cls, before: dgl.DGLGraph, after: dgl.DGLGraph) -> "EdgeChanges":
        """The net change from one graph to another, whatever steps lay between them."""
        old, new = pairs_of(before), pairs_of(after)
        return cls(added=new[~contains(old, new)], removed=old[~contains(new, old)])

    @property
    def added_pairs(self) -> Tensor:
        """Node ids of shape [n, 2], the lower id first."""
        return torch.from_numpy(ends_of(self.added))

    @property
    def removed_pairs(self) -> Tensor:
        """Node ids of shape [n, 2], the lower id first."""
        return torch.from_numpy(ends_of(self.removed))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, EdgeChanges)
            and np.array_equal(self.added, other.added)
            and np.array_equal(self.removed, other.removed)
        )
