"""The state of a run, and the chain of steps that carries it along."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from time import perf_counter
from typing import Any

from torch import Tensor, nn

from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.data import Dataset, Split
from dgl_gsl.errors import SettingError, require_setting
from dgl_gsl.evidence import Fitted
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.pipeline.fingerprints import Fingerprints
from dgl_gsl.repair import EdgeAudit, FittedPrior
from dgl_gsl.training import Fit
from dgl_gsl.training.direct import Predictor, Stored
from dgl_gsl.transforms import EdgeChanges

_MAKERS = {
    "dataset": "Load",
    "split": "Load",
    "prior": "Repair",
    "fit": "Train",
    "model": "Train",
    "scores": "Evaluate",
    "folder": "Save",
    "result": "Save",
}


@dataclass(frozen=True, eq=False)
class State:
    """All that a run knows so far: its data, model, predictions and scores.

    Each step returns a new state with more of it filled in. Use `dataclasses.replace`.

    config: what the steps were asked to do. `result.json` stores it.
    source: where the data was read from, unless it was in memory.
    changes: the pairs that corruption added and removed, all steps together.
    prior: what Repair fitted, and `prior_inputs` the graph and the split that it read.
    own_repair: without that step, the repair on which DIFFormer or `auto` chose to train, if any.
    features: the model's input, which starts with the data's columns as `scaling` makes them.
    evidence: all else that was fitted to make that input.
    fit: the history, the selected epoch, and the probabilities [N, C].
    chosen: the settings that the run filled in, from the data or on validation.
    members: the calibrated predictions [N, C] of each member of `auto` that was not dropped.
    audit: suspect and missing edges, if a prior was fitted.
    scores: `val_score`, `test_score`, and every metric under `val` and `test`.
    checkpoints: a folder where training keeps its progress, and finds it again.
    resumed_from_epoch: the epochs, of all trials together, that were found there.
    folder, result: where the run is saved, and its `result.json`.
    unused: sentences on the parts of the data that training does not read.
    has_first_reading: whether the data was read as runs of format 1 read it.
    fingerprints: the data's hashes, kept only while no user's code could change it in place.
    """

    seed: int = 0
    config: Mapping[str, Any] = field(default_factory=dict)
    dataset: Dataset | None = None
    split: Split | None = None
    source: Mapping[str, Any] | None = None
    changes: EdgeChanges | None = None
    features: Tensor | None = field(default=None, repr=False)
    scaling: Scaling | None = field(default=None, repr=False)
    evidence: Fitted | None = field(default=None, repr=False)
    model: nn.Module | None = field(default=None, repr=False)
    objective: Predictor | None = field(default=None, repr=False)
    fit: Fit | None = field(default=None, repr=False)
    chosen: Mapping[str, Any] = field(default_factory=dict)
    audit: EdgeAudit | None = field(default=None, repr=False)
    scores: Mapping[str, Any] | None = None
    seconds: Mapping[str, float] = field(default_factory=dict)
    folder: Path | None = None
    result: Mapping[str, Any] | None = field(default=None, repr=False)
    checkpoints: Path | None = None
    resumed_from_epoch: int = 0
    fingerprints: Fingerprints | None = field(default=None, repr=False)
    prior: FittedPrior | None = field(default=None, repr=False)
    prior_inputs: tuple[Any, Split] | None = field(default=None, repr=False)
    unused: tuple[str, ...] = ()
    has_first_reading: bool = False
    members: Mapping[str, Tensor] = field(default_factory=dict, repr=False)
    own_repair: FittedPrior | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        is_seed = isinstance(self.seed, Integral) and 0 <= self.seed < 2**31
        require_setting(is_seed, "seed", self.seed, f"a whole number from 0 to {2**31 - 1}")
        object.__setattr__(self, "seed", int(self.seed))  # DGL and JSON refuse numpy's integers

    @property
    def notices(self) -> tuple[str, ...]:
        """All that loading or training left out of the data, or added to it."""
        return (*self.require("dataset").notices, *self.unused)

    @property
    def probabilities(self) -> Tensor:
        return self.require("fit").probabilities

    @property
    def test_score(self) -> float | None:
        return self.require("scores")["test_score"]

    @property
    def num_parameters(self) -> int:
        """The numbers that training learns, as OGB's leaderboard counts them; of trees, leaves."""
        model = self.require("model")
        stored = sum(part.count for part in model.modules() if isinstance(part, Stored))
        return stored + sum(x.numel() for x in model.parameters() if x.requires_grad)

    def with_prior(self, prior: FittedPrior) -> "State":
        inputs = self.require("dataset").graph, self.require("split")
        return replace(self, prior=prior, prior_inputs=inputs, audit=prior.audit)

    def require(self, name: str) -> Any:
        """A field that an earlier step should have filled."""
        value = getattr(self, name)
        if value is None:
            raise SettingError(f"The state has no {name} yet. Run {_MAKERS[name]} first.")
        return value


Step = Callable[[State], State]


class Pipeline:
    """Steps run in order, each timed under its name. A pipeline is a step too."""

    def __init__(self, *steps: Step) -> None:
        self.steps = steps

    def __call__(self, state: State | None = None) -> State:
        state = state or State()
        for step in self.steps:
            name = getattr(step, "__name__", type(step).__name__).lower()
            started = perf_counter()
            with memory_explained(f"The step {name}"):
                state = step(state)
            if not isinstance(state, State):
                raise SettingError(
                    f"The step {name} must return a State, not {type(state).__name__}."
                )
            if not isinstance(step, Pipeline):
                spent = state.seconds.get(name, 0.0) + perf_counter() - started
                state = replace(state, seconds={**state.seconds, name: spent})
        return state
