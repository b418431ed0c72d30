"""The odds that each link is real. Against rewired pairs, the links' density is

    π(x) + (1 − π(x)) exp(w · (support, degrees) + b),    π(x) = σ(v · (degrees, doubt) + c).

So the data says where fakes fall: anywhere, at busy nodes, or at nodes with other fakes. This is
a local false discovery rate with covariates, fitted by noise-contrastive estimation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import chdtrc, logit, ndtri
from torch import Tensor

from dgl_gsl.repair.auditor.chance import cells_of, p_values
from dgl_gsl.repair.auditor.context import Trait
from dgl_gsl.repair.auditor.features import JACCARD, OWN_COLUMNS, Rows
from dgl_gsl.repair.auditor.share import UNSUPPORTED, chance_share
from dgl_gsl.repair.evidence import Score, minimise

MOST_ROWS = 30_000
_RIDGE, _RIDGE_OF_THE_SOURCE = 1e-3, 3e-3
_TRAIT_BY_CHANCE, _TRAIT_SMOOTHING = 1e-4, 5.0
# So many of the real links between look-alikes have no other support.
_USUAL_AMONG_LOOK_ALIKES = 0.15
_FEWEST_LOOK_ALIKES = 100
_SLOPES, _WEIGHT_OF_OVERLAP = (0.05, 0.11), 10


class Weighed(NamedTuple):
    """For each link: its log odds of being real, but for a constant; and its support's p-value."""

    log_odds: np.ndarray
    p_values: np.ndarray


