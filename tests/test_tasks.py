import pytest
import torch

from dgl_gsl.tasks import log_likelihood
from tests import dense

pytestmark = pytest.mark.usefixtures("either_path")

NODES = torch.tensor([8, 0, 3, 3, 5, 6, 1])


def test_class_labels_match_the_dense_formula():
    logits, labels = dense.leaf(9, 2, 4), torch.randint(4, NODES.shape)
    expected = logits.softmax(dim=2)[NODES, :, labels].log().sum(dim=0)
    dense.assert_same_value_and_gradient(log_likelihood(logits, NODES, labels), expected, [logits])


def test_yes_or_no_labels_match_the_dense_formula():
    logits, labels = dense.leaf(9, 2, 4), torch.randint(2, (len(NODES), 4)).double()
    p, y = logits[NODES].sigmoid(), labels[:, None]
    terms = y * p.log() + (1 - y) * (1 - p).log()
    expected = terms.sum(dim=(0, 2)) - terms[1, :, 2]
    labels = labels.clone()
    labels[1, 2] = torch.nan
    dense.assert_same_value_and_gradient(log_likelihood(logits, NODES, labels), expected, [logits])
