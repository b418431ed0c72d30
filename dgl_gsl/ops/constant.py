"""Facts that are found once: about a graph, and about a tensor that is promised not to change.

Without that promise nothing about a tensor is remembered, since it can change unseen through numpy.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar
from weakref import finalize

import dgl
import torch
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


def once_per_graph(find: Callable[..., Fact]) -> Callable[..., Fact]:
    """Keep `find(graph, *options)` until the graph is changed or freed. It must not hold it."""
    known: dict[int, dict[Any, Fact]] = {}

    @wraps(find)
    def recall(graph: dgl.DGLGraph, *options: Any) -> Fact:
        # DGL never edits a graph's structure: `add_edges` and its like put a new one in its place.
        key = id(graph._graph)
        if key not in known:
            finalize(graph._graph, known.pop, key, None)
        facts = known.setdefault(key, {})
        if options not in facts:
            with torch.inference_mode(False):
                facts[options] = find(graph, *options)
        return facts[options]

    return recall
