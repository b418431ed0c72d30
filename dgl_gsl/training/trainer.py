"""The training loop: steps on the whole graph or on batches, keeping the best epoch."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import dgl
import torch
from torch import Tensor

from dgl_gsl._runtime import workers
from dgl_gsl._runtime.mapped import chunks_of, is_large, write_mapped
from dgl_gsl._runtime.optimizers import Adam
from dgl_gsl.errors import DivergenceError, TrainingError, require_known
from dgl_gsl.training.batches import Batch, Batches
from dgl_gsl.training.checkpoints import Checkpoints
from dgl_gsl.training.devices import device_of
from dgl_gsl.training.finish import Finish
from dgl_gsl.training.muon import Muon, hidden_matrices
from dgl_gsl.training.objectives import Objective
from dgl_gsl.training.progress import Epoch, Progress
from dgl_gsl.training.racing import is_outpaced
from dgl_gsl.training.validation import Validation

_HAS_FUSED_ADAM = torch.__version__ >= "2.4"  # torch compares these as versions
_WARM_UP, _COOL_DOWN = 0.05, 0.6

GiveUp = Callable[[list[Epoch]], bool]


@dataclass(frozen=True)
class Fit:
    """A trained model's `raw` predictions [N, C], and the `probabilities` that `finish` makes.

    For a regression, both are numbers. `best` is the selected epoch, with the scores by which
    validation ranks `raw`. `resumed_from` counts the epochs that were read from a checkpoint.
    """

    history: list[Epoch]
    best: Epoch
    probabilities: Tensor
    raw: Tensor
    finish: Finish
    resumed_from: int = 0

    @classmethod
    def of(
        cls,
        raw: Tensor,
        validation: Validation,
        history: list[Epoch],
        best: Epoch,
        resumed_from: int = 0,
    ) -> "Fit":
        """Finish any model's final predictions. `best` gets their validation scores."""
        finish, (score, log_loss) = validation.finish(raw), validation.adjusted_score(raw)
        best = Epoch(best.epoch, best.loss, score, log_loss, validation.lower_is_better)
        probabilities = finish(raw)
        if probabilities is not raw and is_large(*raw.shape):  # it is seldom read again
            raw = write_mapped(chunks_of(raw))
        return cls(history, best, probabilities, raw, finish, resumed_from)

    @property
    def class_factors(self) -> list[float] | None:
        return self.finish.class_factors


