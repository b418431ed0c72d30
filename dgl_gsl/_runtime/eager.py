"""Keeps `torch.compile` out of DGL's calls, numba's loops and the checks on values."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def eager(function: Function) -> Function:
    """`torch.compiler.disable`, put off until the compiler is loaded, since that takes a second."""
    disabled: list[Callable[..., Any]] = []

    def call(*arguments: Any, **options: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **options)
        if not disabled:
            disabled.append(torch.compiler.disable(function))
            sys.modules["torch._dynamo.decorators"].skip(call)  # or it would compile this wrapper
        return disabled[0](*arguments, **options)

    return cast(Function, wraps(function)(call))
