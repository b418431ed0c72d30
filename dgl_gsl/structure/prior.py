"""The prior: an independent Bernoulli variable for each unordered pair of nodes."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from dgl_gsl._runtime.checks import check_node_ids, first_index
from dgl_gsl.errors import DataError, require_setting
from dgl_gsl.ops.pairs import Keys, contains, distinct, encode

_CANDIDATES_PER_NODE = 2


@dataclass(frozen=True, eq=False)
class EdgePrior:
    """ρ°ᵢⱼ = `observed` where the graph links i and j, and `unobserved` elsewhere.

    To give a prior per pair, list `pairs` (shape [P, 2], in either direction) and their
    `probabilities` (shape [P]). Listed pairs override the rule and always stay in the support.

    >>> listed = {"pairs": torch.tensor([[0, 3]]), "probabilities": torch.tensor([0.5])}
    >>> prior = EdgePrior(observed=0.9, unobserved=1e-5, **listed)
    """

    observed: float = 0.9
    unobserved: float = 1e-5
    pairs: Tensor | None = None
    probabilities: Tensor | None = None

    def __post_init__(self) -> None:
        for name, value in (("observed", self.observed), ("unobserved", self.unobserved)):
            require_setting(0 < value < 1, f"The {name} prior", value, "above 0 and below 1")
        if (self.pairs is None) != (self.probabilities is None):
            raise DataError("A prior per pair needs both pairs and probabilities.")

    @property
    def unobserved_logit(self) -> float:
        return float(logit(self.unobserved))

    def default_candidates(self, num_nodes: int) -> int:
        """For each node. A prior that lists pairs brings its own."""
        return _CANDIDATES_PER_NODE if self.probabilities is None else 0

    def is_per_pair(self, observed_keys: Keys) -> bool:
        return self.probabilities is not None

    def own_logits(self, observed_keys: Keys, num_nodes: int) -> tuple[Keys, np.ndarray]:
        """The observed and the listed pairs, sorted, and their logits."""
        listed_keys, listed_probabilities = self._listed(num_nodes)
        keys = distinct(observed_keys, listed_keys)
        probabilities = np.where(contains(observed_keys, keys), self.observed, self.unobserved)
        indices = np.searchsorted(keys, listed_keys)
        probabilities[indices] = listed_probabilities
        clashes = probabilities[indices] != listed_probabilities
        if clashes.any():
            raise DataError(
                f"The prior's pairs, row {clashes.argmax()}: this pair is listed again with "
                "another probability. Both directions of a pair share one."
            )
        return keys, logit(probabilities)

    def _listed(self, num_nodes: int) -> tuple[Keys, np.ndarray]:
        if self.pairs is None or self.probabilities is None:
            return np.empty(0, np.int64), np.empty(0)
        pairs = torch.as_tensor(self.pairs).cpu()
        probabilities = torch.as_tensor(self.probabilities, dtype=torch.float64).detach().cpu()
        if probabilities.ndim != 1 or pairs.shape != (len(probabilities), 2):
            raise DataError(
                "The prior needs pairs of shape [P, 2] and probabilities of shape [P], but they "
                f"are {list(pairs.shape)} and {list(probabilities.shape)}."
            )
        check_node_ids(pairs, num_nodes, "The prior's pairs")
        faults = {
            "a node is paired with itself": pairs[:, 0] == pairs[:, 1],
            "the probability must be above 0 and below 1": ~(
                (probabilities > 0) & (probabilities < 1)
            ),
        }
        for fault, rows in faults.items():
            if rows.any():
                raise DataError(f"The prior's pairs, row {first_index(rows)[0]}: {fault}.")
        return encode(*pairs.numpy().T), probabilities.numpy()
