"""Whether a column varies along the edges: Moran's test, which needs no labels."""

import torch
from torch import Tensor

from dgl_gsl.features.scaling import sample_of, standardise
from dgl_gsl.ops.pairs import Keys, decode

CHANCE = 0.0005
MOST_SCREENED, FULLEST_WORD = 256, 0.45
_COMMON_WORD = 0.05
_PAIRS_SAMPLED = 100_000
_MOST_DEVIATIONS = 3


def varies_along(group: Tensor, pairs: Keys) -> bool:
    """For one column of the data, as [N, any]."""
    return chance_on_pairs(scores_of(group), *sampled_ends(pairs)) <= CHANCE


def columns_that_vary(x: Tensor, pairs: Keys) -> Tensor:
    """A mask [D]. Of very many columns, a sparse one says little alone, and stays untested."""
    is_asked = torch.ones(x.shape[1], dtype=torch.bool)
    if x.shape[1] > MOST_SCREENED:
        filled = sample_of(x).count_nonzero(dim=0) / len(sample_of(x))
        is_asked = filled > _COMMON_WORD
        is_asked = is_asked if is_asked.sum() <= MOST_SCREENED else filled > FULLEST_WORD
    stays, ends = torch.ones_like(is_asked), sampled_ends(pairs)
    if is_asked.sum() > MOST_SCREENED:
        return stays
    for column in is_asked.nonzero():
        stays[column] = chance_on_pairs(scores_of(x[:, column]), *ends) <= CHANCE
    return stays


def sampled_ends(pairs: Keys) -> tuple[Keys, Keys]:
    return decode(pairs[:: 1 + len(pairs) // _PAIRS_SAMPLED])


def scores_of(group: Tensor) -> Tensor:
    """A number comes with its square, so that a relation need not be monotone."""
    z = standardise(group).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    z = torch.cat([z, z.square() / 2], dim=1) if z.shape[1] == 1 else z
    return z - z.mean(dim=0)


def chance_on_pairs(z: Tensor, source: Keys, target: Keys) -> float:
    """That of linked nodes being this alike, or unlike, if the rows were dealt at random."""
    spread = (z.T @ z / len(z)).square().sum() * len(source)
    if not spread > 0:
        return 1.0
    return float(torch.erfc((z[source] * z[target]).sum().abs() / (2 * spread).sqrt()))
