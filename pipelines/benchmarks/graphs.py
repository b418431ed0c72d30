"""Generated graphs. But for `planted`, their labels are random, so they show cost only."""

import numpy as np

from dgl_gsl.data import Dataset

# isort: split
import torch

_SMALL_PART, _SMALL_GRAPH = 400, 25


def skewed(nodes: int, pairs: int, features: int = 128, classes: int = 40) -> Dataset:
    return _with_edges(_skewed_pairs(nodes, pairs), nodes, features, classes)


def planted(nodes: int, pairs: int, features: int = 128, classes: int = 10) -> Dataset:
    """Classes that show a little in the features and in the edges. Half of the nodes train."""
    rng, labels = np.random.default_rng(1), np.arange(nodes) % classes
    source, target = _skewed_pairs(nodes, pairs).T
    alike = (target - labels[target] + labels[source]) % nodes
    edges = np.sort(np.c_[source, np.where(rng.random(pairs) < 0.2, alike, target)], axis=1)
    centres = rng.standard_normal((classes, features), dtype=np.float32) / features**0.5
    x, part = (
        centres[labels] + rng.standard_normal((nodes, features), np.float32),
        rng.random(nodes),
    )
    split = {"train": part < 0.5, "val": (part >= 0.5) & (part < 0.7), "test": part >= 0.7}
    return Dataset.from_arrays(labels=labels, features=x, edges=edges, task="classes", **split)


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
    part = Dataset.from_arrays(
        labels=labels, features=data.features[nodes], edges=edges, task="classes"
    )
    if data.graph.batch_size > 1:
        part.graph.set_batch_num_nodes((nodes // _SMALL_GRAPH).bincount())
    return part


def _skewed_pairs(nodes: int, pairs: int) -> np.ndarray:
    """Heavy-tailed degrees, with the hubs spread over the ids."""
    rng = np.random.default_rng(0)
    popular = rng.permutation(nodes)[(nodes * rng.random(pairs) ** 2).astype(int)]
    return np.c_[popular, rng.integers(nodes, size=pairs)]


def _with_edges(edges: np.ndarray, nodes: int, features: int, classes: int) -> Dataset:
    rng = np.random.default_rng(1)
    x = rng.standard_normal((nodes, features), dtype=np.float32)
    labels = rng.integers(classes, size=nodes)
    return Dataset.from_arrays(labels=labels, features=x, edges=edges, task="classes")
