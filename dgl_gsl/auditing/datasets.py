"""From a dataset to its audit."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from dgl_gsl.data import Dataset
from dgl_gsl.ops.pairs import contains, pair_set
from dgl_gsl.repair import EdgeAudit, fit_prior


def audit_dataset(dataset: Dataset, *, seed: int = 0, pairs: ArrayLike | None = None) -> EdgeAudit:
    """Which links and nodes are suspect, and which links are missing. No label is read.

    `pairs` [n, 2] are scored too, and `places_of` finds them in the audit.
    """
    audit = fit_prior(dataset.graph, dataset.features, seed=seed).audit
    own = pair_set(*np.asarray([] if pairs is None else pairs, np.int64).reshape(-1, 2).T)
    own = own[~contains(audit.keys, own)]
    places = np.searchsorted(audit.keys, own)
    return replace(
        audit,
        keys=np.insert(audit.keys, places, own),
        observed=torch.from_numpy(np.insert(audit.observed.numpy(), places, False)),
        real_probability=torch.from_numpy(np.insert(audit.real_probability.numpy(), places, 0)),
    )
