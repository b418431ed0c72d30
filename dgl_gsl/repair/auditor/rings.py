"""Rings: small groups of accounts that vouch for each other, so that their links look real.

Label propagation finds the close-knit groups; links hardly count in it if they lack support or go
to busy nodes. Most groups are communities. Either of two signs sets a ring apart, if it stands out
among the graph's own groups:

- Cover. All members alike have links to the outside, and these go to popular nodes or lack support.
  A community has some members at its border, with supported links to ordinary nodes.
- Lockstep. The members link to the same few nodes, with no triangles among them.

In a two-sided graph any community has no triangles, and many links without support. So there, both
signs count only as far as the group links all its pairs across the sides.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from dgl_gsl.ops.overlap import symmetric_matrix
from dgl_gsl.ops.pairs import Keys, decode, distinct
from dgl_gsl.repair.auditor.kinds import Kinds
from dgl_gsl.repair.auditor.share import chance_share

_FEWEST_MEMBERS, _MOST_MEMBERS = 8, 100
_LEAST_LINKS_A_MEMBER, _LINKS_A_MEMBER_IN_LOCKSTEP = 1.4, 3.5
_SWEEPS, _PEELS = (12, 6), 3
_POPULAR_QUANTILE, _SUPPORTED, _UNSUPPORTED_TIE = 0.97, 0.05, 0.15
# A sign must pass the least bar, and the median group's by a margin.
_LEAST_BAR, _MARGIN, _SHARPNESS = 0.55, 0.27, 20
_ORDINARY_GROUPS, _ORDINARY_SIGN = 4, 0.25
_LISTED_FROM, _MOST_SHARE_IN_RINGS = 0.25, 0.25


class Rings(NamedTuple):
    """For each node, the belief that it is in a ring; and `Grounds.ring_of` and `Grounds.rings`."""

    belief: np.ndarray
    ring_of: np.ndarray
    table: np.ndarray


def find_rings(
    observed: Keys, kinds: Kinds, p: np.ndarray, shared: np.ndarray, rng: np.random.Generator
) -> Rings:
    """Each link comes with the p-value of its support, and its count of `shared` neighbours."""
    (low, high), num_nodes = decode(observed), len(kinds.of_node)
    degree = np.bincount(np.append(low, high), minlength=num_nodes)
    is_popular = degree > np.quantile(degree[degree > 0], _POPULAR_QUANTILE)
    belief, ring_of = np.zeros(num_nodes, np.float32), np.full(num_nodes, -1, np.int32)
    tables = [np.empty((0, 4), np.int32)]
    busier = np.maximum(degree[low], degree[high])
    is_near = busier <= 2 * _MOST_MEMBERS
    ties = ((_UNSUPPORTED_TIE + (p <= _SUPPORTED)) / busier)[is_near]
    for labels in _groupings(observed[is_near], ties, num_nodes, rng):
        groups, inside = _cores(labels, low, high)
        if groups.max() < 0:
            continue
        table, cover, lockstep = _describe(groups, low, high, is_popular, p, shared)
        if kinds.are_two_sided:
            density = np.minimum(table[:, 1] / _pairs_across(groups, kinds.of_node), 1)
            cover, lockstep = density * cover, density * lockstep
        # Scattered fakes give every community some cover.
        scattered = min(2 * chance_share(p), _ORDINARY_SIGN)
        of_groups = np.maximum(
            _standing_out(cover, _ORDINARY_SIGN + scattered),
            _standing_out(lockstep, _ORDINARY_SIGN),
        )
        # Whoever merely hangs on to a ring has few links within it, and ranks below its members.
        of_nodes = np.append(of_groups, 0)[groups] * (1 - 0.25**inside)
        if np.count_nonzero(of_nodes > 0.5) > _MOST_SHARE_IN_RINGS * np.count_nonzero(degree):
            continue  # these are the graph's own communities, too few to outvote the stand-ins
        is_higher = (of_nodes > belief) & (of_nodes > _LISTED_FROM)
        belief[is_higher] = of_nodes[is_higher]
        ring_of[is_higher] = sum(map(len, tables)) + groups[is_higher]
        tables.append(table)
    used, ring_of[ring_of >= 0] = np.unique(ring_of[ring_of >= 0], return_inverse=True)
    return Rings(belief, ring_of, np.concatenate(tables)[used])


def _groupings(
    keys: Keys, ties: np.ndarray, num_nodes: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """A label for each node; then a coarser one, since a sparse ring may fall into pieces."""
    weights = ties * (1 + 0.01 * rng.random(len(ties)))  # so that no vote is drawn
    matrix = symmetric_matrix(keys, weights.astype(np.float32), num_nodes)
    fine = _propagated(matrix, _SWEEPS[0], rng)
    member = sp.csr_array((np.ones(num_nodes, np.float32), (np.arange(num_nodes), fine)))
    between = member.T @ matrix @ member
    between = sp.csr_array(between - 0.9 * between.multiply(sp.identity(between.shape[0])))
    return [fine, _propagated(between, _SWEEPS[1], rng)[fine]]


def _propagated(matrix: sp.csr_array, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    """Each node takes the label that weighs most around it. Some wait, or two sides would swap."""
    labels, is_linked = np.arange(matrix.shape[0]), np.diff(matrix.indptr) > 0
    for _ in range(sweeps):
        nodes = np.flatnonzero(is_linked & (rng.random(len(labels)) < 0.6))
        if len(nodes) == 0:
            continue
        around = matrix[nodes]
        votes = sp.csr_array((around.data, labels[around.indices], around.indptr), around.shape)
        votes.sum_duplicates()
        rows = np.repeat(np.arange(len(nodes)), np.diff(votes.indptr))
        wins = votes.data == np.maximum.reduceat(votes.data, votes.indptr[:-1])[rows]
        labels[nodes[rows[wins]]] = votes.indices[wins]
    return labels


def _cores(labels: np.ndarray, low: Keys, high: Keys) -> tuple[np.ndarray, np.ndarray]:
    """Each node's close-knit group, from 0, or −1; and its links within it. Leaves are peeled."""
    count, is_inside = len(labels), labels[low] == labels[high]
    for _ in range(_PEELS + 1):
        low, high = low[is_inside], high[is_inside]
        inside = np.bincount(np.append(low, high), minlength=count)
        is_inside = np.minimum(inside[low], inside[high]) > 1
    members, ends = (np.bincount(labels, x, count) for x in (inside > 0, inside))
    is_knit = (members >= _FEWEST_MEMBERS) & (members <= _MOST_MEMBERS)
    is_knit &= ends >= 2 * _LEAST_LINKS_A_MEMBER * members
    return np.where(is_knit[labels] & (inside > 0), is_knit.cumsum()[labels] - 1, -1), inside


