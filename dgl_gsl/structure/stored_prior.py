"""The prior of a saved VGCN, read back from its weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, ends_of
from dgl_gsl.structure.prior import EdgePrior


@dataclass(frozen=True, eq=False, kw_only=True)
class _StoredPrior(EdgePrior):
    """`slots` is the room that the saved support had for candidates."""

    slots: int

    def default_candidates(self, num_nodes: int) -> int:
        return -(-self.slots // max(num_nodes, 1))

    def is_per_pair(self, observed_keys: Keys) -> bool:
        """A fixed prior is stored as one probability, listed for each of the observed pairs."""
        listed = np.asarray(self.probabilities)
        return len(listed) != len(observed_keys) or bool((listed != listed[:1]).any())


def stored_prior(state_dict: Mapping[str, Tensor]) -> EdgePrior:
    """The prior of a saved VGCN. A model that is built with it can load that `state_dict`.

    >>> import dgl
    >>> from dgl_gsl.nn import VGCN
    >>> graph, feat = dgl.graph(([0, 1], [1, 2])), torch.randn(3, 4)
    >>> weights = VGCN(graph, feat, 8, 2).state_dict()
    >>> VGCN(graph, feat, 8, 2, prior=stored_prior(weights)).load_state_dict(weights)
    <All keys matched successfully>
    """
    prior = listed_prior(state_dict)
    slots = len(state_dict["edges.support.slot_keys"]) - len(np.asarray(prior.probabilities))
    return _StoredPrior(**vars(prior), slots=slots)


def listed_prior(state_dict: Mapping[str, Tensor]) -> EdgePrior:
    """The same probabilities, for a caller that knows that the prior was one per pair."""
    if "edges.support.fixed_logits" not in state_dict:
        raise DataError("state_dict has no 'edges.support.fixed_logits'. Give that of a VGCN.")
    probabilities = state_dict["edges.support.fixed_logits"].cpu().double().sigmoid()
    keys = state_dict["edges.support.slot_keys"][: len(probabilities) - 1].cpu().numpy()
    pairs = torch.from_numpy(ends_of(keys))
    return EdgePrior(
        unobserved=float(probabilities[-1]), pairs=pairs, probabilities=probabilities[:-1]
    )
