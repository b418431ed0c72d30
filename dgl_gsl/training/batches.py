"""Mini-batches: a few clusters of nodes, or a few whole graphs, for each step of each worker."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dgl_gsl._runtime import workers


@dataclass(frozen=True)
class Batch:
    """`members` are nodes or graphs, `share` is the chance of each to be in it, and `seed` is for
    its dropout and samples, which leaves torch's own generator alike on all workers.
    """

    members: Tensor
    share: float
    seed: int


class Batches:
    """In each epoch, deals whole `groups` of members into `count` batches at random."""

    def __init__(self, groups: Sequence[Tensor], count: int) -> None:
        self.groups, self.count = groups, count

    @classmethod
    def of_rows(cls, rows: Tensor, batch_size: int) -> "Batches":
        return cls(rows.split(1), count_batches(len(rows), batch_size))

    @classmethod
    def of_clusters(cls, cluster_of: Tensor, batch_size: int) -> "Batches":
        sizes = cluster_of.bincount()
        groups = cluster_of.argsort(stable=True).split(sizes[sizes > 0].tolist())
        return cls(groups, count_batches(len(cluster_of), batch_size))

    def epoch(self) -> Iterator[Batch]:
        """This worker's batches. All workers draw alike from torch's generator."""
        order, seeds = torch.randperm(len(self.groups)), torch.randint(2**62, (self.count,))
        dealt = list(zip(order.tensor_split(self.count), seeds.tolist(), strict=True))
        for chosen, seed in dealt[workers.rank() :: workers.count()]:
            # Only with more workers than groups is a batch empty; it then repeats the first group.
            indices = chosen.tolist() or order[:1].tolist()
            members = torch.cat([self.groups[index] for index in indices]).sort().values
            yield Batch(members, 1 / min(self.count, len(self.groups)), seed)


def count_batches(members: int, batch_size: int) -> int:
    """Each worker gets equally many."""
    return math.ceil(members / batch_size / workers.count()) * workers.count()
