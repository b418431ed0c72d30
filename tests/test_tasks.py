import pytest
import torch
import torch.nn.functional as F

from dgl_gsl.errors import DataError
from dgl_gsl.tasks import Classification, MultiLabel, Regression
from tests import dense

NODES = torch.tensor([8, 0, 3, 3, 5, 6, 1])


def test_class_labels_match_the_dense_formula():
    logits, labels = dense.leaf(9, 2, 4), torch.randint(4, NODES.shape)
    expected = logits.softmax(dim=2)[NODES, :, labels].log().sum(dim=0)
    ours = Classification().log_likelihood(logits, NODES, labels)
    dense.assert_same_value_and_gradient(ours, expected, [logits])


def test_yes_or_no_labels_match_the_dense_formula():
    logits, labels = dense.leaf(9, 2, 4), torch.randint(2, (len(NODES), 4)).double()
    p, y = logits[NODES].sigmoid(), labels[:, None]
    terms = y * p.log() + (1 - y) * (1 - p).log()
    expected = terms.sum(dim=(0, 2)) - terms[1, :, 2]
    labels = labels.clone()
    labels[1, 2] = torch.nan
    ours = MultiLabel().log_likelihood(logits, NODES, labels)
    dense.assert_same_value_and_gradient(ours, expected, [logits])


def test_numbers_are_fitted_in_units_of_the_training_targets():
    targets = torch.tensor([[1.0, 5.0], [5.0, 5.0], [torch.nan, 5.0]]).double()
    task, logits = Regression().fitted_to(targets), dense.leaf(3, 1, 2)
    expected = -((logits[0, :, 0] + 1) ** 2 + (logits[1, :, 0] - 1) ** 2)
    expected = expected - logits[:, :, 1].square().sum()
    ours = task.log_likelihood(logits, torch.arange(3), targets)
    dense.assert_same_value_and_gradient(ours, expected, [logits])
    assert task.link(torch.ones(2)).tolist() == [5, 6]


def test_class_weights_act_as_in_torch():
    logits, weight = dense.leaf(9, 1, 4), torch.tensor([0.5, 2, 0, 3]).double()
    classes, tags = torch.arange(7) % 4, torch.randint(2, (7, 4)).double()
    rows = logits[NODES, 0]
    by_tag = F.binary_cross_entropy_with_logits(rows, tags, pos_weight=weight, reduction="none")
    for task, labels, expected in (
        (Classification(), classes, F.cross_entropy(rows, classes, weight)),
        (MultiLabel(), tags, by_tag.sum(dim=1).mean()),
    ):
        total = task.log_likelihood(logits, NODES, labels, weight)[0]
        torch.testing.assert_close(-total / task.total_weight(labels, weight), expected)


@pytest.mark.parametrize("weight", [[1, 1], [1, 1, 1, -1], [1, 1, 1, torch.nan]])
def test_bad_class_weights_are_refused(weight):
    with pytest.raises(DataError, match="class_weight"):
        Classification().log_likelihood(torch.zeros(9, 1, 4), NODES, NODES % 4, weight)
