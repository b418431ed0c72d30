"""One model's trials on one problem, and the one that validation keeps."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import torch

from dgl_gsl._runtime.memo import constant_inputs
from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.pipeline.models.base import Settings, Trial
from dgl_gsl.pipeline.problems import batches_of
from dgl_gsl.pipeline.progress_bar import epoch_bar
from dgl_gsl.pipeline.sizing import cure_for_memory
from dgl_gsl.repair import EdgeAudit
from dgl_gsl.training import Checkpoints, Epoch, Fit, Problem, fit
from dgl_gsl.training.devices import seeded
from dgl_gsl.training.direct import Direct, Predictor
from dgl_gsl.training.racing import is_hopeless, wins

_SCHEDULE = {
    "epochs",
    "lr",
    "weight_decay",
    "patience",
    "precision",
    "schedule",
    "optimizer",
    "validate_every",
}
_EPOCHS_TO_PROVE = 40, 100


@dataclass(frozen=True)
class Trained:
    """`resumed` counts the epochs of all trials that came from checkpoints."""

    objective: Predictor
    problem: Problem
    fit: Fit
    chosen: dict[str, Any]
    audit: EdgeAudit | None
    resumed: int
    is_dropped: bool = False
    members: dict[str, torch.Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Trials:
    """A progress bar's title has `label`, the trial's name, and `details`."""

    seed: int
    device: torch.device
    label: str
    details: str
    progress: bool

    def named(self, part: str) -> "Trials":
        return replace(self, label=f"{self.label} {part}")

    def best(
        self,
        settings: Settings,
        problem: Problem,
        checkpoints: Checkpoints,
        leader: Fit | None = None,
    ) -> Trained:
        """A trial may stop early if it is far behind the best of them so far.

        The model is dropped if, a third of the way, each trial is hopeless beside another model,
        the `leader`. Else it ends exactly as it would with no leader.
        """
        best, resumed, val_scores = None, 0, dict[str, float | None]()
        batches, nodes = (
            cache(lambda: batches_of(problem, self.seed)),
            len(problem.validation.nodes),
        )
        was_cut = must_repeat = best_trusts_damage = False

        def lags(history: list[Epoch]) -> bool:
            return leader is not None and is_hopeless(history, leader.best, nodes)

        def give_up(history: list[Epoch]) -> bool:
            return len(history) == probe and (was_cut or lags(history))

        with self._scope(problem):
            for trial in settings.trials(problem, self.seed):
                schedule = trial.settings.model_dump(include=_SCHEDULE)
                probe = _epochs_to_prove(schedule["epochs"])
                with self._bar(trial, schedule["epochs"]) as on_epoch:
                    options = {"give_up": give_up, "on_epoch": on_epoch}
                    options["checkpoints"] = checkpoints.within(len(val_scores))
                    if isinstance(trial.objective, Direct):
                        limits = {name: schedule[name] for name in ("epochs", "patience")}
                        result = trial.objective.fit(**limits, **options)
                    else:
                        trial.objective.model.to(self.device)
                        options |= {"batches": batches(), "rival": best and best.fit, **schedule}
                        result = fit(trial.objective, problem.validation, **options)
                resumed += result.resumed_from
                val_scores[trial.name] = result.best.val_score
                handicap = trial.trusts_damage - best_trusts_damage
                if best is None or wins(result.best, best.fit.best, nodes, handicap):
                    best_trusts_damage = trial.trusts_damage
                    best = Trained(trial.objective, problem, result, trial.chosen, trial.audit, 0)
                if not lags(result.history):
                    if must_repeat := was_cut:
                        break
                    leader = None
                was_cut = was_cut or give_up(result.history)
                del trial, result  # a loser is freed before the next is built
        if must_repeat:  # the trials that were cut short have left other random numbers behind
            del best
            again = self.best(settings, problem, checkpoints.within("whole"))
            return replace(again, resumed=again.resumed + resumed)
        assert best is not None
        chosen = dict(best.chosen)
        if problem.batch_size is not None:
            chosen["batch_size"] = problem.batch_size
        if best.fit.class_factors:
            chosen["class_factors"] = best.fit.class_factors
        if len(val_scores) > 1:
            chosen["val_scores"] = val_scores
        return replace(best, chosen=chosen, resumed=resumed, is_dropped=was_cut)

    @contextmanager
    def _scope(self, problem: Problem) -> Iterator[None]:
        with (
            memory_explained(
                "Training", cure_for_memory(problem.batch_size, len(problem.features))
            ),
            seeded(self.seed, self.device),
            constant_inputs(),
        ):
            yield

    def _bar(self, trial: Trial, epochs: int) -> Any:
        title = " ".join(filter(None, (self.label, trial.name, self.details)))
        return epoch_bar(title, epochs, self.progress)


def _epochs_to_prove(epochs: int) -> float:
    """A third of them. A short training is never given up."""
    fewest, most = _EPOCHS_TO_PROVE
    return min(max(epochs // 3, fewest), most) if epochs >= 2 * fewest else math.inf
