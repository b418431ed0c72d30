"""What a model derives from its whole graph can be held, while it is rebuilt on a part of that."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, cast

from torch import Tensor

from dgl_gsl._runtime.eager import Function


@dataclass(frozen=True)
class _Holding:
    values: dict[tuple[str, int], Any]
    nodes: Tensor | None
    calls: Counter[str] = field(default_factory=Counter)

    def value_of(self, name: str, compute: Callable[[], Any]) -> Any:
        self.calls[name] += 1
        key = name, self.calls[name]
        if self.nodes is None:
            return self.values.setdefault(key, compute())
        value = self.values[key] if key in self.values else compute()
        return value[self.nodes] if key in self.values and isinstance(value, Tensor) else value


_current: ContextVar[_Holding | None] = ContextVar("holding", default=None)


def can_be_held(function: Function) -> Function:
    """For a function that gives a row for each node, or one number."""

    def call(*arguments: Any, **options: Any) -> Any:
        if (holding := _current.get()) is None:
            return function(*arguments, **options)
        return holding.value_of(function.__name__, lambda: function(*arguments, **options))

    return cast(Function, wraps(function)(call))


@contextmanager
def holding(values: dict[tuple[str, int], Any], nodes: Tensor | None = None) -> Iterator[None]:
    """With no `nodes`, it fills `values`. With them, the same calls get those nodes' rows."""
    token = _current.set(_Holding(values, nodes))
    try:
        yield
    finally:
        _current.reset(token)
