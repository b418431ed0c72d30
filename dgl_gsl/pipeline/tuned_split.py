"""Keeps the nodes that chose a recipe's settings out of the test set of every run that uses it.

A tuned recipe names the split that it was tuned on. Data that gives the same masks is its data.
Where nodes have ids, it also knows them by those, so rows may be moved, added and removed.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dgl_gsl.data import Dataset, Split
from dgl_gsl.data.splits import shuffle_within_classes
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.config import ModelConfig, TunedOn
from dgl_gsl.pipeline.fingerprints import hash_of_split
from dgl_gsl.pipeline.state import State

_HASH = np.dtype(">u4")


def tuned_on(state: State) -> TunedOn:
    """What a recipe that is tuned on this state's split stores."""
    index, seed = state.config["split"], state.config.get("split_seed", state.seed)
    dataset, split, seen = state.require("dataset"), state.require("split"), None
    if index == "drawn" and dataset.node_ids is not None:
        seen = np.sort(_hashed_ids(dataset)[(split.train | split.val).numpy()]).tobytes().hex()
    masks = hash_of_split(split)
    return TunedOn(seed=seed, split=None if index == "drawn" else index, masks=masks, seen=seen)


def on_split(state: State, tuned: TunedOn) -> State:
    """`state` with that split in place of its own. Its seed still decides all else."""
    dataset = state.require("dataset")
    split, seen = dataset.choose_split(tuned.seed, tuned.split), _seen_in(dataset, tuned)
    if seen is not None and (split.test & seen).any():
        split = _drawn_around(seen, dataset, tuned.seed)
    if hash_of_split(split) == hash_of_split(state.require("split")):
        return state
    named = {"split": "drawn" if tuned.split is None else tuned.split, "split_seed": tuned.seed}
    return replace(state, split=split, config={**state.config, **named})


def with_unseen_test_nodes(
    state: State, configs: Iterable[ModelConfig], split_is_named: bool = False
) -> State:
    """Moves to a recipe's own split if its tuning saw a test node; all `configs` then share it.

    A split that the user named or made, or that a prior was fitted on, is refused instead.
    """
    dataset = state.require("dataset")
    tunings = [
        (config.label, config.tuned_on, seen)
        for config in configs
        if config.tuned_on and (seen := _seen_in(dataset, config.tuned_on)) is not None
    ]
    for label, tuned, seen in tunings:
        split = state.require("split")
        if not (split.test & seen).any():
            continue
        is_the_seeds = hash_of_split(split) == hash_of_split(dataset.choose_split(state.seed))
        if split_is_named or not is_the_seeds or state.prior is not None:
            own = f"seed {tuned.seed}" if tuned.split is None else f"split {tuned.split}"
            raise SettingError(
                f"The recipe {label} was tuned on {int((split.test & seen).sum()):,} of this "
                f"split's test nodes, so the score would be too good. Use it with {own}, tune on "
                "this split, or delete [tuned_on] from the recipe to accept that."
            )
        state = on_split(state, tuned)
        if not state.require("split").test.any():
            raise SettingError(
                f"The recipe {label} was tuned on all of these labelled nodes, so none is left to "
                "test on. Tune on this data, or delete [tuned_on] from the recipe to accept that."
            )
        if others := [name for name, _, x in tunings if (state.require("split").test & x).any()]:
            raise SettingError(
                f"The recipes {label} and {others[0]} were tuned on different splits, so no test "
                "set is new to both. Tune them with the same seed and split."
            )
    return state


def _seen_in(dataset: Dataset, tuned: TunedOn) -> Tensor | None:
    """The nodes that tuning trained or validated on. None if it had other data."""
    if tuned.seen and dataset.node_ids is not None and not dataset.splits:
        is_seen = np.isin(_hashed_ids(dataset), np.frombuffer(bytes.fromhex(tuned.seen), _HASH))
        if is_seen.any():
            return torch.from_numpy(is_seen)
    if tuned.split is not None and tuned.split >= len(dataset.splits):
        return None
    split = dataset.choose_split(tuned.seed, tuned.split)
    return split.train | split.val if hash_of_split(split) == tuned.masks else None


def _drawn_around(seen: Tensor, dataset: Dataset, seed: int) -> Split:
    """A drawn split, in which unseen nodes take the test's places as far as they go."""
    usual, classes = dataset.choose_split(seed), dataset.task.strata(dataset.labels)
    places = classes[usual.test].bincount(minlength=int(classes.max()) + 1)[classes]

    def first_among(free: Tensor) -> Tensor:
        return free & (shuffle_within_classes(classes.where(free, -1), seed)[0] < places)

    test = first_among((classes >= 0) & ~seen)
    val = first_among((classes >= 0) & ~test)
    return Split((classes >= 0) & ~test & ~val, val, test)


def _hashed_ids(dataset: Dataset) -> np.ndarray:
    ids = dataset.node_ids.to_numpy(zero_copy_only=False)
    return pd.util.hash_array(ids, categorize=False).astype(_HASH)
