"""Edge weights, kept for unordered pairs so that they outlive any change to the graph."""

from dataclasses import dataclass

import dgl
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, contains, encode


@dataclass(frozen=True, eq=False)
class Strengths:
    """A weight for each of the sorted `keys`. Every other pair, and every self-loop, weighs 1."""

    keys: Keys
    values: np.ndarray
    unit: float = 1.0

    @classmethod
    def of_edges(
        cls, source: ArrayLike, target: ArrayLike, weights: ArrayLike, mean: bool = False
    ) -> "Strengths":
        """The sum, or the `mean`, over each pair's edges in both directions."""
        is_pair = np.asarray(source) != np.asarray(target)
        keys = encode(source, target)[is_pair]
        order = np.argsort(keys)
        keys, ordered = keys[order], np.asarray(weights, np.float64)[is_pair][order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        totals = np.add.reduceat(ordered, firsts) if len(keys) else ordered
        return cls(keys[firsts], totals / np.diff(firsts, append=len(keys)) if mean else totals)

    def log_scaled(self) -> "Strengths":
        """log₂(1 + w / median), without the zeros: no unit matters, and no pair dominates."""
        keys, values = self.keys[self.values > 0], self.values[self.values > 0]
        unit = float(np.median(values)) if len(keys) else 1.0
        return Strengths(keys, np.log2(1 + values / unit).astype(np.float32), unit)

    def in_unit(self, unit: float) -> "Strengths":
        """Log-scaled weights as they would be with another graph's median."""
        if unit == self.unit:
            return self
        return Strengths(self.keys, np.log2(1 + (2**self.values - 1) * self.unit / unit), unit)

    def at(self, keys: Keys) -> Tensor:
        weights, is_listed = np.ones(len(keys), np.float32), contains(self.keys, keys)
        weights[is_listed] = self.values[np.searchsorted(self.keys, keys[is_listed])]
        return torch.from_numpy(weights)

    def between(self, source: Tensor, target: Tensor) -> Tensor:
        return self.at(
            np.where(source.cpu() == target.cpu(), -1, encode(source.cpu(), target.cpu()))
        )

    def on(self, graph: dgl.DGLGraph) -> Tensor:
        return self.between(*graph.edges())
