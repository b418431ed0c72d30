"""Generated graphs. Their features and labels are random, so they show cost only."""

import numpy as np

from dgl_gsl.data import Dataset

# isort: split
import torch

_SMALL_PART = 400


def skewed(nodes: int, pairs: int, features: int = 128, classes: int = 40) -> Dataset:
    """Heavy-tailed degrees, with the hubs spread over the ids."""
    rng = np.random.default_rng(0)
    popular = rng.permutation(nodes)[(nodes * rng.random(pairs) ** 2).astype(int)]
    return _with_edges(np.c_[popular, rng.integers(nodes, size=pairs)], nodes, features, classes)


def many_small(count: int, features: int = 128, classes: int = 40) -> Dataset:
    """A batch of rings with 10 to 40 nodes, the size of molecules."""
    sizes = np.random.default_rng(0).integers(10, 41, count)
    nodes, ends = np.arange(sizes.sum()), sizes.cumsum()
    following = nodes + 1
    following[ends - 1] = ends - sizes
    data = _with_edges(np.c_[nodes, following], len(nodes), features, classes)
    data.graph.set_batch_num_nodes(torch.from_numpy(sizes))
    return data


def small_part(data: Dataset) -> Dataset:
    """A few nodes with the same kind of features, to warm up on."""
    assert data.features is not None
    nodes = torch.arange(min(_SMALL_PART, data.num_nodes))
    edges = torch.stack([nodes.repeat(2), torch.cat([nodes.roll(1), nodes.roll(2)])], dim=1)
    labels = nodes % data.num_classes
    return Dataset.from_arrays(
        labels=labels, features=data.features[nodes], edges=edges, task="classes"
    )


def _with_edges(edges: np.ndarray, nodes: int, features: int, classes: int) -> Dataset:
    rng = np.random.default_rng(1)
    x = rng.standard_normal((nodes, features), dtype=np.float32)
    labels = rng.integers(classes, size=nodes)
    return Dataset.from_arrays(labels=labels, features=x, edges=edges, task="classes")
