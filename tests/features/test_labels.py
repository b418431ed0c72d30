import torch

from dgl_gsl.data import Dataset, load
from dgl_gsl.pipeline import run
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.pipeline.problems import problem_of


def featureless(labels=None):
    digits = load("digits")
    labels, nodes = digits.labels if labels is None else labels, digits.graph.nodes()
    masks = {"train": nodes % 3 == 0, "val": nodes % 3 == 1, "test": nodes % 3 == 2}
    return Dataset.from_arrays(labels=labels, edges=torch.stack(digits.graph.edges(), 1), **masks)


def problem(data):
    return problem_of(data, data.splits[0], Inputs(evidence="features"), torch.device("cpu"))


def test_no_fold_sees_its_own_labels_and_nothing_sees_held_out_ones():
    data = featureless()
    before = problem(data)
    labels = torch.where(data.splits[0].train, data.labels, 0)
    assert problem(featureless(labels)).features.equal(before.features)
    labels[before.folds[0].nodes] = 0
    after = problem(featureless(labels))
    unchanged = [
        a.features.equal(b.features) for a, b in zip(before.folds, after.folds, strict=True)
    ]
    assert unchanged == [True, False, False, False, False]
    assert torch.cat([fold.nodes for fold in before.folds]).sort().values.equal(before.train_nodes)


def test_a_model_that_ignores_the_graph_learns_from_the_spread_labels():
    state = run(
        featureless(), "mlp", settings={"epochs": 30, "evidence": "features"}, progress=False
    )
    assert state.features.shape[1] == 65 + 11
    assert state.test_score > 0.95
