"""Missing links: which unlinked pairs to consider, and how likely each is."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl.ops.neighbours import neighbour_pairs
from dgl_gsl.ops.pairs import Keys, contains, count_pairs
from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.auditor.features import Rows
from dgl_gsl.repair.auditor.kinds import Kinds
from dgl_gsl.repair.auditor.mixture import MOST_ROWS, standardiser
from dgl_gsl.repair.evidence import fit_link_probability
from dgl_gsl.repair.pair_features import Queries
from dgl_gsl.structure.candidates import candidate_pool, two_hop_pairs, uniform_pairs


def search(
    observed: Keys,
    matrix: sp.csr_array,
    kinds: Kinds,
    embedding: Tensor | None,
    per_node: int,
    rng: np.random.Generator,
) -> Keys:
    """The ends of short walks and the feature neighbours, where they can link."""
    lists = matrix.indptr, matrix.indices
    others = [] if embedding is None else [neighbour_pairs(embedding, per_node, quick=True)]
    if kinds.are_several:
        others.append(two_hop_pairs(lists, per_node, rng, steps=3))
    pool = candidate_pool(lists, per_node, others, observed, rng)
    return pool[kinds.may_propose(pool)]


def other_pairs(
    observed: Keys, pool: Keys, kinds: Kinds, count: int, rng: np.random.Generator
) -> tuple[Keys, int]:
    """A uniform sample of the other pairs that can link, and about how many there are."""
    nodes = len(kinds.of_node)
    drawn = uniform_pairs(nodes, observed, count, rng)
    others = drawn[kinds.can_link(drawn) & ~contains(pool, drawn)]
    return others, (count_pairs(nodes) - len(observed)) * len(others) // len(drawn)


def fit_missing(
    links: Rows, others: Rows, pool: Rows, num_pool: int, num_others: int
) -> Callable[[Rows], Tensor]:
    """`others` and `pool` are samples of so many pairs."""
    standardise = standardiser(torch.cat([links.described(), others.described()]))
    width = len(links.names)

    def table(rows: Rows) -> Tensor:
        """Support means something else among busy nodes, so it also comes times the degrees."""
        x = standardise(rows.described())
        return torch.cat([x, x[:, :width] * x[:, width, None]], dim=1)

    sample = Queries(*(table(x[:: 1 + len(x) // MOST_ROWS]) for x in (links, others, pool)))
    score = fit_link_probability(sample, len(links), num_pool, num_others)
    return lambda rows: score(table(rows))


def with_labels(unlinked: Keys, linked: np.ndarray, rough: EdgeAudit) -> np.ndarray:
    """The geometric mean with the scores of a prior that read labels, for the pairs that it has.

    That fit learns from the best-connected links, which suits the top of the list.
    """
    theirs, has = linked.copy(), contains(rough.keys, unlinked)
    theirs[has] = rough.real_probability.numpy()[np.searchsorted(rough.keys, unlinked[has])]
    return np.sqrt(linked * theirs)
