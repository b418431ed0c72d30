"""Sums over all nodes of a graph, estimated from a batch that ends in a sample of the others."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from torch import Tensor

from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl._runtime.workers import over_workers


class StandIns(NamedTuple):
    """Of a batch's `rows`, the last `sampled` stand for `weight` nodes each."""

    rows: int
    sampled: int
    weight: float


_current: ContextVar[StandIns | None] = ContextVar("stand_ins", default=None)


@contextmanager
def standing_in(stand_ins: StandIns) -> Iterator[None]:
    """A forward pass that runs again during the backward one is outside of this."""
    token = _current.set(stand_ins)
    try:
        yield
    finally:
        _current.reset(token)


@eager
def weighted_rows(x: Tensor) -> Tensor:
    """Each node's row, times the number of nodes that it stands for."""
    if (found := _among(x)) is None:
        return x
    weights = x.new_ones(len(x), *[1] * (x.ndim - 1))
    weights[-found.sampled :] = found.weight
    return weights * x


@eager
def sum_over_nodes(sum_of_rows: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`sum_of_rows(x)`, with the nodes that are stood in for, and those of the other workers."""
    sums = sum_of_rows(x)
    if (found := _among(x)) is not None:
        sums = sums + (found.weight - 1) * sum_of_rows(x[-found.sampled :])
    return over_workers(sums)


@eager
def mean_over_nodes(x: Tensor) -> Tensor:
    total = sum_over_nodes(lambda rows: at_least_float32(rows).sum(dim=0), x)
    return (total / count_nodes(x)).to(x.dtype)


@eager
def count_nodes(x: Tensor) -> Tensor:
    """How many nodes the rows stand for, and at least 1."""
    one = at_least_float32(x.new_ones(()))
    return sum_over_nodes(lambda rows: len(rows) * one, x).clamp(min=1)


def _among(x: Tensor) -> StandIns | None:
    """A module may also attend among rows of its own, which are not the batch's."""
    found = _current.get()
    return found if found is not None and found.sampled and found.rows == len(x) else None
