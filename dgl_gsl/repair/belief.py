"""What one round of the fit believes about the graph, and hands to the next."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import Keys
from dgl_gsl.ops.propagation import steps_to_spread

_TELEPORT = 0.15


@dataclass(frozen=True)
class BelievedGraph:
    """Weighted pairs: the observed ones first, then some candidates."""

    keys: Keys
    pairs: PairGraph
    weights: Tensor
    most_steps: int

    def smooth(self, embedding: Tensor, kept: Tensor | None = None) -> Tensor:
        """`spread`, in unit rows."""
        return l2_normalize(self.spread(embedding, kept))

    def spread(self, rows: Tensor, kept: Tensor | None = None) -> Tensor:
        """By personalised PageRank over the pairs that are `kept`."""
        steps = steps_to_spread(len(rows), float(self.weights.sum()), self.most_steps)
        adjacency = self.pairs.adjacency(self.weights if kept is None else kept * self.weights)
        return adjacency.pagerank(rows[:, None], steps, _TELEPORT)[:, 0]


@dataclass(frozen=True)
class Belief:
    """fakeness: the doubt in each observed pair.
    classes: beliefs [N, C], given which pairs of the graph a fold keeps.
    """

    graph: BelievedGraph
    fakeness: Tensor
    classes: Callable[[Tensor], Tensor]
