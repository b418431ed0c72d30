import numpy as np
import pytest
import torch

from dgl_gsl.data import load
from dgl_gsl.pipeline import predict, run
from tests import toy

NODES = np.arange(toy.NODES)
FEW_LABELS = {"train": NODES < 12}
WORDS = {"features": (np.random.default_rng(0).random((toy.NODES, 40)) < 0.15).astype(float)}


def trained(data, out=None, **settings):
    settings = {"epochs": 8, "update": "none", **settings}
    return run(data, "difformer", settings=settings, out=out, progress=False)


@pytest.mark.parametrize(
    ("changes", "settings", "inputs"),
    [
        ({}, {}, set()),
        (FEW_LABELS, {}, {"positions"}),
        (FEW_LABELS, {"batch_size": 45}, {"positions"}),
        (
            FEW_LABELS,
            {"batch_size": 45, "positions": 4, "profiles": True},
            {"positions", "profiles"},
        ),
        (WORDS, {}, {"profiles"}),
    ],
)
def test_a_saved_run_predicts_again_with_the_inputs_that_its_data_chose(changes, settings, inputs):
    state = trained(toy.dataset(**changes), "run", **settings)
    assert set(state.objective.node_inputs) == inputs
    again = predict("run", toy.dataset(**changes)).iloc[:, -3:].to_numpy()
    np.testing.assert_allclose(again, state.fit.probabilities, atol=1e-5)


@pytest.mark.parametrize("settings", [{"positions": 0}, {"kernel": "none"}, {"layers": 5}])
def test_with_another_network_validation_also_tries_gentle_training(settings):
    data = toy.dataset(**FEW_LABELS)
    state = trained(data, **settings, epochs=2)
    scores = state.chosen["val_scores"]
    assert list(scores) == ["published", "gentle"]
    assert state.fit.best.val_score == max(scores.values())
    assert "val_scores" not in trained(data, epochs=1).chosen

    unvalidated = toy.dataset(**FEW_LABELS, val=NODES < 0)
    assert trained(unvalidated, **settings, epochs=1).chosen["consistency"] == 0


def test_the_teacher_that_validation_leaves_is_the_one_that_a_step_would_compute():
    objective = trained(toy.dataset(**FEW_LABELS)).objective
    optimizer = torch.optim.Adam(objective.model.parameters())
    optimizer.state[next(objective.model.parameters())]["step"] = 100

    def loss():
        torch.manual_seed(0)
        objective.model.train()
        return objective.loss(optimizer)

    loss()  # uses up the teacher of the last epoch
    computed = loss()
    with torch.no_grad():
        objective.model.eval()
        objective.predict(final=False)
    torch.testing.assert_close(loss(), computed)
    optimizer.state.clear()
    assert loss() < computed


def test_with_no_graph_attention_beats_the_same_model_without_it():
    scores = {
        kernel: trained("digits", epochs=40, use_graph=False, kernel=kernel).fit.best.val_score
        for kernel in ("simple", "none")
    }
    assert scores["simple"] > scores["none"]


def test_with_no_graph_the_last_epoch_is_nearly_as_good_as_the_best(shared_data):
    """It is the one that a run with no validation nodes keeps."""
    data = load("cora", shared_data)
    fit = trained(data, epochs=200, patience=0, use_graph=False).fit
    assert fit.history[-1].val_score > fit.best.val_score - 0.06
