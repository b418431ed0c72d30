"""A small graph with planted classes, as the arrays of an .npz file."""

import numpy as np

from dgl_gsl.data import Dataset

NODES = 90


def arrays(**changes):
    rng = np.random.default_rng(0)
    nodes = np.arange(NODES)
    source = rng.integers(NODES, size=200)
    return {
        "features": np.eye(3, 6)[nodes % 3] * 2 + rng.normal(size=(NODES, 6)),
        "labels": nodes % 3,
        # With the lower node first they have no direction, which would cost every test a trial.
        "edges": np.sort(np.c_[source, (source + 3 * rng.integers(30, size=200)) % NODES], axis=1),
        "train": nodes < 30,
        "val": (nodes >= 30) & (nodes < 60),
        "test": nodes >= 60,
        **changes,
    }


def dataset(**changes):
    return Dataset.from_arrays("toy", **arrays(**changes))


def write(path="toy.npz", **changes):
    np.savez(path, **{key: value for key, value in arrays(**changes).items() if value is not None})
    return str(path)
