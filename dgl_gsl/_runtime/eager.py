"""Keeps `torch.compile` out of DGL's calls, numba's loops and the checks on values."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])

# Between its graphs the compiler still watches each call. Older torch cannot say whether it does.
_is_watching = getattr(
    torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: "torch._dynamo" in sys.modules
)


def eager(function: Function) -> Function:
    """`torch.compiler.disable`, only while the compiler is at work: loading it takes a second."""
    disabled: list[Callable[..., Any]] = []

    def call(*arguments: Any, **options: Any) -> Any:
        if not torch.compiler.is_compiling() and not _is_watching():
            return function(*arguments, **options)
        if not disabled:
            disabled.append(torch.compiler.disable(function))
            sys.modules["torch._dynamo.decorators"].skip(call)  # or it would compile this wrapper
        return disabled[0](*arguments, **options)

    return cast(Function, wraps(function)(call))
