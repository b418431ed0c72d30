"""A sample of a run's data, kept with the run so that `predict` can tell what has moved."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch

from dgl_gsl.data import Dataset
from dgl_gsl.data.sheets.drift import Column, columns_of
from dgl_gsl.ops.pairs import contains, encode
from dgl_gsl.pipeline.state import State

_MOST_ROWS, _FEWEST_ROWS, _MOST_NUMBERS = 4096, 128, 1 << 18
_MOST_COMMON, _FEWEST_USES = 1024, 20


class DataSample(NamedTuple):
    """Some `nodes`, their `compared_values` and predicted `classes`; some pairs [P, 2].

    Of sparse features, the `common_columns`, and in `common_share` their share of the entries.
    """

    nodes: np.ndarray
    features: np.ndarray
    classes: np.ndarray
    pairs: np.ndarray
    weights: np.ndarray
    common_columns: np.ndarray = np.empty(0, np.int64)
    common_share: np.ndarray = np.empty(0)


def sample_to_keep(state: State) -> DataSample | None:
    """None if the run has many graphs. A corruption's pairs stay out."""
    dataset = state.require("dataset")
    if dataset.molecules is not None:
        return None
    values = compared_values(dataset)[0]
    nodes = some_rows(*values.shape)
    edges = torch.from_numpy(some_rows(dataset.graph.num_edges(), most=2 * _MOST_ROWS))
    pairs = np.column_stack(dataset.graph.find_edges(edges.to(dataset.graph.idtype)))
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    if state.changes is not None:
        pairs = pairs[~contains(state.changes.added, encode(*pairs.T))]
    strengths = dataset.strengths
    return DataSample(
        nodes,
        np.ascontiguousarray(values[nodes], np.float32),
        state.probabilities[nodes].argmax(dim=1).cpu().numpy(),
        pairs,
        np.empty(0, np.float32) if strengths is None else strengths.at(encode(*pairs.T)).numpy(),
        *(() if dataset.sparse_features is None else _common_columns(dataset.sparse_features)),
    )


def compared_values(dataset: Dataset) -> tuple[np.ndarray, list[Column]]:
    """[N, D], and what each column is: the features, then summaries of sparse ones and of text.

    D is 0 for data with none of these. No word of a text is kept.
    """
    summaries = {}
    if (matrix := dataset.sparse_features) is not None:
        counts = np.diff(matrix.indptr)
        summaries[Column("the number of a row's entries", is_number=False)] = counts
        summaries[Column("the size of a row's entries")] = abs(matrix).sum(1) / counts.clip(1)
    for name, text in dataset.texts.items():
        lengths = pc.utf8_length(text).fill_null(0)
        summaries[Column(f"column {name!r}", is_number=False)] = np.asarray(lengths)
    features = dataset.features
    values = np.empty((dataset.num_nodes, 0)) if features is None else features.detach().cpu()
    values, columns = np.asarray(values), columns_of(dataset.reading, values.shape[1])
    if summaries:
        values = np.hstack([values, np.column_stack([*summaries.values()])], dtype=np.float32)
    return values, [*columns, *summaries]


def share_in(matrix: Any, columns: np.ndarray) -> float:
    return float(np.isin(matrix.indices, columns).sum() / max(matrix.nnz, 1))


def _common_columns(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    uses = np.bincount(matrix.indices)
    top = np.argsort(-uses, kind="stable")[:_MOST_COMMON]
    common = top[uses[top] >= _FEWEST_USES]
    return common, np.array([share_in(matrix, common)])


def some_rows(count: int, width: int = 1, most: int = _MOST_ROWS) -> np.ndarray:
    """Sorted, and drawn at random, since even steps could follow a pattern in the rows."""
    size = min(count, most, max(_MOST_NUMBERS // max(width, 1), _FEWEST_ROWS))
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))
