"""Clusters of nodes for mini-batches, as in Cluster-GCN (Chiang et al., 2019)."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.training import multilevel
from dgl_gsl.training.batches import count_batches

_CLUSTERS_PER_BATCH = 4
_MOST_EDGES_FOR_METIS = 12_000_000


def find_clusters(graph: dgl.DGLGraph, batch_size: int, seed: int) -> Tensor:
    """Each node's cluster, with most edges within clusters: by METIS, where DGL can run it."""
    nodes = graph.num_nodes()
    count = min(_CLUSTERS_PER_BATCH * count_batches(nodes, batch_size), nodes)
    if graph.num_edges() == 0 or 2 * count > nodes:
        return torch.from_numpy(np.random.default_rng(seed).permutation(nodes) % count)
    thinned = _thinned(graph, seed)
    try:
        with _silenced():
            return dgl.metis_partition_assignment(thinned, count)
    except dgl.DGLError:  # DGL has no METIS on Windows, and refuses conda-forge's 32-bit one
        source, target = (ids.numpy() for ids in thinned.edges())
        return torch.from_numpy(multilevel.partition(source, target, nodes, count, seed))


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
