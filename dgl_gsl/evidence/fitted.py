"""What the evidence learned from a run's data, so that the same code encodes new data alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from dgl_gsl.features.scaling import Scaling

Tensors = Mapping[str, Tensor]

_MOST_DEVIATIONS = 5


@dataclass(frozen=True)
class Fitted:
    """Named sets of tensors. Each is fitted when it is first asked for, unless it was stored."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    prefix: str = ""

    @property
    def reads_labels(self) -> bool:
        """Whether the evidence has the labels near a node. It then has positions too."""
        return "reads_labels:value" in self.tensors

    def note_labels_are_read(self) -> None:
        self.one("reads_labels", lambda: True)

    def within(self, name: object) -> "Fitted":
        return Fitted(self.tensors, f"{self.prefix}{name}/")

    def keep(self, name: str, fit: Callable[[], Tensors]) -> Tensors:
        start = f"{self.prefix}{name}:"
        if not any(key.startswith(start) for key in self.tensors):
            self.tensors.update({start + key: x.contiguous().clone() for key, x in fit().items()})
        return {k.removeprefix(start): x for k, x in self.tensors.items() if k.startswith(start)}

    def one(self, name: str, fit: Callable[[], object]) -> Tensor:
        return self.keep(name, lambda: {"value": torch.as_tensor(fit())})["value"]

    def standardised(self, name: str, x: Tensor) -> Tensor:
        """Clipped, so that no outlier drowns the rest of its row."""
        if x.shape[1] == 0:
            return x
        known = self.keep(name, lambda: Scaling.fit(x, "standard").as_tensors())
        return Scaling.from_tensors(known).in_memory(x).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
