"""When a trial or a model has lost to a finished rival, so that its other epochs can be saved."""

import math
from collections.abc import Sequence

from dgl_gsl.training.progress import Epoch
from dgl_gsl.training.selection import FAR, Score

_EPOCHS_A_LAP, _EPOCHS_TO_START = 10, 40
_HOPELESS_GAP, _HOPELESS_RATIO = 0.05, 1.5


def is_outpaced(history: Sequence[Epoch], rival: Sequence[Epoch], validation_nodes: int) -> bool:
    """Asked after each lap: it is far behind where the `rival` then was, or too slow to catch up.

    Some models start slowly, so an early gap must be wider.
    """
    epochs = len(history)
    if epochs == 0 or epochs % _EPOCHS_A_LAP or (now := _best_of(history)).metric == -math.inf:
        return False
    if now.is_far_behind(_best_of(rival[:epochs]), FAR * max(_EPOCHS_TO_START / epochs, 1)):
        return True
    # Each doubling of the epochs tends to gain less than the last.
    gain = now.metric - _best_of(history[: epochs // 2]).metric
    hope = Score(min(now.metric + 2 * gain, 0 if now.metric < 0 else 1), 0)
    return epochs > _EPOCHS_A_LAP and hope.is_far_behind(_best_of(rival), _noise(validation_nodes))


def is_hopeless(history: Sequence[Epoch], leader: Epoch, validation_nodes: int) -> bool:
    """Whether a model in training is behind another's best epoch by a wide gap, beyond noise."""
    own, other, noise = _best_of(history).metric, leader.score.metric, _noise(validation_nodes)
    if leader.lower_is_better:
        return own < other * (_HOPELESS_RATIO + 2 * noise)
    return own + _HOPELESS_GAP + noise < other


def wins(own: Epoch, rival: Epoch, validation_nodes: int, handicap: int) -> bool:
    """At a `handicap` of 1 it must lead by a standard error, and at −1 the rival must.

    The best of many epochs is partly luck.
    """
    margin = _noise(validation_nodes) / 2
    if handicap > 0:
        return rival.score.is_far_behind(own.score, margin)
    return not own.score.is_far_behind(rival.score, margin) if handicap else own.score > rival.score


def _noise(validation_nodes: int) -> float:
    """Two standard errors of a share, at most."""
    return max(validation_nodes, 1) ** -0.5


def _best_of(history: Sequence[Epoch]) -> Score:
    return max(epoch.score for epoch in history)
