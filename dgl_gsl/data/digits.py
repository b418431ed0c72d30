"""scikit-learn's handwritten digits as a graph with few labels. It needs no download."""

from pathlib import Path

import torch

from dgl_gsl.data.dataset import Dataset
from dgl_gsl.data.splits import shuffle_within_classes
from dgl_gsl.ops.neighbours import neighbour_pairs
from dgl_gsl.ops.pairs import ends_of

_NEIGHBOURS = 10
_SPLITS = 10
_TRAIN_PER_CLASS = 10
_VAL_PER_CLASS = 30


def load_digits(root: Path) -> Dataset:
    """1,797 images of digits, each linked to its 10 nearest; built in."""
    from sklearn import datasets  # slow to import

    pixels, labels = map(torch.from_numpy, datasets.load_digits(return_X_y=True))
    rank = torch.stack([shuffle_within_classes(labels, seed)[0] for seed in range(_SPLITS)])
    train, test = rank < _TRAIN_PER_CLASS, rank >= _TRAIN_PER_CLASS + _VAL_PER_CLASS
    return Dataset.from_arrays(
        "digits",
        features=pixels,
        labels=labels,
        edges=ends_of(neighbour_pairs(pixels, _NEIGHBOURS)),
        train=train,
        val=~(train | test),
        test=test,
    )
