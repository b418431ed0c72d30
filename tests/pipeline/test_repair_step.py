from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from dgl.nn import GraphConv, SGConv

from dgl_gsl.cli import main
from dgl_gsl.data import Tables
from dgl_gsl.errors import RunFolderError, SettingError
from dgl_gsl.ops.pairs import contains, pairs_of
from dgl_gsl.pipeline import (
    MODELS,
    Corrupt,
    Evaluate,
    Load,
    ModelSettings,
    Pipeline,
    Repair,
    Save,
    Train,
    compare,
    predict,
    read_table,
    run,
    tune,
)
from dgl_gsl.pipeline.models.baselines import GcnSettings
from dgl_gsl.report import score_table
from dgl_gsl.training import SupervisedObjective, problem
from dgl_gsl.transforms import RepairGraph
from tests import toy
from tests.pipeline.test_predicting import frames
from tests.pipeline.test_resuming import interrupted, tables

QUICK = {"epochs": 4, "checkpoint_every": 1}


def start(model="gcn", data=None, out=None, repair=True, **settings):
    options = {"corrupt": "add:1", "repair": repair, "out": out, "progress": False}
    return run(data or toy.dataset(), model, settings=QUICK | settings, **options)


@pytest.fixture
def fits(monkeypatch):
    fit, calls = problem.fit_prior, []
    monkeypatch.setattr(problem, "fit_prior", lambda *a, **k: calls.append(1) or fit(*a, **k))
    return calls


@pytest.mark.parametrize(("changes", "batch_size"), [({}, 40), ({"features": None}, None)])
def test_vgcn_takes_the_steps_prior_and_ends_as_without_it(changes, batch_size, fits):
    for repair in (False, True):
        start("vgcn", toy.dataset(**changes), str(repair), repair, batch_size=batch_size)
    assert tables("True") == tables("False")
    assert len(fits) == 2


def test_test_labels_reach_nothing():
    arrays = toy.arrays()
    labels = np.where(arrays["test"], (arrays["labels"] + 1) % 3, arrays["labels"])
    first, second = start(), start(data=toy.dataset(labels=labels))
    torch.testing.assert_close(
        first.prior.as_tensors(), second.prior.as_tensors(), rtol=0, atol=0, equal_nan=True
    )
    assert first.probabilities.equal(second.probabilities)
    assert first.test_score != second.test_score


def test_a_model_gets_the_transforms_weights_times_the_datas():
    data = toy.dataset(edge_weights=np.arange(1, 201))
    state = start(data=data)
    graph, seen = state.dataset.graph.clone(), []
    graph.ndata.update(feat=state.features, label=data.labels)
    graph.ndata.update(train_mask=state.split.train, val_mask=state.split.val)
    repaired = RepairGraph()(graph)
    weights = repaired.edata["weight"] * data.strengths.on(repaired)
    state.model.register_forward_pre_hook(lambda _, given: seen.extend(given))
    state.objective.predict(final=True)
    np.testing.assert_array_equal(pairs_of(seen[0]), pairs_of(repaired))
    torch.testing.assert_close(
        state.model(repaired, state.features, weights).softmax(1), state.fit.raw
    )


@pytest.mark.parametrize(
    ("model", "changes", "settings"),
    [
        ("vgcn", {}, {"network": "pagerank"}),
        ("difformer", {}, {"positions": 8, "profiles": True}),
        ("difformer", {}, {"batch_size": 40}),
        ("gcn", {"features": None}, {"batch_size": 40}),
        ("gat", {"edge_weights": np.arange(200)}, {}),
        ("sage", {}, {"fanout": 2}),
        ("mlp", {}, {}),
    ],
)
def test_a_run_resumes_reads_back_and_predicts_on_one_fit(
    model, changes, settings, fits, monkeypatch
):
    data = toy.write(**changes)
    whole = start(model, data, "whole", **settings)
    interrupted(monkeypatch, 3, lambda: start(model, data, "parts", **settings))
    assert start(model, data, "parts", **settings).resumed_from_epoch > 0
    assert tables("parts") == tables("whole")
    again = start(model, data, "parts", **settings)
    assert again.prior.probabilities.equal(whole.prior.probabilities)
    assert again.scores == whole.scores
    assert again.objective.predict(final=True).equal(whole.fit.raw)
    predict("parts", out="again.csv")
    assert Path("again.csv").read_bytes() == Path("whole/predictions.csv").read_bytes()
    assert len(fits) == 2


def test_the_steps_make_the_same_run_which_is_not_the_unrepaired_one(fits):
    steps = Load(toy.dataset()), Corrupt("add:1"), Repair(), Train("gcn", **QUICK), Evaluate()
    state = Pipeline(*steps, Save("run"))()
    assert start(out="run").result == state.result
    assert len(fits) == 1
    with pytest.raises(RunFolderError, match="differs in repair"):
        start(out="run", repair=False)
    plain = start(out="plain", repair=False).result
    assert "repair" not in plain["config"]
    assert {"gcn", "gcn+repair"} <= set(score_table([plain, state.result]).split())


