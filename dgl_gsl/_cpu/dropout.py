"""Dropout that stores no mask.

Each entry's fate is a hash of its position and one draw from torch's generator, so the backward
pass recomputes it and `torch.manual_seed` governs it. A ReLU may come first, in the same pass.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numba import njit, prange, uint32, uint64
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like, output_buffer
from dgl_gsl._cpu.jit import cpu_kernel, inner_loop
from dgl_gsl._runtime.eager import eager

_RUN = 1 << 13


@dataclass(frozen=True)
class Mask:
    rate: float
    seed: int
    relu: bool
    gain: float = 1.0

    @classmethod
    def draw(cls, rate: float, relu: bool) -> "Mask":
        return cls(rate, int(torch.randint(2**62, ())), relu) if rate > 0 else cls(0, 0, relu)

    @property
    def keeps_all(self) -> bool:
        return self.rate == 0 and not self.relu

    @property
    def numbers(self) -> tuple[np.uint64, np.uint32, float]:
        """For the loops: the key, the threshold of the hash, and the scale of what is kept."""
        return np.uint64(self.seed), np.uint32(self.rate * 2**32), self.gain / (1 - self.rate)


@eager
def dropout(x: Tensor, rate: float, relu: bool) -> Tensor:
    return masked(x, Mask.draw(rate, relu))


@eager
def add_dropped(z: Tensor, x: Tensor, rate: float, gain: float) -> Tensor:
    return _AddDropped.apply(z, x, replace(Mask.draw(rate, relu=True), gain=gain))


def masked(x: Tensor, mask: Mask) -> Tensor:
    if mask.keeps_all:
        return x
    gate = x.detach() if mask.relu else None
    if gate is not None and x.requires_grad:  # the backward pass keeps it, so a byte an entry
        gate = (gate > 0).view(torch.uint8)
    return _Dropout.apply(x, gate, mask)


class _Dropout(torch.autograd.Function):
    """Linear in x for a given gate, so it is its own gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor | None, mask: Mask) -> Tensor:
        ctx.mask = mask
        ctx.save_for_backward(gate)
        out, flat = buffer_like(x), x.reshape(-1)
        gate = flat if gate is None else gate.reshape(-1)
        _drop(flat, gate, mask.relu, out.view(-1), *mask.numbers)
        return out

    @staticmethod
    @eager
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, *ctx.saved_tensors, ctx.mask), None, None


class _AddDropped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, x: Tensor, mask: Mask) -> Tensor:
        out, gate = buffer_like(x), output_buffer(x.shape, torch.uint8)
        _add_dropped(*(t.reshape(-1) for t in (z, x, out, gate)), *mask.numbers)
        ctx.mask = mask
        ctx.save_for_backward(gate)
        return out

    @staticmethod
    @eager
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        return grad, _Dropout.apply(grad, *ctx.saved_tensors, ctx.mask), None


@njit(inline="always")
def _factor(index: int, key: np.uint64, threshold: np.uint32, kept: Any) -> Any:
    """`kept` or 0. The hash is Wellons's lowbias32, since AVX2 multiplies no wider numbers."""
    bits = uint32(uint32(index) + uint32(key))
    bits = uint32(uint32(bits ^ (bits >> uint32(16))) * uint32(0x7FEB352D))
    bits = uint32(bits ^ uint32(key >> uint64(32)))  # or two keys would give one mask, shifted
    bits = uint32(uint32(bits ^ (bits >> uint32(15))) * uint32(0x846CA68B))
    return kept if uint32(bits ^ (bits >> uint32(16))) >= threshold else kept - kept


@inner_loop
def drop_run(
    x: np.ndarray,
    gate: np.ndarray,
    relu: bool,
    out: np.ndarray,
    start: int,
    key: np.uint64,
    threshold: np.uint32,
    scale: float,
) -> None:
    """Mask x, which begins at entry `start` of the whole. The ReLU looks at `gate`."""
    kept, dropped = out.dtype.type(scale), out.dtype.type(0)
    for i in range(len(x)):
        factor = _factor(start + i, key, threshold, kept)
        out[i] = x[i] * (dropped if relu & (gate[i] <= 0) else factor)


@cpu_kernel
def _drop(
    x: np.ndarray,
    gate: np.ndarray,
    relu: bool,
    out: np.ndarray,
    key: np.uint64,
    threshold: np.uint32,
    scale: float,
) -> None:
    for run in prange(-(-len(x) // _RUN)):
        start = np.int64(run) * _RUN
        end = start + _RUN
        drop_run(x[start:end], gate[start:end], relu, out[start:end], start, key, threshold, scale)


@cpu_kernel
def _add_dropped(
    z: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    gate: np.ndarray,
    key: np.uint64,
    threshold: np.uint32,
    scale: float,
) -> None:
    kept, dropped = out.dtype.type(scale), out.dtype.type(0)
    for i in prange(len(x)):
        factor = _factor(i, key, threshold, kept)
        out[i] = z[i] + x[i] * (dropped if x[i] <= 0 else factor)
        gate[i] = x[i] > 0