def fit(
    objective: Objective,
    validation: Validation,
    *,
    epochs: int,
    lr: float,
    weight_decay: float = 0.0,
    patience: int = 0,
    precision: str = "float32",
    schedule: str | None = None,
    optimizer: str | None = None,
    validate_every: int | None = None,
    batches: Batches | None = None,
    checkpoints: Checkpoints = Checkpoints(),  # noqa: B008  (it is frozen)
    rival: Fit | None = None,
    give_up: GiveUp | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Fit:
    """Train `objective.model`, and leave it at its best epoch, in evaluation mode.

    Training stops once `patience` epochs (0: never) improve neither the metric nor the log loss.
    It also stops once its `rival` has outpaced it, or if `give_up` says so of the history.
    With no validation nodes, the last epoch is kept. A `precision` of "bfloat16" autocasts the
    loss; predictions are always made in full precision. Under the `schedule` "one-cycle", `lr` is
    the peak of `one_cycle`; by default it is constant. The `optimizer` is "adam", or "muon".
    Validation follows every epoch, or every `validate_every` of them and the last.
    """
    require_known("precision", precision, ("float32", "bfloat16"))
    require_known("schedule", schedule or "constant", ("constant", "one-cycle"))
    require_known("optimizer", optimizer or "adam", ("adam", "muon"))
    if epochs < 1:
        raise TrainingError(f"epochs must be 1 or more, but is {epochs}.")
    progress = Progress(objective.model, _optimizer(objective, optimizer, lr, weight_decay))
    if (stored := checkpoints.read("training")) is not None:
        progress.resume(stored, validation.lower_is_better)
    number = resumed_from = len(progress.history)
    written_at = time.monotonic()

    def is_done() -> bool:
        if give_up is not None and number and give_up(progress.history):
            return True
        if rival is not None and is_outpaced(
            progress.history, rival.history, len(validation.nodes)
        ):
            return True
        has_stalled = 0 < patience <= number - progress.last_gain
        return number >= epochs or (has_stalled and is_validated())

    def is_validated() -> bool:
        return number % (validate_every or 1) == 0 or number == epochs

    def diverged() -> DivergenceError:
        return DivergenceError(
            f"Training diverged in epoch {number}: the loss or a prediction is not finite. "
            f"Lower lr, now {lr}."
        )

    def validate() -> tuple[float | None, float | None]:
        probabilities = _predict(objective, final=False)
        if not probabilities.sum().isfinite():
            raise diverged()
        return validation.adjusted_score(probabilities)

    while not is_done():
        number, losses = number + 1, []
        dgl.seed((torch.initial_seed() + 7919 * number) % 2**31)  # its state cannot be stored
        steps = [None] if batches is None else list(batches.steps())
        for index, some in enumerate(steps):
            done = (number - 1 + (index + 0.5) / len(steps)) / epochs
            for group in progress.optimizer.param_groups if schedule == "one-cycle" else ():
                group["lr"] = lr * one_cycle(done)
            losses.append(step(objective, progress.optimizer, some, precision))
            if not math.isfinite(losses[-1]):
                raise diverged()
        scores = workers.from_first(validate) if is_validated() else (None, None)
        epoch = Epoch(number, sum(losses) / len(losses), *scores, validation.lower_is_better)
        progress.record(epoch)
        if progress.best is epoch:
            progress.remember_weights()
        if checkpoints.folder and (is_done() or checkpoints.is_due(number, written_at)):
            checkpoints.write("training", progress.as_tensors())
            written_at = time.monotonic()
        if on_epoch is not None:
            on_epoch(epoch)

    assert progress.best is not None
    progress.return_to_best()
    objective.model.eval()
    # A model that is far behind its rival is not worth the costly final prediction.
    can_win = rival is None or not progress.best.score.is_far_behind(rival.best.score)
    raw = workers.from_first(lambda: _predict(objective, final=can_win).cpu())
    return Fit.of(raw, validation, progress.history, progress.best, resumed_from)


def step(
    objective: Objective,
    optimizer: torch.optim.Optimizer,
    batches: list[Batch] | None,
    precision: str,
) -> float:
    """One update, with the mean gradient of the workers' batches. Returns their mean loss."""
    model = objective.model.train()
    device = device_of(model)
    optimizer.zero_grad()
    is_mixed, loss = precision == "bfloat16", torch.zeros((), device=device)
    calls = [(batch,) for batch in batches] if batches else [()]
    for arguments in calls:
        with torch.autocast(device.type, torch.bfloat16) if is_mixed else nullcontext():
            part = objective.loss(optimizer, *arguments) / len(calls)
        part.backward()
        loss += part.detach()
    workers.average([loss, *(p.grad for p in model.parameters() if p.grad is not None)])
    optimizer.step()
    return loss.item()


def one_cycle(done: float) -> float:
    """The share of the peak rate: it rises, holds, then falls to 0 so that training settles."""
    return min(done / _WARM_UP, 1, (1 - done) / _COOL_DOWN)


def _optimizer(objective: Objective, name: str | None, lr: float, weight_decay: float) -> Adam:
    decayed = objective.decayed_parameters()
    others = [p for p in objective.model.parameters() if not any(p is d for d in decayed)]
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": others, "weight_decay": 0.0}]
    if name == "muon":
        hidden = hidden_matrices(objective.model)
        groups[0]["params"] = [p for p in decayed if p not in hidden]
        groups.append({"params": [p for p in decayed if p in hidden], "orthogonal": True})
    kind = Muon if name == "muon" else Adam
    return kind(groups, lr, weight_decay=weight_decay, fused=_HAS_FUSED_ADAM)


@torch.no_grad()
def _predict(objective: Objective, final: bool) -> Tensor:
    objective.model.eval()
    return objective.predict(final)
