"""From pair features to the facts that a reason may state, as rows of `Grounds.pairs`."""

import numpy as np
from scipy.special import expit, logit

from dgl_gsl.ops.overlap import HUB_DEGREE
from dgl_gsl.ops.pairs import Keys, decode
from dgl_gsl.repair.auditor.chance import cells_of
from dgl_gsl.repair.auditor.features import NEARNESS, OWN_COLUMNS, Rows
from dgl_gsl.repair.auditor.kinds import Kinds
from dgl_gsl.repair.auditor.rounds import Judged
from dgl_gsl.repair.grounds import NOT_COUNTED, Fact

_LIKE_CHANCE, _BEYOND_CHANCE = 0.7, 0.95  # as quantiles of the rewired pairs
_DOUBTED_BELOW, _DOUBTED_END = 0.9, logit(1 / 3)
_MOST = np.iinfo(np.int16).max


def facts_of(keys: Keys, rows: Rows, chance: Rows, degree: np.ndarray, kinds: Kinds) -> np.ndarray:
    """`degree` counts each node's links, but for the pair's own."""
    others, shared = _quieter(keys, degree), rows.shared.numpy()
    facts = Fact.LEAF * (others == 0) + Fact.ESTIMATED * (others >= HUB_DEGREE)
    facts += Fact.UNPLACED * kinds.are_unplaced(keys)
    for name, low, high in (
        (NEARNESS, Fact.FAR * ((others > 0) & (shared == 0)), Fact.NEAR * (others > 0)),
        (OWN_COLUMNS[0], Fact.UNLIKE, Fact.ALIKE),
    ):
        if name in rows.names and len(chance):
            least, most = np.quantile(chance.column(name).numpy(), (_LIKE_CHANCE, _BEYOND_CHANCE))
            values = rows.column(name).numpy()
            facts += low * (values <= least) + high * (values > most)
    table = np.full((len(rows), 4), -1, np.int16)
    table[:, 0] = np.where(kinds.can_link(keys), facts, Fact.NEVER_LINK)
    table[:, 1] = NOT_COUNTED if kinds.are_two_sided else np.minimum(shared, _MOST)
    return table


def facts_of_links(
    keys: Keys, judged: Judged, in_a_ring: np.ndarray, degree: np.ndarray, kinds: Kinds
) -> np.ndarray:
    """`in_a_ring` is the belief that an end is."""
    links, real = judged.links, expit(judged.log_odds)
    table = facts_of(keys, links, judged.chance, degree - 1, kinds)
    facts, is_doubted = table[:, 0], real < _DOUBTED_BELOW
    facts[facts == Fact.NEVER_LINK] = Fact.ONE_SIDE
    facts[judged.facts & Fact.LOOK_ALIKE > 0] &= ~Fact.ALIKE.value
    has_others = links.doubt[:, 1].numpy() > max(1 - logit(real.mean()), _DOUBTED_END)
    facts += judged.facts + Fact.DOUBTED_END * (is_doubted & has_others)
    says_why = facts & (Fact.FAR | Fact.NEAR | Fact.LEAF | Fact.LOOK_ALIKE).value > 0
    facts += Fact.WEAK * ((real < 0.5) & ~says_why)
    facts += Fact.IN_A_RING * (in_a_ring > 0.5)
    table[:, 2] = _usual_shared(links, _quieter(keys, degree - 1), real)
    table[:, 3] = np.where(is_doubted, judged.phrases, -1)
    return table


def _usual_shared(links: Rows, others: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The shared neighbours that a real link between nodes of these degrees has, on average."""
    cells = cells_of(links.end_degrees(), len(links))
    shared, possible = (np.bincount(cells, real * x) for x in (links.shared.numpy(), others))
    return np.minimum((shared / np.maximum(possible, 1))[cells] * others, _MOST).round()


def _quieter(keys: Keys, degree: np.ndarray) -> np.ndarray:
    return degree[np.stack(decode(keys))].min(axis=0)
