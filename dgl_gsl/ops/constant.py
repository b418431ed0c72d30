"""Lets a caller promise that a tensor stays as it is, so that facts about it are found once.

Without the promise nothing is remembered, since a tensor can change unseen through numpy.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from torch import Tensor

Fact = TypeVar("Fact")

_facts: dict[int, dict[Callable[..., Any], Any]] = {}


@contextmanager
def constant(x: Tensor) -> Iterator[None]:
    _facts[id(x)] = {}
    try:
        yield
    finally:
        _facts.pop(id(x), None)


def remembered(find: Callable[[Tensor], Fact], x: Tensor) -> Fact:
    """`find(x)`, computed only once inside a `constant(x)` block."""
    facts = _facts.get(id(x), {})
    if find not in facts:
        facts[find] = find(x)
    return facts[find]
