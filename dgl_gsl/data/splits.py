"""Training, validation and test nodes: checked when they are given, and drawn when not."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgl_gsl.data.arrays import Array, as_node_ids, as_numbers
from dgl_gsl.errors import DataError, require_setting
from dgl_gsl.tasks import task_of

PARTS = ("train", "val", "test")

_STAND_IN_SHARE = 0.2
_STAND_INS_A_POSITIVE, _FEWEST_STAND_INS = 10, 500


@dataclass(frozen=True, eq=False)
class Split:
    """Training, validation and test nodes, as disjoint masks [N]. Only `train` must hold a node."""

    train: Tensor
    val: Tensor
    test: Tensor

    def __post_init__(self) -> None:
        for part in PARTS:
            mask = getattr(self, part)
            # Torch would read 0s and 1s of another type as node ids.
            if getattr(mask, "dtype", None) != torch.bool or mask.shape != (len(self.train),):
                raise DataError(f"Split: {part} must be a bool tensor with an entry for each node.")
        _check_disjoint({part: getattr(self, part) for part in PARTS}, "Split")
        if not self.train.any():
            raise DataError("Split: train is empty. Put labelled nodes in it.")


def draw_split(labels: Tensor, seed: int = 0) -> Split:
    """60/20/20 of the labelled nodes of each class; a class of 1 or 2 nodes only trains.

    Multi-label nodes, and those with numbers as targets, are drawn as one class.
    """
    classes = task_of(labels).strata(labels)
    if not (classes >= 0).any():
        raise DataError("No node has a label, so no split can be drawn. Label some nodes.")
    rank, class_size = shuffle_within_classes(classes, seed)
    held_out = (class_size + 2) // 5  # a fifth, rounded
    labelled = classes >= 0
    return Split(
        train=labelled & (rank >= 2 * held_out),
        val=labelled & (rank >= held_out) & (rank < 2 * held_out),
        test=labelled & (rank < held_out),
    )


def with_stand_ins(split: Split, is_positive: Tensor, seed: int) -> Split:
    """The positives keep their parts, and the unlabelled nodes are drawn to stand in as negatives.

    Few of them train, since a model learns those as good. The rest are held out, in equal shares
    beside the held-out positives.
    """
    train, val, test = (getattr(split, part) & is_positive for part in PARTS)
    if not train.any():
        raise DataError("No training node has a label. Put some of the labelled nodes in train.")
    rank, count = shuffle_within_classes(is_positive, seed)[0], int((~is_positive).sum())
    enough = max(_STAND_INS_A_POSITIVE * int(train.sum()), _FEWEST_STAND_INS)
    trains = rank < min(math.ceil(_STAND_IN_SHARE * count), enough)
    held_out, is_even = ~is_positive & ~trains, rank % 2 == 0
    return Split(
        train=train | (~is_positive & trains),
        val=val | (held_out & val.any() & (is_even | ~test.any())),
        test=test | (held_out & test.any() & (~is_even | ~val.any())),
    )


def shuffle_within_classes(classes: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """For each node, its place in a random order of its class, and the size of that class."""
    require_setting(seed >= 0, "seed", seed, "0 or more")
    shuffled = torch.from_numpy(np.random.default_rng(seed).permutation(len(classes)))
    _, group, sizes = classes.cpu().unique(return_inverse=True, return_counts=True)
    place = shuffled[group[shuffled].argsort(stable=True)].argsort()
    rank = place - (sizes.cumsum(0) - sizes)[group]
    return rank.to(classes.device), sizes[group].to(classes.device)


def mask_of(ids: Array, num_nodes: int, place: str) -> NDArray[np.bool_]:
    mask = np.zeros(num_nodes, dtype=bool)
    mask[as_node_ids(ids, num_nodes, place)] = True
    return mask


def as_splits(
    masks: Mapping[str, Array | None], labels: Tensor, places: Mapping[str, str]
) -> tuple[Split, ...]:
    """Splits from a mask, or a stack of masks, for each part. One mask serves all splits.

    Data with no labels has no splits.
    """
    stacks = {
        part: _as_mask_stack(mask, len(labels), places[part])
        for part, mask in masks.items()
        if mask is not None
    }
    labelled = task_of(labels).is_labelled(labels)
    if not stacks or not labelled.any():
        return ()
    if "train" not in stacks:
        raise DataError(
            f"{places[next(iter(stacks))]}: there is no training mask to go with it. "
            "Add one, or give no masks to have a split drawn."
        )
    count = max(map(len, stacks.values()))
    for part, stack in stacks.items():
        if len(stack) not in (1, count):
            raise DataError(
                f"{places[part]}: there are {len(stack)} masks, but {count} splits. "
                "Give one mask for each split."
            )
    nobody = torch.zeros(1, len(labels), dtype=torch.bool)
    splits = []
    for index in range(count):
        chosen = {part: stacks.get(part, nobody).expand(count, -1)[index] for part in PARTS}
        _check_disjoint(chosen, f"{places['splits']}, split {index}")
        if not (chosen["train"] & labelled).any():
            raise DataError(
                f"{places['train']}, split {index}: no training node has a label. "
                "Put labelled nodes in the training mask."
            )
        splits.append(Split(**{part: mask & labelled for part, mask in chosen.items()}))
    return tuple(splits)


def _as_mask_stack(masks: Array, num_nodes: int, place: str) -> Tensor:
    masks = as_numbers(masks, place)
    if masks.size == 0:
        return torch.zeros(1, num_nodes, dtype=torch.bool)
    if not ((masks == 0) | (masks == 1)).all():
        raise DataError(
            f"{place}: it holds values other than 0 and 1, like a list of node ids. "
            f"Give a mask with a true or false for each node: np.isin(np.arange({num_nodes}), ids)."
        )
    if masks.ndim not in (1, 2) or num_nodes not in masks.shape:
        raise DataError(
            f"{place}: the shape is {list(masks.shape)}. With {num_nodes} nodes, "
            f"give a mask of shape [{num_nodes}] or [splits, {num_nodes}]."
        )
    by_split = masks if masks.shape[-1] == num_nodes else masks.T
    return torch.from_numpy(np.ascontiguousarray(np.atleast_2d(by_split) == 1))


def _check_disjoint(masks: Mapping[str, Tensor], place: str) -> None:
    for first, second in combinations(masks, 2):
        shared = (masks[first] & masks[second]).nonzero()
        if len(shared):
            raise DataError(
                f"{place}: {first} and {second} overlap in {len(shared)} of the nodes, first at "
                f"node {int(shared[0])}. Put each node in one part at most."
            )
