"""Mini-batches: a few clusters of nodes, or a few whole graphs, for each step of each worker."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime import workers
from dgl_gsl._runtime.stand_ins import StandIns
from dgl_gsl.nn.node_batch import WithContext

# As shares of a batch's members. Together, the halo and the sample at most double the batch.
_MOST_IN_THE_HALO, _MOST_IN_THE_SAMPLE = 0.75, 0.5
_LABELS_A_STEP = 5_000


@dataclass(frozen=True)
class Batch:
    """`members` are nodes or graphs, `share` is the chance of each to be in it, and `seed` is for
    its dropout and samples, which leaves torch's own generator alike on all workers. A step may
    take several batches, and the first one `starts_step`.
    """

    members: Tensor
    share: float
    seed: int
    starts_step: bool = True

    def with_context(
        self, halo_of: Callable[[Tensor, int], Tensor] | None, num_nodes: int
    ) -> tuple[WithContext, StandIns]:
        """The member nodes, their halo, and a uniform sample of the rest of the graph.

        The halo keeps the edges that leave the members' clusters. The sample stands in for the
        rest in all-pair attention, which would otherwise take a few clusters for the whole graph.
        """
        near, count = self.members, len(self.members)
        if halo_of is not None:
            near = torch.cat([near, halo_of(near, int(_MOST_IN_THE_HALO * count))])
        rest = np.delete(np.arange(num_nodes), near.numpy())
        size = min(len(rest), 2 * count - len(near), math.ceil(_MOST_IN_THE_SAMPLE * count))
        sample = np.sort(np.random.default_rng(self.seed).choice(rest, size, replace=False))
        nodes = torch.cat([near, torch.from_numpy(sample)])
        return WithContext(nodes, count), StandIns(len(nodes), size, len(rest) / max(size, 1))


class Batches:
    """In each epoch, deals whole `groups` of members into `count` batches at random.

    Given the number of training `labels`, a step adds up batches until it has seen 5,000 of them,
    or the whole epoch. With few labels, training then takes the same steps as on the whole graph.
    """

    def __init__(self, groups: Sequence[Tensor], count: int, labels: int | None = None) -> None:
        self.groups, self.count = groups, count
        most = count if labels is None else labels // _LABELS_A_STEP
        self.steps_an_epoch = max(min(most, count // workers.count()), 1)

    @classmethod
    def of_rows(cls, rows: Tensor, batch_size: int) -> "Batches":
        return cls(rows.split(1), count_batches(len(rows), batch_size))

    @classmethod
    def of_clusters(
        cls, cluster_of: Tensor, batch_size: int, labels: int | None = None
    ) -> "Batches":
        sizes = cluster_of.bincount()
        groups = cluster_of.argsort(stable=True).split(sizes[sizes > 0].tolist())
        return cls(groups, count_batches(len(cluster_of), batch_size), labels)

    def steps(self) -> Iterator[list[Batch]]:
        """This worker's batches of one epoch, for each step."""
        batches = list(self.epoch())
        for indices in np.array_split(range(len(batches)), self.steps_an_epoch):
            yield [replace(batches[i], starts_step=bool(i == indices[0])) for i in indices]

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
