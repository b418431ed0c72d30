"""What a model does to submodules that may be anyone's."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from torch import nn

# For each module that is set aside from training, the calls that need it so. Threads share it.
_evaluations: Counter[nn.Module] = Counter()
_lock = Lock()


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while. Each submodule then gets its own mode back."""
    with _lock:
        parts = [part for part in model.modules() if part.training or part in _evaluations]
        _evaluations.update(parts)
        for part in parts:
            part.training = False
    try:
        yield
    finally:
        with _lock:
            _evaluations.subtract(parts)
            for part in parts:
                if _evaluations[part] == 0:
                    part.training = True
                    del _evaluations[part]


def reset(*modules: nn.Module | None) -> None:
    """Each module's `reset_parameters`, or else those of its children."""
    for module in modules:
        if callable(own := getattr(module, "reset_parameters", None)):
            own()
        elif module is not None:
            reset(*module.children())
