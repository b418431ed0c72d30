"""The step that trains a model. It never sees a test label."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from dgl_gsl._runtime import workers
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.config import ModelConfig, configure
from dgl_gsl.pipeline.migrations import format_1_choices
from dgl_gsl.pipeline.mixing import train_mixture
from dgl_gsl.pipeline.models.auto import AutoSettings
from dgl_gsl.pipeline.models.base import Inputs, Settings
from dgl_gsl.pipeline.models.vgcn import VgcnSettings
from dgl_gsl.pipeline.problems import inputs_chosen, problem_of, two_nodes
from dgl_gsl.pipeline.result import identity, short_hash
from dgl_gsl.pipeline.run_folder import began_in_format_1
from dgl_gsl.pipeline.sizing import choose_batch_size, size_of
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.trainable import require_trainable, unused_parts, warn_of
from dgl_gsl.pipeline.trials import Trained, Trials
from dgl_gsl.pipeline.tuned_split import with_unseen_test_nodes
from dgl_gsl.repair import FittedPrior
from dgl_gsl.training import Checkpoints, Problem
from dgl_gsl.training.devices import find_device, seeded

# By seed and inputs, and then by whether they were audited.
KnownPriors = dict[tuple[int, Inputs], dict[bool, FittedPrior]]


class Train:
    """Trains `model` (a model or a recipe; by default auto) with `recipe` and `settings`."""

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
        self._priors: KnownPriors | None = None
        # Building each variant once brings on the modules' own checks, before any work.
        problem, size = two_nodes(self.device), size_of(None, self.device)
        with seeded(0, self.device):
            for variant in self.config.variants:
                variant.sized(size).check_size(size)
                variant.check_build(problem)

    def sharing(self, priors: KnownPriors) -> "Train":
        """This step, with its prior kept in `priors` for other runs on the same data."""
        step = copy(self)
        step._priors = priors
        return step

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
        unused = unused_parts(dataset, self.config.variants[0].inputs())
        return replace(state, config=config, unused=unused, scores=None, folder=None, result=None)

    def __call__(self, state: State) -> State:
        state, told = self.planned(state), state.unused
        warn_of(notice for notice in state.unused if notice not in told)
        if workers.count() > 1:
            workers.require_agreement(short_hash(identity(state)), "their settings, seed or data")
        resumed, best = 0, None
        for index in range(len(self.config.variants)):
            trained = self._train(state, index)
            resumed += trained.resumed
            if best is None or trained.fit.best.score > best.fit.best.score:
                best = trained
            del trained  # a loser is freed before the next is built
        assert best is not None
        fitted = best.problem.prior if state.prior is None else None
        has_fixed_graph = not isinstance(self.config.variants[0], VgcnSettings)
        return replace(
            state,
            own_repair=fitted.for_a_fixed_graph() if fitted and has_fixed_graph else None,
            evidence=None if best.problem.evidence is None else best.problem.evidence.fitted,
            features=best.problem.features,
            scaling=best.problem.scaling,
            model=best.objective.model,
            objective=best.objective,
            fit=best.fit,
            members=best.members,
            chosen=best.chosen,
            audit=best.audit if state.prior is None else state.prior.audit,
            resumed_from_epoch=resumed,
        )

    def _train(self, state: State, index: int) -> Trained:
        """One variant."""
        variant, made = self.config.variants[index], dict[bool, Problem]()
        checkpoints = Checkpoints(state.checkpoints, variant.checkpoint_every).within(index)
        picked = variant.model_dump(include=set(self.config.choose))
        details = " ".join([*state.config.get("corrupt", []), f"seed {state.seed}"])
        trials = Trials(state.seed, self.device, self.config.label, details, self.progress)
        if isinstance(variant, AutoSettings):
            size = size_of(state.require("dataset"), self.device)
            members = variant.members_for(size, bool(state.require("split").val.any()))
            problem_for = partial(self._problem, state, made, variant)
            trained = train_mixture(members, problem_for, trials, checkpoints)
        else:
            pinned = self._pinned(variant, checkpoints)
            resumed = variant.with_chosen(pinned())
            problem = self._problem(state, made, resumed, resumed, checkpoints)
            picked |= pinned(problem.batch_size is not None)
            trained = trials.best(variant.with_chosen(picked), problem, checkpoints)
        chosen = picked | inputs_chosen(trained.problem) | trained.chosen
        if state.prior is None and (prior := trained.problem.prior) is not None:
            chosen |= prior.as_chosen()
        return replace(trained, chosen=chosen)

    def _problem(
        self,
        state: State,
        made: dict[bool, Problem],
        asked: Settings,
        variant: Settings,
        checkpoints: Checkpoints,
    ) -> Problem:
        """For `variant`, which is the `asked` model or a member of it.

        Members share what is `made`. On a GPU they need two, if only some train in batches.
        """
        dataset = state.require("dataset")
        whole, pairs = size_of(dataset, self.device), variant.repaired_pairs(state.prior)
        whole = whole if pairs is None else whole._replace(pairs=len(pairs.keys))
        # Kept, so that a run resumes in the same batches on a machine with other memory.
        size = choose_batch_size(variant, whole) or 0
        size = int(checkpoints.keep("batch-size", lambda: {"size": torch.tensor(size)})["size"])
        is_on_cpu = size > 0 or self.device.type == "cpu"
        if made and not variant.uses_the_device:
            is_on_cpu = next(iter(made))
        if is_on_cpu not in made:
            priors = {} if self._priors is None else self._priors
            known = priors.setdefault((state.seed, asked.inputs()), {})
            shared = state.prior or next((x.prior for x in made.values()), None)
            given = dataset, state.require("split"), asked.inputs(), self.device
            made[is_on_cpu] = problem_of(
                *given,
                size or None,
                checkpoints,
                prior_of=lambda x: (
                    shared or asked.prior_for(replace(x, known_priors=known), state.seed)
                ),
            )
        problem = replace(made[is_on_cpu], batch_size=size or None, checkpoints=checkpoints)
        if state.prior is None:
            pairs = variant.repaired_pairs(problem.prior and problem.prior.for_a_fixed_graph())
        return problem if pairs is None else problem.repaired(pairs)

    def _pinned(self, variant: Settings, checkpoints: Checkpoints) -> Callable[..., dict[str, Any]]:
        """The settings that an unfinished run of format 1 must resume with, in batches or not."""
        if not workers.from_first(lambda: began_in_format_1(checkpoints.folder)):
            return lambda in_batches=False: {}
        return partial(format_1_choices, self.config.model, vars(variant))
