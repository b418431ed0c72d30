"""From a dataset to its audit."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from dgl_gsl._runtime.checks import check_node_ids
from dgl_gsl.data import Dataset
from dgl_gsl.errors import DataError
from dgl_gsl.evidence.columns import Columns
from dgl_gsl.evidence.context import context_of
from dgl_gsl.evidence.fitted import Fitted
from dgl_gsl.ops.pairs import Keys, pair_set
from dgl_gsl.repair import EdgeAudit
from dgl_gsl.repair.budget import budget_for
from dgl_gsl.repair.fitting import audit_graph


def audit_dataset(dataset: Dataset, *, seed: int = 0, pairs: ArrayLike | None = None) -> EdgeAudit:
    """Which links and nodes are suspect, and which links are missing. No label is read.

    `pairs` [n, 2] are scored too, and `places_of` finds them in the audit.

    >>> audit = audit_dataset(Dataset.from_arrays(edges=[[0, 1], [1, 2], [2, 3]]), pairs=[[0, 3]])
    >>> audit.fake_share, audit.reasons(audit.places_of([[0, 1]]))
    (None, ['there are too few links to tell'])
    """
    if dataset.molecules is not None:
        raise DataError(f"{dataset.name} has many graphs, and an audit is of one.")
    wanted = _keys_of(pairs, dataset.num_nodes)
    return audit_graph(dataset.graph, _likeness(dataset), context_of(dataset), wanted, seed)


def _likeness(dataset: Dataset) -> torch.Tensor | None:
    """The columns and texts that vary along the links. A huge graph has no room to copy them."""
    if budget_for(dataset.num_nodes, dataset.graph.num_edges() // 2).is_streamed:
        return dataset.features
    inputs = Columns(
        replace(dataset, kinds=None, kind_names=()), "auto", None, Fitted(), None, tuple
    ).inputs
    return inputs if inputs.shape[1] else None


def _keys_of(pairs: ArrayLike | None, num_nodes: int) -> Keys:
    ends = np.asarray([] if pairs is None else pairs)
    if ends.size == 0:
        return np.empty(0, np.int64)
    if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iu":
        raise DataError(
            f"pairs: give node numbers of shape [n, 2], not {ends.dtype} of {list(ends.shape)}."
        )
    check_node_ids(torch.tensor(ends.astype(np.int64)), num_nodes, "pairs")
    if len(loops := np.flatnonzero(ends[:, 0] == ends[:, 1])):
        raise DataError(f"pairs, row {loops[0]}: a pair needs two different nodes.")
    return pair_set(*ends.T)
