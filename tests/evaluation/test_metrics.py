import math

import pytest
import torch
from sklearn.metrics import average_precision_score, f1_score

from dgl_gsl.data.dataset import DECLARABLE_METRICS
from dgl_gsl.evaluation import METRICS, calibration_error, log_loss, ogb_score
from dgl_gsl.report.pages import METRIC_NAMES

PROBABILITIES = torch.tensor([[0.9, 0.1], [0.4, 0.6], [0.7, 0.3], [0.2, 0.8], [0.8, 0.2]])
LABELS = torch.tensor([0, 0, 1, 1, 0])


@pytest.mark.parametrize(
    ("name", "expected"), [("accuracy", 3 / 5), ("rocauc", 5 / 6), ("f1", (2 / 3 + 1 / 2) / 2)]
)
def test_metrics_match_a_worked_example(name, expected):
    assert METRICS[name](PROBABILITIES, LABELS) == pytest.approx(expected)


def test_log_loss_matches_a_worked_example():
    expected = -math.log(0.9 * 0.4 * 0.3 * 0.8 * 0.8) / 5
    assert log_loss(PROBABILITIES, LABELS) == pytest.approx(expected)


def test_calibration_error_matches_a_worked_example():
    # Below 0.75, two misses at 0.6 and 0.7; above, three hits at 0.9, 0.8 and 0.8.
    expected = (0.6 + 0.7 + 0.1 + 0.2 + 0.2) / 5
    assert calibration_error(PROBABILITIES, LABELS, bins=4) == pytest.approx(expected)
    assert calibration_error(PROBABILITIES, LABELS, bins=1) == pytest.approx(0.76 - 0.6)


def test_rocauc_is_undefined_with_one_class():
    assert METRICS["rocauc"](PROBABILITIES, torch.zeros(5, dtype=torch.int64)) is None


def test_our_metrics_agree_with_ogbs_evaluator():
    probabilities, labels = torch.rand(200, 40), torch.randint(40, (200,))
    expected = ogb_score("ogbn-arxiv", probabilities, labels)
    assert METRICS["accuracy"](probabilities, labels) == pytest.approx(expected)

    probabilities, labels = torch.rand(200, 112), torch.randint(2, (200, 112)).float()
    labels[torch.rand(200, 112) < 0.1] = torch.nan
    labels[:, 5] = 0
    expected = ogb_score("ogbn-proteins", probabilities, labels)
    assert METRICS["rocauc"](probabilities, labels) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "reference"),
    [("ap", average_precision_score), ("f1", lambda truth, p: f1_score(truth, p > 0.5))],
)
def test_multi_label_metrics_agree_with_scikit_learn_despite_ties_and_gaps(name, reference):
    probabilities, labels = torch.randint(9, (200, 4)) / 8, torch.randint(2, (200, 4)).float()
    labels[torch.rand(200, 4) < 0.1] = torch.nan
    columns = zip(labels.T, probabilities.T, ~labels.T.isnan(), strict=True)
    expected = sum(reference(y[known], p[known]) for y, p, known in columns) / 4
    assert METRICS[name](probabilities, labels) == pytest.approx(expected)


def test_the_data_the_scores_and_the_pages_know_the_same_metrics():
    assert {*DECLARABLE_METRICS, "rmse"} == METRICS.keys() <= METRIC_NAMES.keys()
