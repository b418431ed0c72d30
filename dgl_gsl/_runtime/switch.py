"""The switch of the accelerator, which is all the hand-written CPU code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_choice: ContextVar[bool | None] = ContextVar("accelerate", default=None)


@contextmanager
def accelerate(enabled: bool) -> Iterator[None]:
    """Turn the accelerator on or off inside this block, in this thread.

    It overrides `DGL_GSL_ACCELERATE`. With the accelerator off, the models run as their equations
    are written, on the kernels of DGL and torch. Only rounding and a seed's dropout masks differ.

    >>> import torch
    >>> from dgl_gsl import accelerate
    >>> from dgl_gsl.nn import DIFFormer
    >>> with accelerate(False):
    ...     logits = DIFFormer(3, 8, 2)(None, torch.randn(5, 3))
    """
    token = _choice.set(bool(enabled))
    try:
        yield
    finally:
        _choice.reset(token)


def is_accelerating() -> bool:
    if (choice := _choice.get()) is not None:
        return choice
    return os.environ.get("DGL_GSL_ACCELERATE", "").lower() not in ("0", "false", "no", "off")
