import json

import pytest
import torch

from dgl_gsl.evaluation import calibration_error
from dgl_gsl.tasks import Classification, MultiLabel
from dgl_gsl.training import Finish, Validation


def finish_on(raw, labels, count, metric="accuracy", shares=None):
    """Fitted on the first `count` nodes, and read back as a run folder would."""
    finish = Validation(torch.arange(count), labels[:count], metric, shares).finish(raw)
    return Finish.of_result({"finish": json.loads(json.dumps(finish.as_record()))}, finish.task)


@pytest.mark.parametrize("task", [Classification(), MultiLabel()])
@pytest.mark.parametrize("sharpness", [0.5, 2.0])
def test_calibration_undoes_too_much_or_too_little_confidence(task, sharpness):
    logits = 1.5 * torch.randn(12_000, 4)
    truth, raw = task.link(logits), task.link(sharpness * logits)
    labels = truth.multinomial(1)[:, 0] if task.is_exclusive else truth.bernoulli()
    finish = finish_on(raw, labels, 2_000)
    assert finish.temperature == pytest.approx(sharpness, rel=0.1)
    before, after = (calibration_error(x[2_000:], labels[2_000:]) for x in (raw, finish(raw)))
    assert after < 0.025 < 0.08 < before
    torch.testing.assert_close(finish.undo(finish(raw)), raw, atol=1e-4, rtol=0)


@pytest.mark.parametrize("count", [1, 4, 20, 200])
def test_a_validation_with_no_miss_earns_no_more_confidence_than_its_size_allows(count):
    labels = torch.arange(200) % 2
    raw = 0.2 + 0.6 * torch.eye(2)[labels]
    confidence = float(finish_on(raw, labels, count)(raw).max())
    assert 0.7 < confidence < max((count + 1) / (count + 2), 0.8) + 0.01
    assert confidence > 0.98 or count < 200


def test_certain_predictions_and_no_validation_are_left_as_they_are():
    raw, labels = torch.eye(2)[[0, 1, 1]], torch.tensor([0, 1, 0])
    assert finish_on(raw, labels, 3)(raw).equal(raw)
    assert finish_on(0.1 + 0.8 * raw, labels, 0).temperature == 1


def test_the_threshold_finds_the_rare_class_and_leaves_its_probability_true():
    raw = (1.5 * torch.randn(20_000, 1) * torch.tensor([0, 1]) - torch.tensor([0, 4])).softmax(1)
    labels = raw.multinomial(1)[:, 0]
    finish = finish_on(raw, labels, 10_000, "f1", labels.bincount() / len(labels))
    probabilities = finish(raw)
    said = finish.votes(probabilities).argmax(dim=1) == 1
    assert said.sum() > 3 * probabilities.argmax(dim=1).sum()
    assert (probabilities[said, 1] - labels[said]).mean().abs() < 0.04


def test_an_earlier_format_keeps_the_factors_in_its_probabilities():
    finish = Finish.of_result({"chosen": {"class_factors": [1.0, 6.0]}}, Classification())
    probabilities = finish(torch.tensor([[0.8, 0.2]]))
    torch.testing.assert_close(probabilities, torch.tensor([[0.4, 0.6]]))
    assert finish.votes(probabilities).equal(probabilities)


def test_an_interval_holds_nine_in_ten_where_errors_are_small_and_where_they_are_large():
    raw = 1 + 9 * torch.rand(14_000, 1)
    targets = raw + raw * torch.randn(14_000, 1)
    low, high = finish_on(raw, targets, 4_000, "rmse").interval(raw)
    inside, size = ((low <= targets[:, 0]) & (targets[:, 0] <= high))[4_000:], raw[4_000:, 0]
    for among in (size < 4, size > 7):
        assert 0.87 < inside[among].float().mean() < 0.93


def test_nine_errors_give_the_largest_as_the_bound_and_eight_give_none():
    raw, targets = torch.zeros(9, 1), torch.arange(1.0, 10)[:, None]
    assert finish_on(raw, targets, 9, "rmse").half_widths == [9]
    assert finish_on(raw, targets, 8, "rmse").interval(raw)[1].isnan().all()
