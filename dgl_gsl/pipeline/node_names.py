"""From nodes' numbers to the user's own ids, and to the names that are shown beside them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dgl_gsl.data import Dataset
from dgl_gsl.pipeline.spreadsheet_text import as_text


@dataclass(frozen=True)
class Namer:
    """With no `ids`, nodes go by their numbers."""

    ids: pa.Array | None
    names: pa.Array | None
    for_spreadsheets: bool

    @classmethod
    def of(cls, dataset: Dataset, for_spreadsheets: bool = True) -> "Namer":
        texts = dataset.node_ids, dataset.display_names
        ids, names = (as_text(x) if for_spreadsheets and x is not None else x for x in texts)
        return cls(ids, names, for_spreadsheets)

    def __call__(self, nodes: np.ndarray) -> Any:
        return nodes if self.ids is None else _column(self.ids.take(nodes))

    def named(self, nodes: Mapping[str, np.ndarray]) -> dict[str, pd.Series]:
        """A column of display names under each header; none if the data has no names."""
        names = self.names
        return {} if names is None else {k: _column(names.take(x)) for k, x in nodes.items()}

    def text(self, cells: pa.Array) -> pd.Series:
        """Any other text that may hold the user's words."""
        return _column(as_text(cells) if self.for_spreadsheets else cells)


def ids_of(dataset: Dataset) -> pa.Array:
    """As text."""
    ids = pa.array(np.arange(dataset.num_nodes)) if dataset.node_ids is None else dataset.node_ids
    return ids.cast(pa.string())


def _column(cells: pa.Array) -> pd.Series:
    return cells.to_pandas()
