"""Which columns mean nothing: those related to no label, to no neighbour and to no other column.

A network learns such a column by heart, and VGCN's prior would take it for a sign of false links.
Each test's null is that the column's cells were dealt to the nodes at random, and about one
column of noise in 200 passes.
"""

from collections.abc import Callable, Sequence

import torch
from scipy.special import gammaincc
from torch import Tensor

from dgl_gsl.evidence.probes import forest_errors
from dgl_gsl.evidence.targets import Targets
from dgl_gsl.features.autocorrelation import CHANCE, chance_on_pairs, sampled_ends, scores_of
from dgl_gsl.features.inputs import compress
from dgl_gsl.features.scaling import standardise
from dgl_gsl.ops.pairs import Keys
from dgl_gsl.ops.significance import standard_errors_gained

FEWEST_NODES, FEWEST_LABELS = 200, 40  # with fewer, no test could tell a weak column from none
_ROWS_SAMPLED = 20_000
_CHANCE_FOR_LABELS = 0.004
_SKETCH = 128
_GAIN_TO_STAY, _CHANCE_TO_STAY = 3.0, 0.01


def meaningless(
    groups: Sequence[Tensor],
    others: Tensor,
    around: Callable[[], Sequence[Tensor]],
    pairs: Keys,
    train: Targets,
    val: Targets,
) -> list[bool]:
    """For each of `groups`, which is one column of the data as [N, any].

    `others` holds the columns that are not in question, and `around` gives what the graph says
    of each node. Columns that fail every test still stay if they say something together.
    """
    labelled = train.joined(val).at_most(_ROWS_SAMPLED)
    rows = slice(None, None, 1 + len(others) // _ROWS_SAMPLED)
    scores, ends = list(map(scores_of, groups)), sampled_ends(pairs)
    suspects = [
        k
        for k, z in enumerate(scores)
        if chance_on_pairs(z, *ends) > CHANCE
        and chance(z[labelled.nodes], labelled.rows) > _CHANCE_FOR_LABELS
    ]
    for context in around() if suspects else ():
        suspects = [k for k in suspects if chance(scores[k][rows], context[rows]) > CHANCE]
    if suspects:  # two suspects cannot vouch for each other
        cleared = [others[rows], *(z[rows] for k, z in enumerate(scores) if k not in suspects)]
        sketch = _sketch(torch.cat(cleared, dim=1))
        suspects = [k for k in suspects if chance(scores[k][rows], sketch) > CHANCE]
    if suspects:
        together = torch.cat([scores[k][labelled.nodes] for k in suspects], dim=1)
        add_up = chance(together, labelled.rows) < _CHANCE_TO_STAY
        suspects = [] if add_up or _interact(groups, suspects, others, train, val) else suspects
    return [k in suspects for k in range(len(groups))]


def chance(a: Tensor, b: Tensor) -> float:
    """That of a covariance this large between unrelated rows: |aᵀb|², as a gamma variable."""
    a, b = ((x - x.mean(dim=0)).double() for x in (a, b))
    of_a, of_b, count = a.T @ a / len(a), b.T @ b / len(b), len(a)
    mean, variance = of_a.trace() * of_b.trace(), 2 * of_a.square().sum() * of_b.square().sum()
    if not mean > 1e-12:
        return 1.0
    size = (a.T @ b).square().sum() / count
    return float(gammaincc(float(mean**2 / variance), float(size * mean / variance)))


def _sketch(x: Tensor) -> Tensor:
    """A random map to a few columns, which keeps covariances roughly as they are."""
    if x.shape[1] == 0:
        return x
    generator = torch.Generator().manual_seed(0)
    return standardise(x) @ torch.randn(x.shape[1], _SKETCH, generator=generator)


def _interact(
    groups: Sequence[Tensor], suspects: list[int], others: Tensor, train: Targets, val: Targets
) -> bool:
    if len(val) < 2:
        return False
    kept = [x for k, x in enumerate(groups) if k not in suspects]
    narrow = compress(others, 16, quick=True) if others.shape[1] else others
    base = torch.cat([torch.zeros(len(others), 1), narrow, *kept], dim=1)
    added = torch.cat([groups[k] for k in suspects], dim=1)
    errors = forest_errors(torch.cat([base, added], dim=1), train, val)
    # Even noise can help a forest, by making its trees differ.
    shuffled = added[torch.randperm(len(added), generator=torch.Generator().manual_seed(0))]
    rivals = (forest_errors(x, train, val) for x in (base, torch.cat([base, shuffled], dim=1)))
    return all(standard_errors_gained(rival, errors) > _GAIN_TO_STAY for rival in rivals)
