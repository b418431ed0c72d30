"""From pair features to the facts that a reason may state."""

import numpy as np

from dgl_gsl.ops.overlap import HUB_DEGREE
from dgl_gsl.repair.auditor.chance import cells_of
from dgl_gsl.repair.auditor.features import NEARNESS, OWN_COLUMNS, Rows
from dgl_gsl.repair.grounds import NOT_COUNTED, Fact

_LIKE_CHANCE, _BEYOND_CHANCE = 0.7, 0.95
_MOST = np.iinfo(np.int16).max


def facts_of(rows: Rows, chance: Rows, others: np.ndarray, is_two_sided: bool) -> np.ndarray:
    """Rows of `Grounds.pairs`. `others` counts the other links of each pair's quieter end."""
    facts = Fact.LEAF * (others == 0) + Fact.ESTIMATED * (others >= HUB_DEGREE)
    for name, low, high in (
        (
            NEARNESS,
            Fact.FAR * ((others > 0) & (rows.shared.numpy() == 0)),
            Fact.NEAR * (others > 0),
        ),
        (OWN_COLUMNS[0], Fact.UNLIKE, Fact.ALIKE),
    ):
        if name in rows.names:
            values, bounds = rows.column(name).numpy(), (_LIKE_CHANCE, _BEYOND_CHANCE)
            least, most = np.quantile(chance.column(name).numpy(), bounds)
            facts += low * (values <= least) + high * (values > most)
    table = np.full((len(rows), 4), -1, np.int16)
    table[:, 0] = facts
    table[:, 1] = NOT_COUNTED if is_two_sided else rows.shared.clamp(max=_MOST).numpy()
    return table


def usual_shared(links: Rows, others: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The shared neighbours that a real link between nodes of these degrees has, on average."""
    cells = cells_of(links.end_degrees(), len(links))
    shared, possible = (np.bincount(cells, real * x) for x in (links.shared.numpy(), others))
    return np.minimum((shared / np.maximum(possible, 1))[cells] * others, _MOST).round()
