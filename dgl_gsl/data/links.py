"""The edges as the data gave them. The graph holds only their unordered pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Links:
    """Row k runs from `source[k]` to `target[k]`, both int32. Repeats and loops are kept.

    directed: False if the data says that its edges have no direction.
    relation: int32 positions in `relation_names`, which is sorted; −1 if not given.
    sign: int8 of −1, 0 and 1.
    time: float64, as given or, for dates, in seconds since 1970; NaN if not given.
    columns: the other edge columns by name: numbers [E] or [E, D], or an Arrow array of text.
    """

    source: np.ndarray
    target: np.ndarray
    directed: bool = True
    relation: np.ndarray | None = None
    relation_names: tuple[str, ...] = ()
    sign: np.ndarray | None = None
    time: np.ndarray | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.source)
