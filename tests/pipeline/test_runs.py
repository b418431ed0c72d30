"""Whole runs from Python."""

from dataclasses import replace
from itertools import product

import dgl
import numpy as np
import pytest
import torch

from dgl_gsl.data import Dataset
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline import MODELS, Corrupt, Evaluate, Load, Pipeline, State, Train, compare, run
from dgl_gsl.pipeline.config import RECIPES
from dgl_gsl.pipeline.models import difformer
from dgl_gsl.transforms import EdgeChanges, KNNGraph
from tests import toy

NODES = np.arange(toy.NODES)
each_model = pytest.mark.parametrize("model", MODELS)


def quick(data, model, epochs=5, **options):
    return run(data, model, settings={"epochs": epochs}, progress=False, **options)


@pytest.mark.parametrize("model", [name for name in MODELS if name != "auto"])
def test_each_model_learns_planted_classes(model):
    assert quick(toy.dataset(), model, epochs=60).test_score > 0.65


@each_model
def test_shuffled_or_hidden_test_labels_change_no_prediction(model):
    shuffled, hidden = NODES % 3, NODES % 3
    np.random.default_rng(0).shuffle(shuffled[60:])
    hidden[60:] = -1
    given, *others = (
        quick(toy.dataset(labels=labels), model, corrupt="add:0.5")
        for labels in (NODES % 3, shuffled, hidden)
    )
    assert all(other.probabilities.equal(given.probabilities) for other in others)
    assert others[0].scores["test"] != given.scores["test"]
    assert others[1].test_score is None


AWKWARD = {
    "no edges": {"edges": None},
    "no features": {"features": None},
    "nothing but labels": {"features": None, "edges": None},
    "isolated nodes": {"edges": [[0, 1], [1, 2], [2, 3]]},
    "zero rows": {"features": toy.arrays()["features"] * (NODES % 2)[:, None]},
    "huge features": {"features": toy.arrays()["features"] * 1e37},
    "unlabelled nodes": {"labels": np.where(NODES % 7 == 0, -1, NODES % 3)},
    "a class with no training node": {"train": (NODES < 30) & (NODES % 3 > 0)},
    "no validation": {"val": None},
    "no split": {"train": None, "val": None, "test": None},
    "multi-label": {"labels": np.column_stack([NODES % 3 == 0, NODES % 2]).astype(float)},
}


# auto trains its members as they would train alone, but leaves some out in these cases.
WITH_FEWER_MEMBERS = "no edges", "nothing but labels", "no validation"


@pytest.mark.parametrize(
    ("model", "case"),
    [
        *product(["auto", "gcn", "gat", "sage", "mlp"], AWKWARD),
        *product(["trees", "labelprop"], WITH_FEWER_MEMBERS),
    ],
)
def test_ordinary_awkward_data_gives_finite_results(model, case, tmp_path):
    state = quick(toy.dataset(**AWKWARD[case]), model, epochs=3, out=tmp_path / "run")
    assert state.probabilities.shape == (toy.NODES, state.dataset.num_classes)
    assert ((state.probabilities >= 0) & (state.probabilities <= 1)).all()
    assert 0 <= state.test_score <= 1


def test_without_direction_duplicates_loops_and_order_change_nothing():
    edges = toy.arrays()["edges"]
    messy = np.concatenate([edges[::-1, ::-1], edges[:50], np.column_stack([NODES, NODES])])
    clean, dirty = (quick(toy.dataset(edges=e, directed=False), "vgcn") for e in (edges, messy))
    assert clean.probabilities.equal(dirty.probabilities)


def test_steps_chain_with_a_step_of_the_users():
    def knn_graph(state):
        graph = state.dataset.graph.local_var()
        graph.ndata["feat"] = state.dataset.features
        return replace(state, dataset=replace(state.dataset, graph=KNNGraph(3)(graph)))

    steps = Load(toy.dataset()), knn_graph, Corrupt("add:1"), Train("gcn", epochs=5), Evaluate()
    chained, by_hand = Pipeline(*steps)(State(seed=4)), State(seed=4)
    for step in steps:
        by_hand = step(by_hand)
    assert chained.probabilities.equal(by_hand.probabilities)
    assert list(chained.seconds) == ["load", "knn_graph", "corrupt", "train", "evaluate"]


def test_a_step_out_of_order_names_the_missing_one():
    with pytest.raises(SettingError, match="Run Train first"):
        Pipeline(Load(toy.dataset()), Evaluate())()


