"""The step that fits a prior to the graph, for any model. It never sees a test label."""

from dataclasses import replace

import torch

from dgl_gsl._runtime import workers
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.pipeline.problems import problem_of
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.trainable import require_trainable
from dgl_gsl.repair import FittedPrior
from dgl_gsl.training import Checkpoints


class Repair:
    """Fills `state.prior` and `state.audit`, and leaves `state.dataset` as it is.

    VGCN then starts from that prior, and any other model trains on the graph that it weighs.
    With `keep_labels`, the fit reads the labels as given, even if they are clearly noisy.
    """

    def __init__(self, *, keep_labels: bool = False) -> None:
        workers.join()
        self._inputs = Inputs(wrong_labels="keep" if keep_labels else None)
        self._shared: FittedPrior | None = None

    @classmethod
    def sharing(cls, prior: FittedPrior | None, keep_labels: bool = False) -> "Repair":
        """A step that takes `prior`, which another run fitted with the same data and seed."""
        step = cls(keep_labels=keep_labels)
        step._shared = prior
        return step

    def planned(self, state: State) -> State:
        """`state` with this step in its configuration, once it is known to apply."""
        dataset = state.require("dataset")
        require_trainable(dataset)
        if dataset.molecules is not None:
            raise SettingError(
                f"{dataset.name} has many graphs, and Repair acts on one. Run it without repair."
            )
        if state.fit is not None:
            raise SettingError("Put Repair before Train: these predictions are already made.")
        if state.prior is not None:
            raise SettingError("This graph is repaired already. Use Repair once.")
        return replace(state, config={**state.config, "repair": True})

    def __call__(self, state: State) -> State:
        state = self.planned(state)
        given = state.require("dataset"), state.require("split"), self._inputs, torch.device("cpu")
        problem = problem_of(*given, checkpoints=Checkpoints(state.checkpoints))
        return state.with_prior(problem.kept_prior(state.seed, self._shared))
