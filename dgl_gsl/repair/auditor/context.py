"""What the data says of its nodes and links, beyond the pairs and the features."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Trait:
    """One thing that sorts the observed pairs into a few levels, such as their weight or type.

    levels: int8, for each of the sorted pairs, a position in `phrases`.
    phrases: each completes "links … often lack support".
    """

    levels: np.ndarray
    phrases: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Context:
    """kinds: [N], where the data declares kinds of node; −1 if unknown."""

    kinds: np.ndarray | None = None
    traits: tuple[Trait, ...] = ()
