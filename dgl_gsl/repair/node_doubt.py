"""The repair node by node, which needs no attacked node among those for validation.

A sceptical reading gives each link a support s, and each node class beliefs b. A link's trust is

    σ(1.5 (s − 5))                                        if it is part of a siege,
    1 − min(1, 3 (1 − cos(b_u, b_v)) σ(1.5 (3 − s)))      if it is otherwise in doubt,

and else 1. The second cuts only what is both weak and pulls toward another class. It holds in a
tainted stratum, and at a besieged node whose label is known. Any other besieged node keeps the rest
of its links, since the siege may have turned its belief against them. Validation can only object.
Links that first appear in `predict` are judged without any of this.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pairs import Keys, decode
from dgl_gsl.ops.significance import is_clearly_worse
from dgl_gsl.ops.sparse import pair_dots
from dgl_gsl.repair.pair_features import Queries
from dgl_gsl.repair.proxy import KnownLabels

SUPPORTED, _WEAK_QUANTILES = 2.5, (0.95, 0.8)
_FEWEST_IN_A_SIEGE, _SHARE_OF_A_SIEGE, _MANY_SIEGES = 4, 0.3, 0.02
_LOOK_ALIKE_QUANTILE, _UNLIKE_QUANTILE, _TAINTED_SHARE, _FEWEST_FAKES = 0.85, 1 / 3, 0.1, 30
_LEAST_HOMOPHILY = 0.35
_COSTLY, _DAMAGED = 0.01, 0.1  # shares of the validation error


class Reading(NamedTuple):
    """The graph as a sceptic reads it. `likeness` is the cosine of a pair's features."""

    support: Queries[Tensor]
    likeness: Queries[Tensor]
    beliefs: Tensor


@dataclass(frozen=True)
class Doubt:
    """trust: a factor for the weight of each observed pair, 1 where nothing is in doubt.
    is_damaged: whether the graph as a whole needs repair, whichever model reads it.
    """

    trust: Tensor
    is_damaged: bool


def doubt_of(
    observed: Keys,
    reading: Reading,
    labels: KnownLabels,
    errors_under: Callable[[Tensor], Tensor],
    errors_as_given: Tensor,
) -> Doubt:
    """`errors_under` gives the validation nodes' errors under the chosen rule times a trust."""
    support, classes = reading.support.observed, reading.beliefs.argmax(dim=1)
    ends = torch.from_numpy(np.stack(decode(observed)))
    full = torch.ones_like(support)
    before = errors_under(full)
    is_seen = is_clearly_worse(errors_as_given, before, _DAMAGED)
    if _homophily(ends[:, support > SUPPORTED], reading.beliefs, labels) < _LEAST_HOMOPHILY:
        return Doubt(full, is_seen)

    conflict = 1 - pair_dots(l2_normalize(reading.beliefs), observed)
    distrust = (3 * conflict * torch.sigmoid(1.5 * (3 - support))).clamp(0, 1)
    tainted = _tainted(reading)
    is_known = torch.zeros_like(classes, dtype=torch.bool).index_fill_(0, labels.train_nodes, True)
    weak, very_weak = reading.support.random.quantile(support.new_tensor(_WEAK_QUANTILES))
    fewest = _FEWEST_IN_A_SIEGE - int(tainted.any())
    in_siege = sieges(ends, support < weak.clamp(min=0), classes, is_known, fewest)
    if not tainted.any() and len(ends[in_siege].unique()) < _MANY_SIEGES * len(classes):
        # A clean graph has a few such nodes too, above all hubs, so more is asked of each.
        in_siege = sieges(ends, support < very_weak, classes, is_known, fewest)
    is_besieged = torch.zeros_like(is_known).index_fill_(0, ends[in_siege], True)
    is_spared, is_sure = ((is_besieged & x)[ends].any(dim=0) for x in (~is_known, is_known))
    of_sieges = in_siege.any(dim=0) * torch.sigmoid(1.5 * (5 - support))
    # Damage that validation sees has had its cut, and a second one would cost more than it earns.
    is_hidden = bool(tainted.any()) and not is_seen
    for is_wide in (True, False) if is_hidden else (False,):
        in_doubt = is_sure | (tainted & ~is_spared & is_wide)
        trust = 1 - torch.maximum(of_sieges, distrust * in_doubt)
        if not is_clearly_worse(errors_under(trust), before, _COSTLY):
            return Doubt(trust, is_seen or is_wide)
    return Doubt(full, is_seen)


def sieges(ends: Tensor, is_weak: Tensor, classes: Tensor, is_known: Tensor, fewest: int) -> Tensor:
    """For `ends` [2, E]: whether the link leads from that end to a class that besieges it.

    That class has `fewest` of its weak links, and a good part of all its links. It may be the class
    that the node is believed to have, if that is only a belief and two links point to another.
    """
    count, width = len(classes), int(classes.max()) + 1
    camps, of_link = (ends * width + classes[ends.flip(0)]).unique(return_inverse=True)
    sizes, weak = (
        of_link.flatten().bincount(),
        of_link[:, is_weak].flatten().bincount(minlength=len(camps)),
    )
    nodes, degrees = camps // width, ends.flatten().bincount(minlength=count)
    is_own = camps % width == classes[nodes]
    is_contested = torch.zeros_like(is_known).index_fill_(0, nodes[~is_own & (sizes > 1)], True)
    is_strong = (weak >= fewest) & (weak >= _SHARE_OF_A_SIEGE * degrees[nodes])
    return (is_strong & (~is_own | (is_contested & ~is_known)[nodes]))[of_link]


def _tainted(reading: Reading) -> Tensor:
    """The links of each stratum, look-alike ends or not, in which over a tenth are fake.

    Likeness can be staged, so within a stratum only the support counts.
    """
    support, likeness, _ = reading
    bound = likeness.random.quantile(_LOOK_ALIKE_QUANTILE)
    tainted = torch.zeros_like(support.observed, dtype=torch.bool)
    for is_alike in (False, True):
        links, random = ((x > bound) == is_alike for x in likeness[:2])
        if random.any():
            lowest = support.random[random].quantile(_UNLIKE_QUANTILE)
            fakes = int((support.observed[links] < lowest).sum()) / _UNLIKE_QUANTILE
            tainted |= links & (fakes > max(_TAINTED_SHARE * int(links.sum()), _FEWEST_FAKES))
    return tainted


def _homophily(ends: Tensor, beliefs: Tensor, labels: KnownLabels) -> float:
    """Cohen's κ of the validation labels and their neighbours' classes.

    Where it is low, a link to another class is no sign of anything.
    """
    row = torch.full((len(beliefs),), -1).index_copy_(
        0, labels.val_nodes, torch.arange(len(labels.val_nodes))
    )
    near, far = row[ends.flatten()], ends.flip(0).flatten()
    truth, guess = labels.val_targets[near[near >= 0]], beliefs[far[near >= 0]].argmax(dim=1)
    if len(guess) == 0:
        return 0.0
    hits, chance = truth.gather(1, guess[:, None]).mean(), truth.mean(dim=0)[guess].mean()
    return float(((hits - chance) / (1 - chance)).nan_to_num())
