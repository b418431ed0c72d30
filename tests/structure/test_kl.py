import itertools

import pytest
import torch
from scipy import integrate, stats

from dgl_gsl.structure.kl import discrete_kl, relaxed_kl
from dgl_gsl.structure.sampling import sample_edges
from tests import dense

LOGITS = [(0.3, -1.0), (2.0, 2.0), (2.001, 2.0), (1.02, 1.0), (-20.0, 0.0), (4.0, -11.5)]


def integrated_kl(logit, prior_logit, temperature, prior_temperature):
    g = stats.logistic(logit / temperature, 1 / temperature)
    f = stats.logistic(prior_logit / prior_temperature, 1 / prior_temperature)
    span = (logit - 40) / temperature, (logit + 40) / temperature
    value, _ = integrate.quad(lambda b: g.pdf(b) * (g.logpdf(b) - f.logpdf(b)), *span, limit=200)
    return value


def integrated_slope(logit, *others):
    return (integrated_kl(logit + 1e-3, *others) - integrated_kl(logit - 1e-3, *others)) / 2e-3


@pytest.mark.usefixtures("each_path")
def test_discrete_kl_equals_the_sum_over_all_graphs():
    logits, prior_logits = dense.leaf(6), 4 * torch.randn(6, dtype=torch.float64)
    graphs = torch.tensor(list(itertools.product([0.0, 1.0], repeat=6)), dtype=torch.float64)
    log_q, log_p = (
        torch.distributions.Bernoulli(logits=x).log_prob(graphs).sum(1)
        for x in (logits, prior_logits)
    )
    expected = (log_q.exp() * (log_q - log_p)).sum()
    dense.assert_same_value_and_gradient(
        discrete_kl(logits, prior_logits).sum(), expected, [logits]
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("logit", "prior_logit"), LOGITS)
def test_relaxed_kl_at_equal_temperatures_equals_the_integral(logit, prior_logit, dtype):
    logits = torch.tensor([logit], dtype=dtype, requires_grad=True)
    kl = relaxed_kl(logits, torch.tensor([prior_logit], dtype=dtype), 0.1, 0.1, 1)
    kl.backward()
    assert kl.item() == pytest.approx(integrated_kl(logit, prior_logit, 0.1, 0.1), 1e-5, 1e-8)
    slope = integrated_slope(logit, prior_logit, 0.1, 0.1)
    assert logits.grad.item() == pytest.approx(slope, abs=1e-5)


@pytest.mark.parametrize("temperatures", [(0.5, 0.1), (0.2, 0.6)])
@pytest.mark.parametrize(("logit", "prior_logit"), LOGITS[::2])
def test_relaxed_kl_at_unequal_temperatures_averages_to_the_integral(
    logit, prior_logit, temperatures
):
    logits = torch.tensor([logit], dtype=torch.float64, requires_grad=True)
    kl = relaxed_kl(logits, torch.tensor([prior_logit]), *temperatures, 400_000)
    kl.backward()
    assert kl.item() == pytest.approx(integrated_kl(logit, prior_logit, *temperatures), abs=0.03)
    slope = integrated_slope(logit, prior_logit, *temperatures)
    assert logits.grad.item() == pytest.approx(slope, abs=0.02)


def test_extreme_logits_give_finite_values_and_gradients():
    logits = torch.tensor([-300.0, -20.0, 0.0, 300.0], requires_grad=True)
    prior = torch.zeros(4)
    total = discrete_kl(logits, prior) + relaxed_kl(logits, prior, 0.1, 0.1, 1)
    total = total + relaxed_kl(logits, prior, 0.5, 0.1, 3) + sample_edges(logits, 1, 0.1)[:, 0]
    total.sum().backward()
    assert total.isfinite().all()
    assert logits.grad.isfinite().all()


def test_relaxed_samples_follow_the_logistic_law():
    weights = sample_edges(torch.tensor([0.7], dtype=torch.float64), 20_000, 0.8)[0]
    assert stats.kstest(weights.logit(), stats.logistic(0.7 / 0.8, 1 / 0.8).cdf).pvalue > 0.01