def test_chained_corruptions_record_their_net_change():
    data = toy.dataset()
    state = Pipeline(Load(data), *map(Corrupt, ["add:9", "remove:0.5", "rewire:0.9"]))()
    assert state.changes == EdgeChanges.between(data.graph, state.dataset.graph)


def test_a_run_leaves_torchs_random_state_alone():
    before = torch.get_rng_state()
    quick(toy.dataset(), "vgcn")
    assert torch.get_rng_state().equal(before)


def test_a_dgl_graph_runs_as_it_is():
    given = toy.arrays()
    graph = dgl.graph(tuple(torch.tensor(given["edges"]).T), num_nodes=toy.NODES)
    graph.ndata.update(feat=torch.tensor(given["features"]), label=torch.tensor(given["labels"]))
    state = quick(graph, "gcn", seed=np.int64(3))
    assert (state.config["split"], int(state.split.train.sum())) == ("drawn", 54)


def test_the_metric_can_be_overridden():
    state = quick(toy.dataset(), "mlp", metric="f1")
    assert state.test_score == state.scores["test"]["f1"]
    assert state.fit.best.val_score == state.scores["val"]["f1"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_trains(recipe):
    assert quick(toy.dataset(), recipe, epochs=2).config["recipe"] == recipe


def test_a_recipes_choice_is_made_on_validation(tmp_path):
    (tmp_path / "r.toml").write_text('model = "mlp"\n[choose]\nlr = [1e-9, 0.05, 1e-8]')
    assert quick(toy.dataset(), None, epochs=20, recipe="r.toml").chosen["lr"] == 0.05


def test_compare_runs_each_cell_as_run_does():
    results = compare(
        toy.dataset(), ["gcn", "vgcn"], corrupt="add:0,1", seeds=2, settings={"epochs": 5}
    )
    cells = {(r["config"]["model"], *r["config"]["corrupt"], r["seed"]): r for r in results}
    assert len(cells) == 8
    alone = quick(toy.dataset(), "vgcn", corrupt="add:1", seed=1)
    assert cells["vgcn", "add:1", 1]["test"] == alone.scores["test"]
    assert len({r["data_fingerprint"] for r in results}) == 3


def test_the_advanced_kernel_is_refused_past_its_limit(monkeypatch):
    monkeypatch.setattr(difformer, "ADVANCED_KERNEL_MAX_NODES", 50)
    with pytest.raises(SettingError, match="kernel=simple"):
        run(toy.dataset(), "difformer", settings={"kernel": "advanced"})


@pytest.mark.parametrize("model", ["vgcn", "difformer", "gcn"])
@pytest.mark.slow
def test_default_settings_learn_cora(model, shared_data):
    state = Pipeline(Load("cora", shared_data), Train(model, epochs=80), Evaluate())()
    assert state.scores["val_score"] > 0.77


@pytest.mark.parametrize("settings", [{"use_graph": False, "layers": 8}, {"graph_term": "joint"}])
def test_difformer_learns_where_attention_acts_alone(settings):
    assert run("digits", "difformer", settings={"epochs": 40, **settings}).scores["val_score"] > 0.8


def test_a_table_with_a_one_hot_column_keeps_its_inputs():
    table = np.c_[np.random.default_rng(0).uniform(size=(toy.NODES, 4)), np.eye(40)[NODES % 40]]
    words = np.random.default_rng(0).uniform(size=(toy.NODES, 44)) < 0.1
    rates = [quick(toy.dataset(features=x), "gcn").chosen["input_dropout"] for x in (table, words)]
    assert rates == [0, 0.5]


def test_corrupting_after_training_is_refused():
    with pytest.raises(SettingError, match="before Train"):
        Pipeline(Load(toy.dataset()), Train("mlp", epochs=1), Corrupt("add:1"))()


def test_vgcn_chooses_a_network_that_suits_a_heterophilous_graph():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 1))
    edges = np.column_stack([np.arange(300), np.arange(300, 600)])
    labels = np.roll(features[:, 0], 300) > features[:, 0]  # is my partner's value the larger?
    data = Dataset.from_arrays(features=features, labels=labels.astype(int), edges=edges)
    state = quick(data, "vgcn", epochs=60)
    assert (state.chosen["network"], state.chosen["graph"]) == ("separate", "as given")
    assert state.scores["val_score"] == max(state.chosen["val_scores"].values()) > 0.9
