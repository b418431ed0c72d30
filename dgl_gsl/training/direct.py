"""Models that are fitted round by round with no optimiser, such as boosted trees."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from dgl_gsl._runtime import workers
from dgl_gsl.training.checkpoints import Checkpoints, Tensors
from dgl_gsl.training.problem import Problem
from dgl_gsl.training.progress import Epoch, history_as_tensor, history_of
from dgl_gsl.training.trainer import Fit, GiveUp


class Predictor(Protocol):
    """What a finished run needs of its model. Every objective is one."""

    @property
    def model(self) -> nn.Module: ...

    def predict(self, final: bool) -> Tensor: ...


class Stored(nn.Module):
    """Named tensors whose shapes are known only after fitting. `count` says how many it learned."""

    def __init__(self, takes_labels: bool = False) -> None:
        super().__init__()
        self.takes_labels = takes_labels

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        for name, x in state_dict.items():
            self.register_buffer(name, torch.empty_like(x))
        return super().load_state_dict(state_dict, *args, **kwargs)

    def __getitem__(self, name: str) -> Tensor:
        return self.get_buffer(name).cpu()

    @property
    def count(self) -> int:
        return int(self._buffers.get("learned") or 0)


class Direct(ABC):
    """It works on the CPU, in the first worker. A checkpoint holds it once it is whole."""

    def __init__(self, problem: Problem, takes_labels: bool = False) -> None:
        self.problem, self.model = problem, Stored(takes_labels)

    @abstractmethod
    def rounds(self) -> Iterator[Epoch]:
        """Improve the model, for as long as the caller asks and there is anything to gain."""

    @abstractmethod
    def at_round(self, number: int) -> Tensors:
        """The model as it was after that one of its `rounds`."""

    @abstractmethod
    def predict(self, final: bool) -> Tensor:
        """Probabilities or numbers [N, C]."""

    def merit(self, epoch: Epoch) -> Any:
        """What the round that is kept has the most of."""
        return epoch.score

    def fit(
        self,
        *,
        epochs: int,
        patience: int,
        checkpoints: Checkpoints = Checkpoints(),  # noqa: B008  (it is frozen)
        give_up: GiveUp | None = None,
        on_epoch: Callable[[Epoch], None] | None = None,
    ) -> Fit:
        """As the trainer's `fit`, with a round for an epoch."""
        validation, history = self.problem.validation, list[Epoch]()

        def learn() -> Tensors:
            best = None
            for epoch in self.rounds():
                history.append(epoch)
                if (
                    best is None
                    or not len(validation.nodes)
                    or self.merit(epoch) > self.merit(best)
                ):
                    best = epoch
                if on_epoch is not None:
                    on_epoch(epoch)
                has_stalled = 0 < patience <= epoch.epoch - best.epoch
                if epoch.epoch >= epochs or has_stalled or (give_up and give_up(history)):
                    break
            assert best is not None
            record = {"history": history_as_tensor(history), "best": torch.tensor(best.epoch)}
            return self.at_round(best.epoch) | record

        kept = dict(checkpoints.keep("training", learn))
        is_new = workers.from_first(lambda: bool(history))
        history, best = (
            history_of(kept.pop("history"), validation.lower_is_better),
            kept.pop("best"),
        )
        self.model.load_state_dict(kept)
        raw = workers.from_first(lambda: self.predict(final=True))
        return Fit.of(raw, validation, history, history[best - 1], 0 if is_new else len(history))
