"""Directed edges that each have a type, along which messages are kept apart."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class TypedEdges:
    """Edge e carries a message from `source[e]` to `target[e]`, of `types[e]` in [0, `num_types`).

    A link of the data is two of them: with direction, its way back has a type of its own.
    """

    source: Tensor
    target: Tensor
    types: Tensor
    num_types: int
    num_nodes: int
    weight: Tensor | None = None
