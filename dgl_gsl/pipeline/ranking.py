"""Ranks the unlabelled nodes where only one class has labels: positive-unlabelled learning.

A random sample of the unlabelled nodes stands in for the negatives. If the labelled positives are
a random sample of all, a model that tells them from that sample orders the nodes as one that had
true negatives would (Elkan and Noto, 2008). The other unlabelled nodes are never trained on.
`predict` ranks new nodes with the old ones, and reads no new labels.
"""

from dataclasses import dataclass

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl.data import Dataset, Split
from dgl_gsl.ops.propagation import adjacency_of


@dataclass(frozen=True)
class Ranked:
    """Masks [N] of the nodes that had a label, that trained as negatives, and that did neither.

    A node that is new to a run is in none of them.
    """

    labelled: Tensor
    stand_ins: Tensor
    others: Tensor

    @classmethod
    def of(cls, labelled: Tensor, split: Split) -> "Ranked":
        return cls(labelled, ~labelled & split.train, ~labelled & ~split.train)

    @classmethod
    def of_data(cls, dataset: Dataset, split: Split) -> "Ranked | None":
        return cls.of(dataset.labels == 1, split) if dataset.only_positives else None

    def moved(self, rows: Tensor, num_nodes: int) -> "Ranked":
        """On other data, where `rows` has each node's new row, or −1."""
        nobody = torch.zeros(num_nodes, dtype=torch.bool)
        masks = (nobody.index_fill(0, rows[x & (rows >= 0)], True) for x in vars(self).values())
        return Ranked(*masks)

    def levelled(self, probabilities: Tensor, graph: dgl.DGLGraph) -> Tensor:
        """`probabilities` [N, 2], without the good name that training gave to the stand-ins.

        They and the others were drawn from the same nodes, so they should have the same scores.
        Each gets the score that the others have at its own quantile. A model that repeats its
        training labels gives them no order, so their neighbours' scores break ties.
        """
        if not (self.stand_ins.any() and self.others.any()):
            return probabilities
        scores, nodes = probabilities[:, 1].contiguous(), self.stand_ins.nonzero().flatten()
        around = adjacency_of(graph, None, scores).neighbour_mean(scores[:, None, None]).flatten()
        order = np.lexsort((around[nodes].numpy(), scores[nodes].numpy()))
        fair = scores[self.others].sort().values
        fair = fair[(2 * torch.arange(len(nodes)) + 1) * len(fair) // (2 * len(nodes))]
        return probabilities.index_put((nodes[order],), torch.stack([1 - fair, fair], dim=1))

    def columns(self, probabilities: Tensor) -> dict[str, np.ndarray]:
        """Rank 1 has the highest score. A labelled node has no rank."""
        scores, nodes = probabilities[:, 1].numpy(), np.flatnonzero(~self.labelled.numpy())
        ranks = np.full(len(scores), np.nan)
        ranks[nodes[np.argsort(-scores[nodes], kind="stable")]] = np.arange(1, len(nodes) + 1)
        return {"score": scores, "rank": ranks}
