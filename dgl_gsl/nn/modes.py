"""What a model does to submodules that may be anyone's."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while. Each submodule then gets its own mode back."""
    training = [part for part in model.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


def reset(*modules: nn.Module | None) -> None:
    """Each module's `reset_parameters`, or else those of its children."""
    for module in modules:
        if callable(own := getattr(module, "reset_parameters", None)):
            own()
        elif module is not None:
            reset(*module.children())
