"""A sample of a run's data, kept with the run so that `predict` can tell what has moved."""

from typing import NamedTuple

import numpy as np
import torch

from dgl_gsl.ops.pairs import contains, encode
from dgl_gsl.pipeline.state import State

_MOST_ROWS, _FEWEST_ROWS, _MOST_NUMBERS = 4096, 128, 1 << 18


class DataSample(NamedTuple):
    """Some `nodes`, their unscaled `features` and predicted `classes`; some pairs [P, 2]."""

    nodes: np.ndarray
    features: np.ndarray
    classes: np.ndarray
    pairs: np.ndarray
    weights: np.ndarray


def sample_to_keep(state: State) -> DataSample | None:
    """None if the run can score no other graph, or has many. A corruption's pairs stay out."""
    dataset = state.require("dataset")
    if dataset.features is None or dataset.molecules is not None:
        return None
    nodes = some_rows(*dataset.features.shape)
    edges = torch.from_numpy(some_rows(dataset.graph.num_edges(), most=2 * _MOST_ROWS))
    pairs = np.column_stack(dataset.graph.find_edges(edges.to(dataset.graph.idtype)))
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    if state.changes is not None:
        pairs = pairs[~contains(state.changes.added, encode(*pairs.T))]
    strengths = dataset.strengths
    return DataSample(
        nodes,
        np.ascontiguousarray(dataset.features[nodes].detach().cpu().float()),
        state.probabilities[nodes].argmax(dim=1).cpu().numpy(),
        pairs,
        np.empty(0, np.float32) if strengths is None else strengths.at(encode(*pairs.T)).numpy(),
    )


def some_rows(count: int, width: int = 1, most: int = _MOST_ROWS) -> np.ndarray:
    """Sorted, and drawn at random, since even steps could follow a pattern in the rows."""
    size = min(count, most, max(_MOST_NUMBERS // width, _FEWEST_ROWS))
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))
