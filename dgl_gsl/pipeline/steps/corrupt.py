"""The step that damages the graph."""

from dataclasses import replace

import numpy as np

from dgl_gsl.errors import SettingError, require_known
from dgl_gsl.ops.pairs import contains, distinct
from dgl_gsl.pipeline.state import State
from dgl_gsl.transforms import CORRUPTIONS, EdgeChanges


class Corrupt:
    """Applies a corruption written `name:amount`, such as `add:0.5`, under the run's seed."""

    def __init__(self, spec: str) -> None:
        self.name, _, amount = (part.strip() for part in str(spec).partition(":"))
        require_known("corruption", self.name, CORRUPTIONS)
        try:
            self.amount = float(amount)
        except ValueError:
            raise SettingError(
                f"Write a corruption as name:amount, such as {self.name}:0.5, not {spec!r}."
            ) from None
        CORRUPTIONS[self.name](self.amount)  # checks the amount before any data is read

    @classmethod
    def sweep(cls, spec: str) -> list["Corrupt"]:
        """One step for each amount of `name:amount,amount,...`."""
        name, _, amounts = spec.partition(":")
        return [cls(f"{name}:{amount}") for amount in amounts.split(",")]

    def __str__(self) -> str:
        return f"{self.name}:{self.amount:.12g}"

    def __call__(self, state: State) -> State:
        if state.fit is not None:
            raise SettingError("Put Corrupt before Train: these predictions are already made.")
        if state.prior is not None:
            raise SettingError("Put Corrupt before Repair: the prior is fitted to this graph.")
        dataset, earlier = state.require("dataset"), state.config.get("corrupt", [])
        if dataset.molecules is not None:
            raise SettingError(f"{dataset.name} has many graphs, and a corruption acts on one.")
        # Each corruption of a chain draws from its own stream, apart from the split's.
        seed = int(np.random.SeedSequence([state.seed, 1 + len(earlier)]).generate_state(1)[0] >> 1)
        corruption = CORRUPTIONS[self.name](self.amount, seed=seed)
        graph, changes = corruption.apply(dataset.graph, dataset.labels)
        links = None if dataset.links is None else dataset.links.moved_to(graph, seed)
        return replace(
            state,
            config={**state.config, "corrupt": [*earlier, str(self)]},
            dataset=replace(dataset, graph=graph, links=links),
            changes=changes if state.changes is None else _combine(state.changes, changes),
        )


def _combine(first: EdgeChanges, second: EdgeChanges) -> EdgeChanges:
    """The net changes. A pair that one adds and the other removes has not changed."""
    added, removed = distinct(first.added, second.added), distinct(first.removed, second.removed)
    return EdgeChanges(added[~contains(removed, added)], removed[~contains(added, removed)])
