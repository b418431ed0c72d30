"""The training loop: Adam on the whole graph, keeping the epoch that is best on validation."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from dgl_gsl.errors import TrainingError, require_known
from dgl_gsl.training.objectives import Objective
from dgl_gsl.training.validation import Validation

_HAS_FUSED_ADAM = torch.__version__ >= "2.4"  # torch compares these as versions
_TRIAL_EPOCHS = 40
_TRIAL_MARGIN = 0.03


@dataclass(frozen=True)
class Epoch:
    epoch: int
    loss: float
    val_score: float | None
    val_log_loss: float | None

    @property
    def merit(self) -> tuple[float, float]:
        """Higher is better: the metric decides, and the log loss breaks ties."""
        return self.val_score or 0.0, -(self.val_log_loss or 0.0)


@dataclass(frozen=True)
class Fit:
    """`best` is the selected epoch, with the validation scores of the final `probabilities`."""

    history: list[Epoch]
    best: Epoch
    probabilities: Tensor


def fit(
    objective: Objective,
    validation: Validation,
    *,
    epochs: int,
    lr: float,
    weight_decay: float = 0.0,
    patience: int = 0,
    precision: str = "float32",
    rival: Fit | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Fit:
    """Train `objective.model`, and leave it at its best epoch, in evaluation mode.

    Training stops once `patience` epochs (0: never) improve neither the metric nor the log loss.
    It also stops if, at a multiple of 40 epochs, it is 3 points behind where its `rival` then was.
    With no validation nodes, the last epoch is kept. A `precision` of "bfloat16" autocasts the
    loss; predictions are always made in full precision.
    """
    require_known("precision", precision, ("float32", "bfloat16"))
    model, optimizer = objective.model, _adam(objective, lr, weight_decay)
    device_type, is_mixed = next(model.parameters()).device.type, precision == "bfloat16"
    history: list[Epoch] = []
    best: Epoch | None = None
    least_log_loss, last_gain = math.inf, 0
    for number in range(1, epochs + 1):
        model.train()
        optimizer.zero_grad()
        with torch.autocast(device_type, torch.bfloat16) if is_mixed else nullcontext():
            loss = objective.loss(optimizer)
        loss.backward()
        optimizer.step()
        probabilities = _predict(objective, final=False)
        if not (loss.isfinite() and probabilities.sum().isfinite()):
            raise TrainingError(f"Training diverged in epoch {number}. Lower lr, now {lr}.")
        epoch = Epoch(number, loss.item(), *validation.score(probabilities))
        history.append(epoch)
        if on_epoch is not None:
            on_epoch(epoch)
        if best is None or epoch.merit >= best.merit:
            best, last_gain = epoch, number
            best_state = {name: value.clone() for name, value in model.state_dict().items()}
        if epoch.val_log_loss is not None and epoch.val_log_loss < least_log_loss:
            least_log_loss, last_gain = epoch.val_log_loss, number
        if 0 < patience <= number - last_gain or _is_outpaced(best, rival, number):
            break
    if best is None:
        raise TrainingError(f"epochs must be 1 or more, but is {epochs}.")
    model.load_state_dict(best_state)
    probabilities = _predict(objective, final=True).cpu()
    return Fit(
        history, Epoch(best.epoch, best.loss, *validation.score(probabilities)), probabilities
    )


def _is_outpaced(best: Epoch, rival: Fit | None, epochs: int) -> bool:
    if rival is None or epochs % _TRIAL_EPOCHS:
        return False
    return best.merit[0] + _TRIAL_MARGIN < max(epoch.merit[0] for epoch in rival.history[:epochs])


def _adam(objective: Objective, lr: float, weight_decay: float) -> torch.optim.Adam:
    decayed = objective.decayed_parameters()
    others = [p for p in objective.model.parameters() if not any(p is d for d in decayed)]
    optimizer = torch.optim.Adam(
        [{"params": decayed}], lr, weight_decay=weight_decay, fused=_HAS_FUSED_ADAM
    )
    optimizer.add_param_group({"params": others, "weight_decay": 0.0})
    return optimizer


@torch.no_grad()
def _predict(objective: Objective, final: bool) -> Tensor:
    objective.model.eval()
    return objective.predict(final)
