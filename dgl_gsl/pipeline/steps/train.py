"""The step that trains a model. It never sees a test label."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from dgl_gsl._runtime import workers
from dgl_gsl._runtime.memo import constant
from dgl_gsl.pipeline.config import ModelConfig, configure
from dgl_gsl.pipeline.models.base import Contender, ModelSettings
from dgl_gsl.pipeline.problems import batches_of, problem_of, two_nodes
from dgl_gsl.pipeline.progress_bar import epoch_bar
from dgl_gsl.pipeline.result import short_hash
from dgl_gsl.pipeline.sizing import choose_batch_size, size_of
from dgl_gsl.pipeline.state import State
from dgl_gsl.training import Checkpoints, Fit, Problem, fit
from dgl_gsl.training.devices import find_device, seeded

_SCHEDULE = {"epochs", "lr", "weight_decay", "patience", "precision"}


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
        problem = two_nodes(self.device)
        with seeded(0, self.device):
            for variant in self.config.variants:
                variant.check_size(size_of(None, self.device))
                variant.model_copy(update=variant.automatic(problem)).build(problem)

    def planned(self, state: State) -> State:
        """`state` with this step in its configuration, once the data is known to fit."""
        for variant in self.config.variants:
            variant.check_size(size_of(state.require("dataset"), self.device))
        place: dict[str, Any] = {"device": str(self.device)}
        if workers.count() > 1:
            place = {"device": self.device.type, "workers": workers.count()}
        config = {**state.config, **self.config.as_record(), **place}
        return replace(state, config=config, scores=None, folder=None, result=None)

    def __call__(self, state: State) -> State:
        state = self.planned(state)
        if workers.count() > 1:
            workers.require_agreement(short_hash(state), "their settings, seed or data")
        resumed, best = 0, None
        for index, variant in enumerate(self.config.variants):
            checkpoints = Checkpoints(state.checkpoints, variant.checkpoint_every).within(index)
            trained = self._train(state, variant, checkpoints)
            resumed += trained.resumed_from_epoch
            if best is None or trained.require("fit").best.merit > best.require("fit").best.merit:
                best = trained
        assert best is not None
        return replace(best, resumed_from_epoch=resumed)

    def _train(self, state: State, variant: ModelSettings, checkpoints: Checkpoints) -> State:
        """Train each of the variant's contenders, and keep the best on validation."""
        problem = self._problem(state, variant, checkpoints)
        picked = variant.model_dump(include=set(self.config.choose))
        if problem.batch_size is not None:
            picked["batch_size"] = problem.batch_size
        leader, resumed, batches = state, 0, batches_of(problem, state.seed)
        trials: dict[str, float | None] = {}
        with seeded(state.seed, self.device), constant(problem.features):
            for contender in variant.contenders(problem, state.seed):
                rival = leader.fit if trials else None
                options = {"batches": batches, "checkpoints": checkpoints.within(len(trials))}
                result = self._fit(state, contender, problem, rival=rival, **options)
                trials[contender.name] = result.best.val_score
                resumed += result.resumed_from
                if rival is None or result.best.merit > rival.best.merit:
                    leader = replace(
                        state,
                        features=problem.features,
                        scaling=problem.scaling,
                        model=contender.objective.model,
                        objective=contender.objective,
                        fit=result,
                        chosen=picked
                        | contender.chosen
                        | ({"class_factors": result.class_factors} if result.class_factors else {}),
                        audit=contender.audit,
                    )
                del contender, result, rival  # a loser is freed before the next is built
        scores = {"val_scores": trials} if len(trials) > 1 else {}
        return replace(leader, chosen={**leader.chosen, **scores}, resumed_from_epoch=resumed)

    def _problem(self, state: State, variant: ModelSettings, checkpoints: Checkpoints) -> Problem:
        dataset = state.require("dataset")
        # Kept, so that a run resumes in the same batches on a machine with other memory.
        size = choose_batch_size(variant, size_of(dataset, self.device)) or 0
        size = int(checkpoints.keep("batch-size", lambda: {"size": torch.tensor(size)})["size"])
        given = dataset, state.require("split"), variant.scaling, self.device
        return problem_of(*given, size or None, checkpoints)

    def _fit(self, state: State, contender: Contender, problem: Problem, **options: Any) -> Fit:
        words = (
            self.config.label,
            contender.name,
            *state.config.get("corrupt", []),
            f"seed {state.seed}",
        )
        settings, title = contender.settings, " ".join(filter(None, words))
        options |= settings.model_dump(include=_SCHEDULE)
        contender.objective.model.to(self.device)
        with epoch_bar(title, settings.epochs, self.progress) as on_epoch:
            return fit(contender.objective, problem.validation, **options, on_epoch=on_epoch)
