"""The device that a run trains on, and its random state."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar
from weakref import WeakSet

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.memo import forget_on
from dgl_gsl._runtime.memory import has_filled_the_gpu
from dgl_gsl.errors import SettingError, require_known

Result = TypeVar("Result")

_too_large: WeakSet[nn.Module] = WeakSet()


def find_device(name: str | torch.device) -> torch.device:
    kind, colon, index = str(name).partition(":")
    require_known("device", kind, ("cpu", "cuda"))
    if colon and not index.isdecimal():
        raise SettingError(f"Write a device as cpu, cuda or cuda:0, not {name!r}.")
    index = index or os.environ.get("LOCAL_RANK", "")  # each worker of torchrun takes its own GPU
    count = torch.cuda.device_count()
    if kind == "cuda" and int(index or 0) >= count:
        raise SettingError(
            f"The device {name} is missing: torch {torch.__version__} sees {count} GPUs here. "
            "Use the device cpu, or check the driver and the build of torch."
        )
    if kind == "cpu":
        return torch.device("cpu")
    device = torch.device(kind, int(index or 0))
    if "LOCAL_RANK" in os.environ:
        torch.cuda.set_device(device)
    return device


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


def inferred(model: nn.Module, features: Tensor, infer: Callable[[Tensor], Result]) -> Result:
    """`infer(features)` on the model's device. A graph too large for that is met on the CPU."""
    device = device_of(model)
    if device == features.device:
        return infer(features)
    if model not in _too_large:
        try:
            return infer(features.to(device))
        except (RuntimeError, dgl.DGLError) as error:
            if not has_filled_the_gpu(error):
                raise
        _too_large.add(model)
        forget_on(device)
    model.to(features.device)
    try:
        return infer(features)
    finally:
        model.to(device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and DGL, and make `device` the current GPU. torch's state comes back after."""
    is_gpu = device.type == "cuda"
    # Libraries such as NCCL and DGL start on the current GPU, which is otherwise the first.
    with (
        torch.cuda.device(device) if is_gpu else nullcontext(),
        torch.random.fork_rng([device] * is_gpu),
    ):
        # `torch.manual_seed` is slow, and would also seed the GPUs whose state does not come back.
        torch.default_generator.manual_seed(seed)
        if is_gpu:
            torch.cuda.manual_seed(seed)
        dgl.seed(seed % 2**31)
        yield
