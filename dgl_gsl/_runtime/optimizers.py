"""Torch's optimisers, for loops that are never compiled.

Their methods are wrapped to keep `torch.compile` out, and the first call of one imports the
compiler. That takes two seconds, which is a quarter of a short run.
"""

from inspect import unwrap
from typing import TypeVar

import torch

Kind = TypeVar("Kind", bound=type[torch.optim.Optimizer])

_WRAPPED = "add_param_group", "zero_grad", "state_dict", "load_state_dict"


def _unwrapped(kind: Kind) -> Kind:
    for name in _WRAPPED:
        setattr(kind, name, unwrap(getattr(kind, name)))
    kind.step = torch.no_grad()(unwrap(kind.step))  # type: ignore[method-assign]
    return kind


@_unwrapped
class Adam(torch.optim.Adam):
    pass


@_unwrapped
class LBFGS(torch.optim.LBFGS):
    pass
