"""The device that a run trains on, and its random state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl.errors import SettingError, require_known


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
    return torch.device("cpu") if kind == "cpu" else torch.device(kind, int(index or 0))


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


@contextmanager
def beside(model: nn.Module, features: Tensor) -> Iterator[None]:
    """Features that did not fit on the GPU are met on the CPU."""
    device = device_of(model)
    if device == features.device:
        yield
        return
    model.to(features.device)
    try:
        yield
    finally:
        model.to(device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and DGL, and give torch's random state back afterwards."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        dgl.seed(seed % 2**31)
        yield
