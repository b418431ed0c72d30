"""Carries a run's weights for pairs over to a graph with new nodes and edges."""

from typing import Any, NamedTuple

import dgl
import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from dgl_gsl.ops.pairs import Keys, contains, decode, encode, ends_of, pairs_of
from dgl_gsl.repair.fitting import refit_prior
from dgl_gsl.repair.rules import HIGHEST_LOGIT, Rule
from dgl_gsl.structure.prior import EdgePrior

_MARGIN = 1e-7


class Judged(NamedTuple):
    """Sorted pairs of the new graph, and what they would weigh if nothing were known of them."""

    keys: Keys
    observed: np.ndarray
    probabilities: np.ndarray


def as_given(graph: dgl.DGLGraph, probability: float) -> Judged:
    keys = pairs_of(graph)
    return Judged(keys, np.ones(len(keys), bool), np.full(len(keys), probability))


def as_fitted(graph: dgl.DGLGraph, feat: Tensor | None, rule: Rule, trusted: float) -> Judged:
    """By a fit to the new `graph`. `rule` says whether the run cut edges and added any."""
    if rule == Rule(None, None):  # it would take nothing from a fit
        return as_given(graph, trusted)
    fitted = refit_prior(graph, feat)
    observed, probabilities = fitted.audit.observed.numpy(), np.asarray(fitted.probabilities)
    if rule.cut is None:
        probabilities = np.where(observed, trusted, probabilities)
    kept = observed | (rule.level is not None)
    return Judged(fitted.audit.keys[kept], observed[kept], probabilities[kept])


def carried_pairs(
    graph: dgl.DGLGraph, feat: Tensor | None, rule: Rule, old: Any, is_known: np.ndarray
) -> tuple[Keys, np.ndarray]:
    """The sorted pairs of a new graph, with the probabilities that a run's prior gives them."""
    fresh = as_fitted(graph, feat, rule, float(expit(HIGHEST_LOGIT)))
    keys, probabilities = _carried(fresh, old, is_known)
    order = np.argsort(keys)
    return keys[order], probabilities[order]


def carried_prior(fresh: Judged, old: Any, is_known: np.ndarray) -> EdgePrior:
    keys, probabilities = _carried(fresh, old, is_known)
    return EdgePrior(
        pairs=torch.from_numpy(ends_of(keys)),
        probabilities=torch.from_numpy(probabilities.clip(_MARGIN, 1 - _MARGIN)),
    )


def _carried(fresh: Judged, old: Any, is_known: np.ndarray) -> tuple[Keys, np.ndarray]:
    """`old` has the columns of edges.csv. A pair that is observed as before keeps its value."""
    keys = encode(old["source"], old["target"])
    stands = contains(fresh.keys[fresh.observed], keys) == (old["observed"] == 1).to_numpy()
    keys, low, high = keys[stands], *decode(fresh.keys)
    is_new = ~contains(np.sort(keys), fresh.keys) & (
        fresh.observed | ~(is_known[low] & is_known[high])
    )
    probabilities = np.append(
        old["probability"].to_numpy(float)[stands], fresh.probabilities[is_new]
    )
    return np.append(keys, fresh.keys[is_new]), probabilities
