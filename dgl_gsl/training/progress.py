"""How far one model's training has come: all that is needed to go on from there."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from dgl_gsl.training.checkpoints import Tensors
from dgl_gsl.training.devices import device_of
from dgl_gsl.training.selection import Score


@dataclass(frozen=True)
class Epoch:
    """One that was not validated has no scores, and ranks below all that were."""

    epoch: int
    loss: float
    val_score: float | None
    val_log_loss: float | None
    lower_is_better: bool = field(default=False, repr=False)

    @property
    def score(self) -> Score:
        if self.val_score is None and self.val_log_loss is None:
            return Score(-math.inf, -math.inf)
        return Score.of(self.val_score, self.val_log_loss, self.lower_is_better)


def history_as_tensor(history: list[Epoch]) -> Tensor:
    rows = [[e.loss, e.val_score, e.val_log_loss] for e in history]
    numbers = [[math.nan if x is None else x for x in row] for row in rows]
    return torch.tensor(numbers, dtype=torch.float64)


def history_of(stored: Tensor, lower_is_better: bool) -> list[Epoch]:
    history = []
    for number, row in enumerate(stored.tolist(), start=1):
        loss, (score, log_loss) = row[0], (None if math.isnan(x) else x for x in row[1:])
        history.append(Epoch(number, loss, score, log_loss, lower_is_better))
    return history


class Progress:
    """The history, the best weights so far, and the state of the model and of its optimiser.

    A model may list under `fixed_state` the entries of its `state_dict` that never change, and
    under `counters` the tensors outside it that a checkpoint must keep.
    """

    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.model, self.optimizer = model, optimizer
        self.history: list[Epoch] = []
        self.best: Epoch | None = None
        self.last_gain, self._least_log_loss = 0, math.inf
        self._best_state: Tensors = {}

    def record(self, epoch: Epoch) -> None:
        self.history.append(epoch)
        if self.best is None or epoch.score >= self.best.score:
            self.best, self.last_gain = epoch, epoch.epoch
        if epoch.val_log_loss is not None and epoch.val_log_loss < self._least_log_loss:
            self._least_log_loss, self.last_gain = epoch.val_log_loss, epoch.epoch

    def remember_weights(self) -> None:
        self._best_state = {name: x.clone() for name, x in self._changing_state().items()}

    def return_to_best(self) -> None:
        self.model.load_state_dict(self._best_state, strict=False)

    def as_tensors(self) -> Tensors:
        tensors = {"history": history_as_tensor(self.history), "random": torch.get_rng_state()}
        if (device := device_of(self.model)).type == "cuda":
            tensors["random_on_gpu"] = torch.cuda.get_rng_state(device)
        moments = self.optimizer.state_dict()["state"]
        parts = {
            "model": self._changing_state(),
            "counters": self._unsaved_buffers(),
            "best": self._best_state,
            **{f"adam.{index}": state for index, state in moments.items()},
        }
        return tensors | {
            f"{part}/{name}": x for part, xs in parts.items() for name, x in xs.items()
        }

    def resume(self, tensors: Tensors, lower_is_better: bool) -> None:
        parts: dict[str, Tensors] = {"model": {}, "counters": {}, "best": {}}
        for key, x in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = x
        for epoch in history_of(tensors["history"], lower_is_better):
            self.record(epoch)
        self.model.load_state_dict(parts["model"], strict=False)
        for name, buffer in self._unsaved_buffers().items():
            buffer.copy_(parts["counters"][name])
        self._best_state = parts["best"]
        moments = {int(part[5:]): xs for part, xs in parts.items() if part.startswith("adam.")}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        torch.set_rng_state(tensors["random"].clone())
        if "random_on_gpu" in tensors:
            torch.cuda.set_rng_state(tensors["random_on_gpu"], device_of(self.model))

    def _changing_state(self) -> dict[str, Tensor]:
        fixed = getattr(self.model, "fixed_state", ())
        return {name: x for name, x in self.model.state_dict().items() if name not in fixed}

    def _unsaved_buffers(self) -> dict[str, Tensor]:
        saved = self.model.state_dict()
        unsaved = {name: x for name, x in self.model.named_buffers() if name not in saved}
        return unsaved | getattr(self.model, "counters", {})
