"""The hashes by which a run folder knows its data."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.data import Dataset, Split
from dgl_gsl.data.links import Links
from dgl_gsl.data.sheets.encoding import width_of
from dgl_gsl.data.sheets.sheet import plain_name

_SAYS_NOTHING_NEW = ("header", "known", "joins_markers")


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """Each is computed on first use and then kept, since it may read gigabytes."""

    dataset: Dataset
    split: Split | None = None

    @cached_property
    def of_data(self) -> str:
        """As trained on: the `split` stands in for the stored ones."""
        splits = () if self.split is None else (self.split,)
        return replace(self.dataset, splits=splits).fingerprint()

    @cached_property
    def of_ids(self) -> str | None:
        ids = self.dataset.node_ids
        return None if ids is None else _hash(ids.to_pylist())

    @cached_property
    def of_details(self) -> dict[str, str]:
        """Of all that can change while the tensors stay the same, by a name fit for a message."""
        data, places = self.dataset, np.arange(self.dataset.num_nodes)
        unit = None if data.strengths is None else data.strengths.unit
        details = hashes_of_scales(data.reading, unit)
        if data.links is not None:
            details["the edges as given"] = _hash_of_links(data.links)
        if data.kinds is not None:
            details["kinds"] = _hash([data.kind_names, _sum_of_rows(places, data.kinds.numpy())])
        if data.display_names is not None:
            details["display names"] = _hash(_sum_of_rows(places, data.display_names))
        for name, text in data.texts.items():
            details[f"the text in {plain_name(name)!r}"] = _hash(_sum_of_rows(places, text))
        return details

    @cached_property
    def of_graph(self) -> str:
        """Of the nodes and the edges alone."""
        digest = hashlib.sha256(f"{self.dataset.num_nodes} {self.of_ids}".encode())
        for ends in self.dataset.graph.edges():
            digest.update(ends.contiguous().numpy().data)
        return digest.hexdigest()[:16]


def hashes_of_scales(reading: Mapping[str, Any] | None, unit: float | None) -> dict[str, str]:
    """Of what turned columns into features, and of the `unit` that the weights were divided by."""
    hashes = {} if unit is None else {"the unit of the weights": _hash(unit)}
    for encoding in filter(width_of, [] if reading is None else reading["encodings"]):
        meaning = {key: x for key, x in encoding.items() if x and key not in _SAYS_NOTHING_NEW}
        hashes[f"column {plain_name(encoding['header'])!r}"] = _hash(meaning)
    return hashes


def hash_of_split(split: Split) -> str:
    masks = np.stack([mask.cpu().numpy() for mask in vars(split).values()])
    return hashlib.sha256(masks.data).hexdigest()[:16]


def _hash_of_links(links: Links) -> str:
    """The order of the rows plays no part, nor that of the ends where there is no direction."""
    named = {name: x for name, x in vars(links).items() if isinstance(x, np.ndarray)}
    if not links.directed:
        ends = links.source, links.target
        named |= {"source": np.minimum(*ends), "target": np.maximum(*ends)}
    named |= {f"column {plain_name(name)}": x for name, x in links.columns.items()}
    names = sorted(named)
    rows = _sum_of_rows(*(named[name] for name in names))
    return _hash([links.directed, links.relation_names, names, rows])


def _sum_of_rows(*columns: Any) -> int:
    """The sum of a hash of each row. A column is numbers [E] or [E, D], or an Arrow array."""
    total = 0
    for part in chunks(len(columns[0])):
        frames = [
            x[part].to_pandas() if isinstance(x, pa.Array | pa.ChunkedArray) else x[part]
            for x in columns
        ]
        table = pd.concat(map(pd.DataFrame, frames), axis=1, ignore_index=True)
        total += int(pd.util.hash_pandas_object(table, index=False).to_numpy().sum())
    return total % 2**64


def _hash(plain: object) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]