def _describe(
    groups: np.ndarray,
    low: Keys,
    high: Keys,
    is_popular: np.ndarray,
    p: np.ndarray,
    shared: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows of `Grounds.rings`, and each group's two signs, from 0 to 1."""
    count, nodes = groups.max() + 1, len(groups)
    links = [np.flatnonzero(groups[ends] >= 0) for ends in (low, high)]
    own, other = np.append(low[links[0]], high[links[1]]), np.append(high[links[0]], low[links[1]])
    link, group = np.concatenate(links), groups[own]
    is_inside = groups[other] == group
    is_cover = ~is_inside & (is_popular[other] | (p[link] > _SUPPORTED))
    ends, outside, cover, bare = (
        np.bincount(group, x, count)
        for x in (is_inside, ~is_inside, is_cover, is_inside & (shared[link] == 0))
    )
    is_member, inside = groups >= 0, ends / 2
    members = np.bincount(groups[is_member])
    squares = np.bincount(own, is_cover, nodes)[is_member] ** 2
    evenness = cover**2 / np.maximum(np.bincount(groups[is_member], squares), 1) / (members + 2)
    # A parent that all members link to is no cover.
    targets = np.bincount(distinct((group * nodes + other)[is_cover]) // nodes, minlength=count)
    closed = inside / (inside + outside - cover)
    of_cover = evenness * (1 - 0.6**targets) * np.sqrt(closed * cover / np.maximum(outside, 1))
    lockstep = bare / ends * np.minimum(inside / members / _LINKS_A_MEMBER_IN_LOCKSTEP, 1) * closed
    return np.column_stack([members, inside, outside, cover]).astype(np.int32), of_cover, lockstep


def _pairs_across(groups: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """How many of each group's pairs join two sides, or 1 if none does."""
    sizes = np.zeros((groups.max() + 1, sides.max() + 1))
    np.add.at(sizes, (groups[groups >= 0], sides[groups >= 0]), 1)
    return np.maximum((sizes.sum(axis=1) ** 2 - (sizes**2).sum(axis=1)) / 2, 1)


def _standing_out(sign: np.ndarray, ordinary: float) -> np.ndarray:
    """A few `ordinary` groups stand in where the graph has hardly any of its own."""
    usual = np.median(np.append(sign, [ordinary] * _ORDINARY_GROUPS))
    return expit(_SHARPNESS * (sign - max(usual + _MARGIN, _LEAST_BAR)))
