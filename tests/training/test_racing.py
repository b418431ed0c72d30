import numpy as np
import pytest

from dgl_gsl.training import Epoch
from dgl_gsl.training.racing import is_hopeless, is_outpaced, wins


def curve(points, is_error=False, every=1):
    """100 epochs through the scores that `points` gives for some of them."""
    scores = np.interp(range(1, 101), list(points), list(points.values()))
    return [
        Epoch(k, 0.0, None if k % every else score, None, is_error)
        for k, score in enumerate(scores, start=1)
    ]


def stopped_at(own, rival, nodes=2_500):
    return next((k for k in range(101) if is_outpaced(own[:k], rival, nodes)), None)


LEADER = {1: 0.5, 10: 0.8, 100: 0.9}


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ({1: 0.3, 10: 0.6, 100: 0.7}, 10),
        ({1: 0.8, 100: 0.8}, 20),  # level at first, but it learns nothing
        ({1: 0.3, 10: 0.7, 20: 0.78, 100: 0.97}, None),  # a slow start
        ({1: 0.89, 100: 0.89}, None),  # within the noise
    ],
)
def test_a_trial_stops_once_it_has_lost(points, expected):
    assert stopped_at(curve(points), curve(LEADER, every=5)) == expected


def test_few_validation_nodes_prove_less():
    assert stopped_at(curve({1: 0.88, 100: 0.88}), curve(LEADER), nodes=40_000) == 20
    assert stopped_at(curve({1: 0.88, 100: 0.88}), curve(LEADER), nodes=100) is None


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_an_errors_unit_does_not_matter(unit):
    leader = curve({1: 3 * unit, 10: unit}, is_error=True)
    assert stopped_at(curve({1: 3 * unit, 10: 2 * unit}, is_error=True), leader) == 10
    assert stopped_at(curve({1: 3 * unit, 10: 1.02 * unit}, is_error=True), leader) is None


def test_a_trial_is_not_judged_before_it_is_validated():
    assert stopped_at(curve({1: 0.1}, every=25), curve(LEADER)) == 30


@pytest.mark.parametrize(
    ("own", "other", "is_error", "nodes", "expected"),
    [
        (0.56, 0.82, False, 250, True),
        (0.78, 0.82, False, 10_000, False),
        (0.56, 0.82, False, 10, False),
        (20.0, 6.0, True, 500, True),
        (7.0, 6.0, True, 500, False),
    ],
)
def test_hopeless_means_far_behind_beyond_the_noise(own, other, is_error, nodes, expected):
    leader = Epoch(1, 0.0, other, None, is_error)
    assert is_hopeless([Epoch(1, 0.0, own, None, is_error)], leader, nodes) == expected


@pytest.mark.parametrize(
    ("own", "rival", "is_error", "nodes", "clearly"),
    [
        (0.81, 0.80, False, 200, False),
        (0.85, 0.80, False, 200, True),
        (0.81, 0.80, False, 10_000, True),
        (5.9, 6.0, True, 200, False),
        (5.0, 6.0, True, 200, True),
    ],
)
def test_a_clear_win_takes_a_standard_error(own, rival, is_error, nodes, clearly):
    own, rival = (Epoch(1, 0.0, x, None, is_error) for x in (own, rival))
    assert [wins(own, rival, nodes, x) for x in (-1, 0, 1)] == [True, True, clearly]
    assert [wins(rival, own, nodes, x) for x in (-1, 0, 1)] == [not clearly, False, False]
