"""Facts that are found once: about a graph, and about tensors that are promised not to change.

Without that promise nothing about a tensor is remembered, since it can change unseen through numpy.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar
from weakref import finalize, ref

import torch
from torch import Tensor

from dgl_gsl._runtime.eager import eager

Fact = TypeVar("Fact")

_scopes: list[dict[Any, tuple[Any, ...]]] = []
_stores: list[dict[int, dict[Any, Any]]] = []


@contextmanager
def constant_inputs() -> Iterator[None]:
    """A promise that no tensor changes in this block, except through torch."""
    known: dict[Any, tuple[Any, ...]] = {}
    _scopes.append(known)
    try:
        yield
    finally:
        _scopes[:] = [other for other in _scopes if other is not known]
        known.clear()


def is_constant(*tensors: Tensor) -> bool:
    """Whether facts about them would be remembered."""
    return bool(_scopes) and not any(x.requires_grad or x.is_inference() for x in tensors)


def remembered(
    find: Callable[..., Fact], *given: Any, by: Callable[[], Fact] | None = None
) -> Fact:
    """`find(*given)`, which must not hold its tensors. Within `constant_inputs`, it is found once.

    On a GPU that spares each later step an upload, or a wait for the answer. `by` is a cheaper
    way to the same fact.
    """
    tensors, found = [x for x in given if isinstance(x, Tensor)], by or partial(find, *given)
    if not is_constant(*tensors):
        return found()
    if not all(isinstance(x, Hashable) for x in given):
        return found()
    known = _scopes[-1]
    key = find, *((id(x), x._version) if isinstance(x, Tensor) else x for x in given)
    if key not in known:
        with torch.inference_mode(False):
            fact = found()
        known[key] = fact, [ref(x, lambda _: known.pop(key, None)) for x in tensors]
    return known[key][0]


def uploaded(x: Tensor, device: torch.device) -> Tensor:
    return x if x.device == device else remembered(Tensor.to, x, device)


def forget_on(device: torch.device) -> None:
    """Let go of all that was kept for a `device`, to free its memory."""
    for facts in (*_scopes, *(facts for store in _stores for facts in list(store.values()))):
        for key in [key for key in facts if device in filter(_is_device, key)]:
            del facts[key]


def _is_device(x: object) -> bool:
    return isinstance(x, torch.device)


def once_per(anchor_of: Callable[[Any], object], find: Callable[..., Fact]) -> Callable[..., Fact]:
    """Keep `find(thing, *options)` for as long as the thing's anchor lives. It must not hold it."""
    known: dict[int, dict[Any, Fact]] = {}
    _stores.append(known)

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
