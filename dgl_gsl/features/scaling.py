"""Ways to scale features. Each is fitted to some rows, and then scales any rows one by one."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from dgl_gsl._runtime.mapped import chunks_of, is_large, write_mapped
from dgl_gsl.errors import require_known
from dgl_gsl.ops.normalize import l2_normalize

_KINDS = ("none", "standard", "typical", "unit", "sum")
_OUTSIZED = 10
_LONGEST_ROW = 4
_NUMBERS_SAMPLED = 1 << 25


@dataclass(frozen=True)
class Scaling:
    """standard: mean 0 and variance 1 in each column. A constant column becomes 0.
    unit: rows of length 1, once no column peaks at over ten times the median peak. Zeros stay.
    typical: the same, times √(the row's words / the median) up to 4: more words have more to say.
    sum: each row over the sum of its magnitudes.
    """

    kind: str
    statistics: Mapping[str, Tensor]

    @classmethod
    def fit(cls, x: Tensor, kind: str) -> "Scaling":
        """To evenly spaced rows, if x is large."""
        require_known("scaling", kind, _KINDS)
        if kind in ("none", "sum"):
            return cls(kind, {})
        x = sample_of(x)
        peaks = x.abs().amax(dim=0)
        if kind == "standard":
            peaks = _nonzero(peaks)  # without dividing by them, the squares could overflow
            deviation, mean = torch.std_mean(x / peaks, dim=0, correction=0)
            return cls(kind, {"peaks": peaks, "mean": mean, "deviation": _nonzero(deviation)})
        peaks = peaks.clamp(min=_OUTSIZED * _typical_value(peaks))
        return cls(kind, {"peaks": peaks, "words": _typical_value(_count_words(x))})

    def __call__(self, x: Tensor) -> Tensor:
        """A large x is scaled in chunks, into a mapped file."""
        if self.kind == "none":
            return x
        if x.is_cpu and x.dtype == torch.float32 and is_large(*x.shape) and not x.requires_grad:
            return write_mapped(map(self.in_memory, chunks_of(x)))
        return self.in_memory(x)

    def in_memory(self, x: Tensor) -> Tensor:
        known = {name: value.to(x.device) for name, value in self.statistics.items()}
        if self.kind == "sum":
            return x / _nonzero(x.abs().sum(dim=1, keepdim=True))
        if self.kind == "standard":
            return (x / known["peaks"] - known["mean"]) / known["deviation"]
        unit = l2_normalize(x / known["peaks"])
        if self.kind == "unit":
            return unit
        return unit * (_count_words(x) / known["words"]).sqrt().clamp(max=_LONGEST_ROW)

    def as_tensors(self) -> dict[str, Tensor]:
        return {"kind": torch.tensor(_KINDS.index(self.kind)), **self.statistics}

    @classmethod
    def from_tensors(cls, stored: Mapping[str, Tensor]) -> "Scaling":
        return cls(_KINDS[int(stored["kind"])], {k: x for k, x in stored.items() if k != "kind"})


def scaled(x: Tensor, kind: str) -> Tensor:
    return Scaling.fit(x, kind)(x)


def sample_of(x: Tensor) -> Tensor:
    return x[:: 1 + x.numel() // _NUMBERS_SAMPLED] if is_large(*x.shape) else x


def standardise(x: Tensor) -> Tensor:
    return Scaling.fit(x, "standard").in_memory(x)


def _count_words(x: Tensor) -> Tensor:
    return x.count_nonzero(dim=1)[:, None].to(x.dtype)


def _nonzero(divisor: Tensor) -> Tensor:
    return torch.where(divisor > 0, divisor, 1)


def _typical_value(values: Tensor) -> Tensor:
    return values[values > 0].median() if values.any() else values.new_ones(())
