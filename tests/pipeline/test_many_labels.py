"""The residual defaults: their choice, their schedule, and their labels on new data."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from dgl_gsl.errors import SettingError
from dgl_gsl.ops.pairs import encode
from dgl_gsl.pipeline import predict, run
from dgl_gsl.pipeline.prediction_data import data_to_predict
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.training import fit
from tests import toy

RESIDUAL = {
    "difformer": {"update": "residual", "epochs": 6, "hidden": 8},
    "vgcn": {"network": "residual", "prior": "fixed", "candidates": 0, "epochs": 6, "hidden": 8},
}


def trained(model, data, out=None, **settings):
    settings = RESIDUAL[model] | {"evidence": "columns"} | settings
    return run(data, model, settings=settings, out=out, progress=False)


@pytest.mark.parametrize("model", RESIDUAL)
def test_no_label_outside_training_reaches_the_model(model):
    labels = toy.arrays()["labels"]
    shuffled = np.concatenate([labels[:30], (labels[30:] + 1) % 3])
    one, other = (trained(model, toy.dataset(labels=x), epochs=1) for x in (labels, shuffled))
    assert one.chosen["known_labels"]
    torch.testing.assert_close(one.fit.raw, other.fit.raw, rtol=0, atol=0)


@pytest.mark.parametrize("model", RESIDUAL)
def test_new_data_keeps_the_labels_of_the_runs_own_nodes_and_of_no_others(model):
    state, arrays = trained(model, toy.dataset(), "run"), toy.arrays()
    np.testing.assert_allclose(
        predict("run", toy.dataset()).iloc[:, -3:], state.probabilities, atol=1e-5
    )
    wrong = (arrays["labels"] + 1) % 3  # the new data's own labels play no part
    grown = toy.dataset(edges=np.vstack([arrays["edges"], [[0, 89]]]), labels=wrong)
    table = predict("run", grown)
    assert table.prediction[:30].astype(int).tolist() == arrays["labels"][:30].tolist()
    assert (table.confidence[:30] > 0.9999).all()

    other = {"features": arrays["features"][::-1].copy(), "edges": 89 - arrays["edges"]}
    with pytest.warns(UserWarning, match="The 90 nodes .* taken as new nodes"):
        table = predict("run", toy.dataset(**other))
    assert (table.confidence < 0.9999).all()


def test_the_amortised_posterior_judges_a_new_edge():
    state = trained("vgcn", toy.dataset(), "run", lr=0.2)
    grown = toy.dataset(edges=np.vstack([toy.arrays()["edges"], [[0, 89]]]))
    saved, cpu, key = SavedRun("run"), torch.device("cpu"), encode(np.array([0]), np.array([89]))
    dataset, problem = data_to_predict(saved, grown, None, cpu)
    with saved.rebuilt(problem, cpu, dataset) as objective:
        learned = objective.model.posterior_graph()
    expected = state.model.edges.posterior.of_pairs(key, torch.tensor(0.9).logit()).sigmoid()
    assert abs(expected - 0.9) > 0.01
    found = learned.edata["probability"][learned.edge_ids(0, 89)]
    torch.testing.assert_close(found, expected[0].detach())


@pytest.mark.parametrize(("every", "scored"), [(4, [4, 8, 10]), (50, [10]), (1, range(1, 11))])
def test_validation_follows_some_epochs_and_the_last(every, scored):
    fit = trained("difformer", toy.dataset(), epochs=10, validate_every=every).fit
    assert [x.epoch for x in fit.history if x.val_score is not None] == list(scored)
    assert fit.best.epoch in scored


def test_the_rate_rises_to_lr_and_falls_to_nothing():
    rates = []
    with register_optimizer_step_pre_hook(lambda x, *_: rates.append(x.param_groups[0]["lr"])):
        trained("difformer", toy.dataset(), epochs=15, lr=0.1)
    assert rates[:2] == pytest.approx([0.2 / 3, 0.1])
    assert rates[1:] == sorted(rates[1:], reverse=True)
    assert rates[-1] == pytest.approx(0.1 / 18)


@pytest.mark.parametrize(
    ("model", "limits", "trials"),
    [
        ("difformer", (100, 100), ["published", "residual"]),
        ("difformer", (10, 100), ["residual", "published"]),
        ("difformer", (10, 10), []),
        ("vgcn", (10, 100), ["residual", "pagerank", "gcn", "mlp"]),
        ("vgcn", (10, 10), ["residual", "pagerank"]),
    ],
)
def test_more_labels_favour_the_residual_network(model, limits, trials, monkeypatch):
    for name, limit in zip(("FEW_LABELS", "PLENTY_OF_LABELS"), limits, strict=True):
        monkeypatch.setattr(f"dgl_gsl.pipeline.models.{model}.{name}", limit)
    settings = {"epochs": 1} | ({"prior": "fixed"} if model == "vgcn" else {})
    chosen = run(toy.dataset(), model, settings=settings, progress=False).chosen
    assert list(chosen.get("val_scores", [])) == trials
    assert trials or chosen["update"] == "residual"


def test_no_posterior_reads_features_that_hold_the_labels(monkeypatch):
    monkeypatch.setattr("dgl_gsl.features.labels._FEWEST_LABELS_A_CLASS", 1)
    data = toy.dataset(features=None)
    assert trained("vgcn", data, epochs=1, evidence="features").chosen["posterior"] == "free"
    with pytest.raises(SettingError, match="would read each node's own"):
        trained("vgcn", data, posterior="amortised", evidence="features")
    state = trained("vgcn", data, epochs=1)
    assert state.model.edges.posterior.feat is state.objective.problem.label_free


def test_where_the_prior_cuts_many_edges_the_given_graph_is_tried_too(monkeypatch):
    monkeypatch.setattr("dgl_gsl.pipeline.models.vgcn.FEW_LABELS", 10)
    state = run(toy.dataset(), "vgcn", corrupt="add:3", settings={"epochs": 1}, progress=False)
    assert list(state.chosen["val_scores"])[-1] == "residual, as given"


@pytest.mark.parametrize(("corrupt", "is_kept"), [("add:0", True), ("add:3", False)])
def test_a_narrow_lead_on_a_damaged_graph_does_not_undo_the_repair(corrupt, is_kept, monkeypatch):
    scores = iter([0.8, 0.81, 0.5, 0.5])

    def scored(*given, **options):
        result = fit(*given, **options)
        return replace(result, best=replace(result.best, val_score=next(scores)))

    monkeypatch.setattr("dgl_gsl.pipeline.trials.fit", scored)
    state = run(toy.dataset(), "vgcn", corrupt=corrupt, settings={"epochs": 1}, progress=False)
    assert (state.chosen["graph"] == "as given") == is_kept
