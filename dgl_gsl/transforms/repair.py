"""VGCN's repair as a transform, so that it can help any model."""

from typing import Any

import dgl
import numpy as np
import torch

from dgl_gsl._runtime.checks import check_single_graph
from dgl_gsl.errors import DataError, require_setting
from dgl_gsl.ops.pairs import Keys
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.repair import fit_prior
from dgl_gsl.transforms.relink import relink

MIN_WEIGHT = 0.01


def repaired_pairs(keys: Keys, probabilities: Any, min_weight: float = MIN_WEIGHT) -> Strengths:
    """The repaired graph: those of the sorted `keys` that a prior weighs enough to keep."""
    weights = np.asarray(probabilities, np.float32)
    return Strengths(keys[weights >= min_weight], weights[weights >= min_weight])


class RepairGraph(dgl.transforms.BaseTransform):
    """Weigh down doubtful edges and add likely ones, by `fit_prior`.

    It reads `ndata` under the names "feat", "label", "train_mask" and "val_mask", unless given
    others. Any may be absent, and labels are read only under the masks. The result has both
    directions of each pair whose weight is at least `min_weight`, with `edata` "weight",
    "real_probability" and "observed". It keeps `ndata`, and drops self-loops and other `edata`.

    >>> sorted(RepairGraph()(dgl.graph(([0, 1, 2], [1, 2, 3]))).edata)
    ['observed', 'real_probability', 'weight']
    """

    def __init__(
        self,
        feat_name: str | None = None,
        label_name: str | None = None,
        train_mask_name: str | None = None,
        val_mask_name: str | None = None,
        *,
        min_weight: float = MIN_WEIGHT,
        seed: int = 0,
    ) -> None:
        require_setting(0 <= min_weight < 1, "min_weight", min_weight, "0 or more, and below 1")
        self.names = {
            "feat": feat_name,
            "label": label_name,
            "train_mask": train_mask_name,
            "val_mask": val_mask_name,
        }
        self.min_weight, self.seed = min_weight, seed

    def __call__(self, graph: dgl.DGLGraph) -> dgl.DGLGraph:
        check_single_graph(graph)
        for name in self.names.values():
            if name is not None and name not in graph.ndata:
                raise DataError(f"The graph has no ndata[{name!r}], only {list(graph.ndata)}.")
        feat, labels, train, val = (
            graph.ndata.get(name or usual) for usual, name in self.names.items()
        )
        if self.names["label"] is not None and train is None:
            raise DataError("Labels are read only under a training mask. Give train_mask_name.")
        supervision = () if labels is None or train is None else (labels, train, val)
        prior = fit_prior(graph, feat, *supervision, seed=self.seed)
        audit = prior.audit
        pairs = repaired_pairs(audit.keys, prior.probabilities, self.min_weight)
        kept = np.searchsorted(audit.keys, pairs.keys)
        result = relink(graph, pairs.keys, keep_loops=False)
        columns = {
            "weight": torch.from_numpy(pairs.values),
            "real_probability": audit.real_probability[kept],
            "observed": audit.observed[kept],
        }
        result.edata.update({name: x.repeat(2).to(graph.device) for name, x in columns.items()})
        return result
