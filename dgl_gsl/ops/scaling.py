"""Ways to scale features. Each is fitted to some rows, and then scales any rows one by one."""

from collections.abc import Callable

import torch
from torch import Tensor

from dgl_gsl.errors import require_known
from dgl_gsl.ops.mapped import chunks_of, is_large, write_mapped
from dgl_gsl.ops.unit_rows import unit_rows

Scale = Callable[[Tensor], Tensor]

_OUTSIZED = 10
_LONGEST_ROW = 4
_NUMBERS_SAMPLED = 1 << 25


def scaled(x: Tensor, scaling: str) -> Tensor:
    """A large x is scaled in chunks, as a sample of its rows suggests, into a mapped file."""
    if scaling == "none":
        return x
    if x.is_cpu and x.dtype == torch.float32 and is_large(*x.shape) and not x.requires_grad:
        return write_mapped(map(scaler(sample_of(x), scaling), chunks_of(x)))
    return scaler(x, scaling)(x)


def scaler(sample: Tensor, scaling: str) -> Scale:
    require_known("scaling", scaling, _SCALINGS)
    return _SCALINGS[scaling](sample)


def sample_of(x: Tensor) -> Tensor:
    return x[:: 1 + x.numel() // _NUMBERS_SAMPLED] if is_large(*x.shape) else x


def standardise(x: Tensor) -> Tensor:
    return _standard(x)(x)


def _standard(sample: Tensor) -> Scale:
    """Mean 0 and variance 1 in each column. A constant column becomes 0."""
    peaks = _nonzero(sample.abs().amax(dim=0))  # or the squares could overflow
    deviation, mean = torch.std_mean(sample / peaks, dim=0, correction=0)
    return lambda x: (x / peaks - mean) / _nonzero(deviation)


def _unit(sample: Tensor) -> Scale:
    """Rows of length 1, once no column peaks at over ten times the median peak. Zeros stay."""
    peaks = sample.abs().amax(dim=0)
    limits = peaks.clamp(min=_OUTSIZED * _typical_value(peaks))
    return lambda x: unit_rows(x / limits)


def _typical(sample: Tensor) -> Scale:
    """A row's length is √(its words / the median), up to 4: more words have more to say."""

    def words(x: Tensor) -> Tensor:
        return x.count_nonzero(dim=1)[:, None].to(x.dtype)

    unit, usual = _unit(sample), _typical_value(words(sample))
    return lambda x: unit(x) * (words(x) / usual).sqrt().clamp(max=_LONGEST_ROW)


def _sum(sample: Tensor) -> Scale:
    """Each row over the sum of its magnitudes."""
    return lambda x: x / _nonzero(x.abs().sum(dim=1, keepdim=True))


_SCALINGS = {"standard": _standard, "typical": _typical, "unit": _unit, "sum": _sum}


def _nonzero(divisor: Tensor) -> Tensor:
    return torch.where(divisor > 0, divisor, 1)


def _typical_value(values: Tensor) -> Tensor:
    return values[values > 0].median() if values.any() else values.new_ones(())