def test_compared_models_share_a_fit_which_outlives_an_interruption(fits, monkeypatch):
    def grid():
        return compare(toy.dataset(), ["mlp", "gcn"], repair=True, seeds=2, settings=QUICK, out="g")

    interrupted(monkeypatch, 6, grid)
    assert all("audit" in result for result in grid())
    assert len(fits) == 2


def test_difformer_takes_vgcns_own_prior_and_ends_as_it_would_alone(fits):
    data, options = toy.dataset(), {"corrupt": "add:3", "settings": {"epochs": 2}}
    compare(data, ["vgcn", "gcn", "difformer"], seeds=1, out="g", **options)
    assert len(fits) == 1
    assert run(data, "difformer", out="alone", **options).own_repair is not None
    assert tables("g/difformer/add-3/seed-0") == tables("alone")
    assert not Path("g/gcn/add-3/seed-0/prior.safetensors").exists()


def test_a_search_fits_once_for_all_its_trials(fits):
    pytest.importorskip("optuna")
    for _ in range(2):
        tune(toy.dataset(), "gcn", "gcn.toml", trials=2, repair=True, settings={"epochs": 2})
    assert len(fits) == 1
    with pytest.raises(RunFolderError, match="holds a search with other"):
        tune(toy.dataset(), "gcn", "gcn.toml", trials=2, settings={"epochs": 2})


def test_the_command_line_shows_the_audit(capsys):
    main(f"run {toy.write()} --model gcn --corrupt add:1 --repair --set epochs=2 --out run".split())
    assert "| real_probability |" in capsys.readouterr().out
    assert "Least expected links" in Path("run/report.html").read_text(encoding="utf-8")
    columns = ["source", "target", "observed", "probability", "real_probability", "reason"]
    assert list(read_table("run/edges.csv")) == columns


class Unweighted(SGConv):
    def forward(self, graph, feat, scale=1.0):
        return scale * super().forward(graph, feat)


def register(monkeypatch, layer):
    class Settings(ModelSettings):
        def build(self, problem):
            model = layer(problem.features.shape[1], problem.num_classes)
            return SupervisedObjective(model, problem.looped_graph(), problem)

    monkeypatch.setitem(MODELS, "own", Settings)


@pytest.mark.parametrize("layer", [SGConv, GraphConv])
def test_a_users_module_gets_the_weights_wherever_it_names_them(layer, monkeypatch):
    register(monkeypatch, layer)
    state = start("own")
    graph, weights = state.objective.graph, state.objective.problem.repair
    logits = state.model(graph, state.features, edge_weight=weights.on(graph))
    torch.testing.assert_close(logits.softmax(1), state.fit.raw)


def test_a_module_that_takes_no_weights_gets_the_likely_pairs_and_says_so(monkeypatch):
    register(monkeypatch, Unweighted)
    with pytest.warns(UserWarning, match="not known to take edge_weight"):
        state = start("own", toy.write(), "run")
    likely = state.audit.keys[state.prior.probabilities.numpy() >= 0.5]
    np.testing.assert_array_equal(pairs_of(state.objective.graph), likely)
    assert not contains(likely, pairs_of(state.dataset.graph)).all()
    assert state.chosen["repaired_graph"] == "likely pairs"
    np.testing.assert_array_equal(predict("run").iloc[:, 3:], state.probabilities)


def test_on_grown_tables_known_pairs_keep_their_weight(monkeypatch):
    nodes, edges = frames()
    old = nodes[:640]
    among_old = edges[edges.source.isin(old.id) & edges.target.isin(old.id)]
    state = run(Tables(old, among_old), "gcn", repair=True, settings={"epochs": 60}, out="run")
    build, problems = GcnSettings.build, []
    monkeypatch.setattr(GcnSettings, "build", lambda s, p: problems.append(p) or build(s, p))
    new = predict("run", Tables(nodes.drop(columns="label"), edges)).set_index("node")
    before, after = state.objective.problem.repair, problems[-1].repair
    is_old = after.keys < 640 * 639 // 2
    np.testing.assert_array_equal(after.keys[is_old], before.keys)
    np.testing.assert_array_equal(after.values[is_old], before.values)
    assert after.values[~is_old].min() < 0.5 < after.values[~is_old].max()
    truth = nodes.set_index("id").label[640:].dropna()
    assert (new.prediction[truth.index] == truth).mean() > 0.9
    turned = predict("run", Tables(old[::-1], among_old))[::-1]
    np.testing.assert_allclose(turned.iloc[:, 3:], state.probabilities, atol=1e-5)


def test_what_cannot_be_repaired_is_refused():
    def resplit(state):
        return replace(
            state, split=replace(state.split, val=state.split.test, test=state.split.val)
        )

    def as_molecules(state):
        return replace(state, dataset=replace(state.dataset, molecules=object()))

    train = Train("gcn", epochs=1)
    for steps, message in [
        ((as_molecules, Repair()), "has many graphs"),
        ((Repair(), Corrupt("add:1")), "Put Corrupt before Repair"),
        ((train, Repair()), "Put Repair before Train"),
        ((Repair(), Repair()), "Use Repair once"),
        ((Repair(), resplit, train), "changed since Repair"),
        ((Repair(), Train("vgcn", prior="fixed")), "Set prior=fitted"),
    ]:
        with pytest.raises(SettingError, match=message):
            Pipeline(Load(toy.dataset()), *steps)()
