"""A run's training labels, kept to predict on new data, and the test that it has the same nodes."""

import warnings
from collections.abc import Mapping

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.errors import DataWarning
from dgl_gsl.nn.label_encoder import LabelEncoder
from dgl_gsl.ops.pairs import contains, decode, encode, pairs_of
from dgl_gsl.pipeline.label_correction import stored_correction
from dgl_gsl.pipeline.state import State
from dgl_gsl.tasks import categorical_task_of

_LEAST_UNCHANGED, _LEAST_STILL_LINKED = 0.9, 0.3
_SAMPLED = 2048


def labels_to_keep(state: State) -> dict[str, Tensor] | None:
    """None unless the model or its evidence reads them."""
    parts = state.require("model").modules()
    takes = any(isinstance(x, LabelEncoder) or getattr(x, "takes_labels", False) for x in parts)
    if not (takes or (state.evidence is not None and state.evidence.reads_labels)):
        return None
    dataset, nodes = state.require("dataset"), state.require("split").train.nonzero().flatten()
    nodes, labels = (stored_correction(state.evidence) or (nodes, dataset.labels[nodes]))[:2]
    marked, (source, target) = torch.arange(dataset.num_nodes), dataset.graph.edges()
    marked, some = (
        marked[:: 1 + len(marked) // _SAMPLED],
        slice(None, None, 1 + len(source) // _SAMPLED),
    )
    return {
        "nodes": nodes,
        "labels": labels,
        "marked": marked.clone(),
        "marks": _marks(dataset, marked),
        "pairs": torch.from_numpy(encode(source[some], target[some])),
    }


def recognised(kept: Mapping[str, Tensor], index: np.ndarray, dataset: Dataset) -> Tensor:
    """`index`, the new row of each of the run's nodes by id or −1, if they are the same nodes.

    Another graph may reuse the ids, such as 0 to N − 1, so columns or links must bear them out.
    """
    rows, signs = torch.tensor(index).long(), []
    if "pairs" in kept:
        found = rows[kept["marked"]] >= 0
        if kept["marks"].unique().numel() > 1 and found.any():
            marks = _marks(dataset, rows[kept["marked"]][found])
            signs.append(marks.isclose(kept["marks"][found]).float().mean() >= _LEAST_UNCHANGED)
        source, target = (rows[ends] for ends in decode(kept["pairs"].numpy()))
        if (found := (source >= 0) & (target >= 0)).any():
            is_linked = contains(pairs_of(dataset.graph), encode(source[found], target[found]))
            signs.append(is_linked.mean() >= _LEAST_STILL_LINKED)
    if any(signs) or not signs:
        return rows
    warnings.warn(
        f"The {int((rows >= 0).sum()):,} nodes with the id of one of the run's have other features "
        "and other links. They are taken as new nodes, with no known label.",
        DataWarning,
        stacklevel=2,
    )
    return torch.full_like(rows, -1)


def carried_labels(kept: Mapping[str, Tensor], index: Tensor, num_nodes: int) -> Tensor:
    """A label for each row of the new data; unknown but for the run's training nodes."""
    rows, labels = index[kept["nodes"]], kept["labels"]
    out = labels.new_full((num_nodes, *labels.shape[1:]), categorical_task_of(labels).unknown)
    out[rows[rows >= 0]] = labels[rows >= 0]
    return out


def _marks(dataset: Dataset, nodes: Tensor) -> Tensor:
    """One number for each of `nodes`, which changes with any of its columns."""
    columns = [] if dataset.features is None else [dataset.features[nodes].double().asinh()]
    if dataset.sparse_features is not None:
        columns.append(torch.tensor(dataset.sparse_features[nodes.numpy()].sum(axis=1))[:, None])
    for name in sorted(dataset.texts):
        lengths = pc.utf8_length(dataset.texts[name].take(nodes.numpy())).fill_null(0)
        columns.append(torch.tensor(np.asarray(lengths))[:, None])
    x = torch.cat([torch.empty(len(nodes), 0), *columns], dim=1).double()
    return x @ torch.arange(1, x.shape[1] + 1, dtype=torch.float64).square().sin()
