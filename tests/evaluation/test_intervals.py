import numpy as np
import pytest
import torch
from scipy.stats import binomtest, chi2

from dgl_gsl.evaluation import METRICS, interval, intervals, share_interval


def around(metric, predictions, labels):
    return interval(metric, METRICS[metric](predictions, labels), predictions, labels)


def drawn(kind, count):
    """A model's predictions and the labels, from one fixed population."""
    if kind == "numbers":
        return torch.zeros(count, 1), torch.randn(count, 1) * (1 + torch.rand(count, 1))
    if kind == "classes":
        probabilities = (2 * torch.randn(count, 3) + torch.tensor([2, 0, -2])).softmax(dim=1)
        return probabilities, probabilities.multinomial(1)[:, 0]
    probabilities = (2 * torch.randn(count, 2) + torch.randn(count, 1) - 1).sigmoid()
    labels = probabilities.bernoulli()
    labels[torch.rand(count) < 0.2, 0] = torch.nan
    return probabilities, labels


CASES = [(k, m) for k in ("classes", "tags") for m in ("accuracy", "f1", "rocauc", "ap")]
CASES.append(("numbers", "rmse"))


@pytest.mark.parametrize(("kind", "metric"), CASES)
def test_an_interval_holds_the_populations_score_and_is_not_idly_wide(kind, metric):
    truth, samples = METRICS[metric](*drawn(kind, 100_000)), [drawn(kind, 600) for _ in range(100)]
    scores = [METRICS[metric](*sample) for sample in samples]
    low, high = np.transpose([around(metric, *sample) for sample in samples])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert 0.85 < np.mean(high - low) / (2 * 1.96 * np.std(scores)) < 1.5


@pytest.mark.parametrize("metric", ["f1", "rocauc", "ap"])
def test_a_perfect_score_on_four_bots_is_uncertain(metric):
    def low_end(bots):
        labels = (torch.arange(1000) < bots).long()
        low, high = around(metric, torch.eye(2)[labels], labels)
        assert high == 1
        return low

    assert low_end(4) < 0.75
    assert low_end(400) > 0.98


@pytest.mark.parametrize(("hits", "count"), [(0, 4), (4, 4), (64, 64), (61, 64), (80, 100)])
def test_shares_agree_with_the_exact_binomial_interval(hits, count):
    exact, labels = binomtest(hits, count).proportion_ci(), (torch.arange(count) < hits).long()
    assert share_interval(hits, count) == pytest.approx(list(exact))
    always_yes = torch.tensor([[0.0, 1.0]]).expand(count, 2)
    assert around("accuracy", always_yes, labels) == pytest.approx(list(exact), abs=0.015)


def test_errors_that_look_alike_are_no_surer_than_normal_ones():
    expected = 2 * np.sqrt(5 / chi2.ppf([0.975, 0.025], 5))
    assert around("rmse", torch.zeros(5, 1), torch.full((5, 1), 2.0)) == pytest.approx(expected)
    assert around("rmse", torch.ones(5, 1), torch.ones(5, 1)) == [0, 0]


def test_a_sample_of_many_nodes_gives_the_interval_of_all(monkeypatch):
    sample = drawn("classes", 20_000)
    whole = around("rocauc", *sample)
    monkeypatch.setattr(intervals, "_MOST_NODES", 5_000)
    assert np.ptp(around("rocauc", *sample)) == pytest.approx(np.ptp(whole), rel=0.15)