def weigh(links: Rows, chance: Rows, *, left_out: Sequence[str] = ()) -> Weighed:
    """The columns that are `left_out` lend no support."""
    if len(chance) == 0:  # as in a star, where chance could make no other graph
        return Weighed(np.zeros(len(links), np.float32), np.full(len(links), 0.99, np.float32))
    kept = [k for k, name in enumerate(links.names) if name not in left_out]

    def table(rows: Rows) -> Tensor:
        return torch.cat([rows.support[:, kept], rows.degrees, rows.doubt], dim=1)

    sample = [table(x[:: 1 + len(x) // MOST_ROWS]) for x in (links, chance)]
    standardise, width = standardiser(torch.cat(sample)), len(kept)
    sizes, x = [len(x) for x in sample], F.pad(standardise(torch.cat(sample)), (0, 1), value=1.0)
    # One product gives both terms. The mask says which columns each may use.
    mask = x.new_ones(width + 7, 2)
    mask[width + 4 : width + 6, 0] = mask[:width, 1] = mask[width + 2 : width + 4, 1] = 0
    ridge = F.pad(x.new_tensor([_RIDGE, _RIDGE_OF_THE_SOURCE]).expand(width + 6, 2), (0, 0, 0, 1))

    def loss(theta: Tensor) -> Tensor:
        real, fake = (mask * theta.view(-1, 2)).T @ x.T
        of_links, of_chance = (F.logsigmoid(fake - 2) + F.softplus(real - fake + 2)).split(sizes)
        penalty = (ridge * theta.view(-1, 2).square()).sum()
        return F.softplus(-of_links).mean() + F.softplus(of_chance).mean() + penalty

    theta = (mask * minimise(loss, mask.numel()).view(-1, 2))[:-1]
    x = standardise(torch.cat([table(links), table(chance)]))
    support, log_odds = x[:, :width] @ theta[:width, 0], x[: len(links)] @ -theta.diff()[:, 0]
    degrees = np.hstack([links.end_degrees(), chance.end_degrees()])
    return Weighed(log_odds.numpy(), p_values(support.numpy(), degrees, len(links)))


def with_overlap(log_odds: np.ndarray, p: np.ndarray, links: Rows, slope: float) -> np.ndarray:
    """Where support fades gradually, links are no mixture of real ones and chance pairs.

    So as the `slope` of the p-values rises, the odds give way to a score that assumes no mixture:
    the rank of the support, plus the neighbours' overlap, less the room that there was for overlap.
    """
    least, most = _SLOPES
    weight = np.clip((slope - least - len(p) ** -0.5) / (most - least), 0, 1)
    overlap = _WEIGHT_OF_OVERLAP * links.column(JACCARD).numpy() - links.end_degrees()[0]
    return (1 - weight) * log_odds + weight * (overlap - ndtri(p))


def weigh_look_alikes(links: Rows, look_alikes: Rows) -> tuple[np.ndarray, Weighed | None, float]:
    """Which links join look-alikes, what else speaks for them, and the share of them that is fake.

    Their ends' columns would vouch for such fakes, so they are set against unlinked look-alikes.
    """
    if len(look_alikes) < _FEWEST_LOOK_ALIKES:
        return np.zeros(len(links), bool), None, 0.0
    least = look_alikes.column(OWN_COLUMNS[0]).quantile(0.1)
    among, others = (x.column(OWN_COLUMNS[0]) >= least for x in (links, look_alikes))
    if among.sum() < _FEWEST_LOOK_ALIKES:
        return among.numpy(), None, 0.0
    weighed = weigh(links[among], look_alikes[others], left_out=OWN_COLUMNS)
    # Fakes spread evenly over the p-values. Where those fall off, as in a kNN graph, few are left.
    middle, _, top = np.histogram(weighed.p_values, 5, (0, 1), density=True)[0][2:]
    share = min(chance_share(weighed.p_values) - _USUAL_AMONG_LOOK_ALIKES, float(2 * top - middle))
    return among.numpy(), weighed, max(share, 0.0)


def weigh_traits(
    traits: Sequence[Trait], p: np.ndarray, degrees: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What the traits add to each link's log odds; and the phrase that weighs most against it.

    A level counts by how much more often its links have no support than links of their degrees do.
    A trait that could be chance counts for nothing. Phrases are numbered through all the traits.
    """
    shifts, phrases = np.zeros(len(p), np.float32), np.full(len(p), -1, np.int16)
    if not traits:
        return shifts, phrases
    is_low, cells = p > UNSUPPORTED, cells_of(degrees, len(p))
    usual = (np.bincount(cells, is_low) / np.maximum(np.bincount(cells), 1))[cells]
    expected, worst = usual.copy(), np.full(len(p), 1.5)
    starts = np.cumsum([0, *(len(trait.phrases) for trait in traits)])
    waiting = dict(zip(starts.tolist(), traits, strict=False))
    while waiting:
        tests = {k: _excess(trait.levels, is_low, expected) for k, trait in waiting.items()}
        start = min(tests, key=lambda k: tests[k][:2])
        if tests[start][0] > _TRAIT_BY_CHANCE:
            break
        levels = waiting.pop(start).levels
        ratios = tests[start][2][levels]
        expected *= ratios
        phrases = np.where(ratios > worst, levels.astype(np.int16) + start, phrases)
        worst = np.maximum(worst, ratios)
    before, after = (logit((x / (1 - UNSUPPORTED)).clip(1e-3, 0.95)) for x in (usual, expected))
    return (before - after).astype(np.float32), phrases


def _excess(
    levels: np.ndarray, is_low: np.ndarray, expected: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The chance of such differences among the levels, minus their χ², and each level's ratio."""
    seen, due = np.bincount(levels, is_low), np.bincount(levels, expected)
    squares = float(((seen - due) ** 2 / (due + 1)).sum())
    chance = float(chdtrc(max(np.count_nonzero(due) - 1, 1), squares))
    return chance, -squares, (seen + _TRAIT_SMOOTHING) / (due + _TRAIT_SMOOTHING)


def standardiser(basis: Tensor) -> Score:
    """It works in place."""
    spread, mean = torch.std_mean(basis, 0, correction=0)
    return lambda rows: rows.sub_(mean).div_(spread.clamp(min=1e-3))
