"""The step that trains a model. It never sees a test label."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from dgl_gsl._runtime import workers
from dgl_gsl._runtime.memo import constant
from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.config import ModelConfig, configure
from dgl_gsl.pipeline.migrations import format_1_choices
from dgl_gsl.pipeline.models.base import ModelSettings, Trial
from dgl_gsl.pipeline.problems import batches_of, problem_of, two_nodes
from dgl_gsl.pipeline.progress_bar import epoch_bar
from dgl_gsl.pipeline.result import identity, short_hash
from dgl_gsl.pipeline.run_folder import format_of_checkpoints
from dgl_gsl.pipeline.sizing import choose_batch_size, cure_for_memory, size_of
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.trainable import require_trainable, unused_parts, warn_of
from dgl_gsl.pipeline.tuned_split import with_unseen_test_nodes
from dgl_gsl.training import Checkpoints, Fit, Problem, fit
from dgl_gsl.training.devices import find_device, seeded

_SCHEDULE = {"epochs", "lr", "weight_decay", "patience", "precision", "schedule"}


@dataclass(frozen=True)
class _Trained:
    """`val_scores` is shared by all trials of one variant, and is whole after the last."""

    trial: Trial
    problem: Problem
    fit: Fit
    variant: dict[str, Any]
    val_scores: dict[str, float | None]

    @property
    def chosen(self) -> dict[str, Any]:
        chosen = self.variant | self.trial.chosen
        if self.fit.class_factors:
            chosen["class_factors"] = self.fit.class_factors
        if len(self.val_scores) > 1:
            chosen["val_scores"] = self.val_scores
        return chosen


class Train:
    """Trains `model` (a model's or a recipe's name) with its defaults, `recipe` and `settings`."""

    def __init__(
        self,
        model: str | ModelConfig | None = None,
        recipe: str | Path | None = None,
        *,
        device: str = "cpu",
        progress: bool = True,
        **settings: Any,
    ) -> None:
        self.config = (
            model if isinstance(model, ModelConfig) else configure(model, recipe, settings)
        )
        workers.join()
        self.device, self.progress = find_device(device), progress and workers.rank() == 0
        # Building each variant once brings on the modules' own checks, before any work.
        problem, size = two_nodes(self.device), size_of(None, self.device)
        with seeded(0, self.device):
            for variant in self.config.variants:
                variant.sized(size).check_size(size)
                variant.model_copy(update=variant.automatic(problem)).build(problem)

    def as_format_1(self) -> "Train":
        """This step with the model that it trained in format 1, to add runs to such a folder."""
        step, config = copy(self), self.config
        pinned = (x.with_chosen(format_1_choices(config.model, vars(x))) for x in config.variants)
        step.config = replace(config, variants=tuple(pinned))
        return step

    def planned(self, state: State) -> State:
        """`state` with this step in its configuration, once the data is known to fit."""
        dataset = state.require("dataset")
        require_trainable(dataset)
        state, size = with_unseen_test_nodes(state, [self.config]), size_of(dataset, self.device)
        for variant in self.config.variants:
            variant.sized(size).check_size(size)
            if state.config.get("repair"):
                variant.check_repair()
        if state.prior_inputs is not None:
            graph, split = state.prior_inputs
            # With another split, the prior could have read test labels.
            if graph is not dataset.graph or split is not state.split:
                raise SettingError(
                    "The graph or the split has changed since Repair. Put Repair after that step."
                )
        place: dict[str, Any] = {"device": str(self.device)}
        if workers.count() > 1:
            place = {"device": self.device.type, "workers": workers.count()}
        config = {**state.config, **self.config.as_record(), **place}
        unused = unused_parts(dataset)
        return replace(state, config=config, unused=unused, scores=None, folder=None, result=None)

    def __call__(self, state: State) -> State:
        state, told = self.planned(state), state.unused
        warn_of(notice for notice in state.unused if notice not in told)
        if workers.count() > 1:
            workers.require_agreement(short_hash(identity(state)), "their settings, seed or data")
        resumed, best = 0, None
        for index in range(len(self.config.variants)):
            for trained in self._train_trials(state, index):
                resumed += trained.fit.resumed_from
                if best is None or trained.fit.best.score > best.fit.best.score:
                    best = trained
                del trained  # a loser is freed before the next is built
        assert best is not None
        return replace(
            state,
            features=best.problem.features,
            scaling=best.problem.scaling,
            model=best.trial.objective.model,
            objective=best.trial.objective,
            fit=best.fit,
            chosen=best.chosen,
            audit=best.trial.audit if state.prior is None else state.prior.audit,
            resumed_from_epoch=resumed,
        )

    def _train_trials(self, state: State, index: int) -> Iterator[_Trained]:
        """Those of one variant. Each may stop early if it is far behind the best of them so far."""
        variant = self.config.variants[index]
        checkpoints = Checkpoints(state.checkpoints, variant.checkpoint_every).within(index)
        problem, pinned = self._problem(state, variant, checkpoints)
        picked = variant.model_dump(include=set(self.config.choose)) | pinned
        variant = variant.with_chosen(pinned)
        if problem.batch_size is not None:
            picked["batch_size"] = problem.batch_size
        rival, batches = None, batches_of(problem, state.seed)
        val_scores: dict[str, float | None] = {}
        cure = cure_for_memory(problem.batch_size, len(problem.features))
        with (
            memory_explained("Training", cure),
            seeded(state.seed, self.device),
            constant(problem.features),
        ):
            for trial in variant.trials(problem, state.seed):
                options = {"batches": batches, "checkpoints": checkpoints.within(len(val_scores))}
                result = self._fit(state, trial, problem, rival=rival, **options)
                val_scores[trial.name] = result.best.val_score
                rival = max(rival or result, result, key=lambda fit: fit.best.score)
                yield _Trained(trial, problem, result, picked, val_scores)
                del trial, result

    def _problem(
        self, state: State, variant: ModelSettings, checkpoints: Checkpoints
    ) -> tuple[Problem, dict[str, Any]]:
        """With the settings that an unfinished run of format 1 must resume with."""
        dataset = state.require("dataset")
        whole, pairs = size_of(dataset, self.device), variant.repaired_pairs(state.prior)
        whole = whole if pairs is None else whole._replace(pairs=len(pairs.keys))
        # Kept, so that a run resumes in the same batches on a machine with other memory.
        size = choose_batch_size(variant, whole) or 0
        size = int(checkpoints.keep("batch-size", lambda: {"size": torch.tensor(size)})["size"])
        is_format_1 = workers.from_first(lambda: format_of_checkpoints(checkpoints.folder)) == 1
        pinned = format_1_choices(self.config.model, vars(variant), size > 0) if is_format_1 else {}
        given = dataset, state.require("split"), variant.scaling, self.device
        problem = problem_of(*given, size or None, checkpoints)
        problem = replace(problem, prior=state.prior) if pairs is None else problem.repaired(pairs)
        return problem, pinned

    def _fit(self, state: State, trial: Trial, problem: Problem, **options: Any) -> Fit:
        words = (
            self.config.label,
            trial.name,
            *state.config.get("corrupt", []),
            f"seed {state.seed}",
        )
        settings, title = trial.settings, " ".join(filter(None, words))
        options |= settings.model_dump(include=_SCHEDULE)
        trial.objective.model.to(self.device)
        with epoch_bar(title, settings.epochs, self.progress) as on_epoch:
            return fit(trial.objective, problem.validation, **options, on_epoch=on_epoch)
