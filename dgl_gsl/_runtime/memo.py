"""Facts that are found once: about a graph, and about a tensor that is promised not to change.

Without that promise nothing about a tensor is remembered, since it can change unseen through numpy.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar
from weakref import finalize

import torch
from torch import Tensor

from dgl_gsl._runtime.eager import eager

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


def once_per(anchor_of: Callable[[Any], object], find: Callable[..., Fact]) -> Callable[..., Fact]:
    """Keep `find(thing, *options)` for as long as the thing's anchor lives. It must not hold it."""
    known: dict[int, dict[Any, Fact]] = {}

    @eager
    @wraps(find)
    def recall(thing: Any, *options: Any) -> Fact:
        anchor = anchor_of(thing)
        if id(anchor) not in known:
            finalize(anchor, known.pop, id(anchor), None)
        facts = known.setdefault(id(anchor), {})
        if options not in facts:
            with torch.inference_mode(False):
                facts[options] = find(thing, *options)
        return facts[options]

    return recall


def once_per_graph(find: Callable[..., Fact]) -> Callable[..., Fact]:
    """DGL never edits a graph's structure: `add_edges` and its like put a new one in its place."""
    return once_per(lambda graph: graph._graph, find)


def once_per_array(find: Callable[..., Fact]) -> Callable[..., Fact]:
    """For arrays of our own, which are never changed."""
    return once_per(lambda array: array, find)
