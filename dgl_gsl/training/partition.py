"""Clusters of nodes for mini-batches, as in Cluster-GCN (Chiang et al., 2019)."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.training import multilevel
from dgl_gsl.training.batches import count_batches

# Few clusters skew the classes of a batch, and small ones cut many edges.
_FEWEST_A_BATCH, _MOST_A_BATCH, _NODES_A_CLUSTER = 4, 16, 250
_MOST_EDGES_FOR_METIS = 12_000_000
_FEWEST_NODES_FOR_METIS = 1_000  # `_zeroed_memory` misses the small blocks of a smaller graph
_M_PERTURB = -6


def find_clusters(graph: dgl.DGLGraph, batch_size: int, seed: int) -> Tensor:
    """Each node's cluster, with most edges within clusters: by METIS, where DGL can run it."""
    nodes = graph.num_nodes()
    each = min(max(batch_size // _NODES_A_CLUSTER, _FEWEST_A_BATCH), _MOST_A_BATCH)
    count = min(each * count_batches(nodes, batch_size), nodes)
    if graph.num_edges() == 0 or 2 * count > nodes:
        return torch.from_numpy(np.random.default_rng(seed).permutation(nodes) % count)
    thinned = _thinned(graph, seed)
    if nodes >= _FEWEST_NODES_FOR_METIS:
        # DGL has no METIS on Windows, and refuses conda-forge's 32-bit one.
        with suppress(dgl.DGLError), _silenced(), _zeroed_memory():
            return dgl.metis_partition_assignment(thinned, count)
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
def _zeroed_memory() -> Iterator[None]:
    """DGL's METIS reads memory that it never wrote, so its parts depend on what was freed before.

    Inside, glibc fills each new block with the complement of 255. Other C libraries cannot.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt, usual = ctypes.CDLL(None).mallopt, os.environ.get("MALLOC_PERTURB_", "")
    mallopt(_M_PERTURB, 255)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, int(usual) if usual.isdecimal() else 0)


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
