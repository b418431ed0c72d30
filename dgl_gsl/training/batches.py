"""Mini-batches: a few clusters of nodes, or a few whole graphs, for each step of each worker."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime import workers
from dgl_gsl.ops.pairs import chunks

_CLUSTERS_PER_BATCH = 4
_MOST_EDGES_FOR_METIS = 12_000_000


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


def find_clusters(graph: dgl.DGLGraph, batch_size: int, seed: int) -> Tensor:
    """Each node's cluster by METIS, which keeps most edges within clusters."""
    nodes = graph.num_nodes()
    count = min(_CLUSTERS_PER_BATCH * count_batches(nodes, batch_size), nodes)
    if graph.num_edges() == 0 or 2 * count > nodes:
        return torch.from_numpy(np.random.default_rng(seed).permutation(nodes) % count)
    with _silenced():
        return dgl.metis_partition_assignment(_thinned(graph, seed), count)


def _thinned(graph: dgl.DGLGraph, seed: int) -> dgl.DGLGraph:
    """METIS needs hundreds of bytes an edge, so on a huge graph each node keeps only a few."""
    source, target = (ids.numpy() for ids in graph.edges())
    if len(source) > _MOST_EDGES_FOR_METIS:
        nodes, rng = graph.num_nodes(), np.random.default_rng(seed)
        degrees = sum(
            np.bincount(target[part], minlength=nodes) for part in chunks(len(target), 1 << 24)
        )
        chance = (max(_MOST_EDGES_FOR_METIS / 2 / nodes, 2) / np.maximum(degrees, 1)).astype(
            np.float32
        )
        kept = np.concatenate(
            [
                rng.random(len(target[part]), np.float32) < chance[target[part]]
                for part in chunks(len(target))
            ]
        )
        source, target = source[kept], target[kept]
    ends = (torch.from_numpy(ids).long() for ids in (source, target))
    return dgl.graph(tuple(ends), num_nodes=graph.num_nodes())


@contextmanager
def _silenced() -> Iterator[None]:
    """DGL prints its timings from Python to stdout, and from C++ to stderr."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
