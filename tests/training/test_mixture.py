"""The weights of a mixture."""

import pytest
import torch

from dgl_gsl.tasks import Classification, Regression
from dgl_gsl.training.mixture import mixture_weights


def test_independent_errors_are_weighted_by_their_precision():
    targets = torch.randn(5_000, 1)
    predictions = [targets + spread * torch.randn_like(targets) for spread in (1, 2, 30)]
    targets[::5] = torch.nan
    weights = mixture_weights(predictions, targets, Regression())
    assert weights[:2] == pytest.approx([0.8, 0.2], abs=0.02)
    assert weights[2] == 0


@pytest.mark.parametrize("signals", [(2.0, 0.8, 0.3, 0.0), (1.5, 1.5, 1.5, 1.5)])
def test_weights_from_64_nodes_lose_nothing_to_the_best_member(signals):
    """Each member sees its class's signal through noise, most of which all of them share."""
    labels, gains = torch.randint(4, (10_000,)), []
    truth, shared = torch.eye(4)[labels], torch.randn(10_000, 4)
    members = [
        (x * (x * truth + 0.9 * shared + 0.44 * torch.randn_like(shared))).softmax(dim=1)
        for x in signals
    ]
    best = max((x.argmax(dim=1) == labels).float().mean() for x in members)
    for some in torch.arange(640).view(10, 64):
        weights = mixture_weights([x[some] for x in members], labels[some], Classification())
        mean = sum(weight * x for weight, x in zip(weights, members, strict=True))
        gains.append((mean.argmax(dim=1) == labels).float().mean() - best)
    assert min(gains) > -0.005


def test_a_member_with_no_error_takes_all():
    labels = torch.arange(3)
    members = [torch.full((3, 3), 1 / 3), torch.eye(3)]
    assert mixture_weights(members, labels, Classification()) == [0, 1]
