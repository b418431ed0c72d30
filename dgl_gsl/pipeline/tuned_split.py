"""Keeps the nodes that chose a recipe's settings out of the test set of every run that uses it.

A tuned recipe names the split that it was tuned on. Data that gives the same masks is its data.
"""

from collections.abc import Iterable
from dataclasses import replace

from dgl_gsl.data import Dataset, Split
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.config import ModelConfig, TunedOn
from dgl_gsl.pipeline.fingerprints import hash_of_split
from dgl_gsl.pipeline.state import State


def tuned_on(state: State) -> TunedOn:
    """What a recipe that is tuned on this state's split stores."""
    index, seed = state.config["split"], state.config.get("split_seed", state.seed)
    masks = hash_of_split(state.require("split"))
    return TunedOn(seed=seed, split=None if index == "drawn" else index, masks=masks)


def on_split(state: State, tuned: TunedOn) -> State:
    """`state` with that split in place of its own. Its seed still decides all else."""
    if hash_of_split(state.require("split")) == tuned.masks:
        return state
    split = state.require("dataset").choose_split(tuned.seed, tuned.split)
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
        (config.label, config.tuned_on, split.train | split.val)
        for config in configs
        if config.tuned_on and (split := _split_in(dataset, config.tuned_on))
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
        if others := [name for name, _, x in tunings if (state.require("split").test & x).any()]:
            raise SettingError(
                f"The recipes {label} and {others[0]} were tuned on different splits, so no test "
                "set is new to both. Tune them with the same seed and split."
            )
    return state


def _split_in(dataset: Dataset, tuned: TunedOn) -> Split | None:
    """None if the recipe was tuned on other data."""
    if tuned.split is not None and tuned.split >= len(dataset.splits):
        return None
    split = dataset.choose_split(tuned.seed, tuned.split)
    return split if hash_of_split(split) == tuned.masks else None
