"""`auto`, and the two baselines that are no networks."""

import re
import shutil
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from dgl_gsl.cli import main
from dgl_gsl.errors import RunFolderError, SettingError
from dgl_gsl.pipeline import predict, read_result, run, tune
from dgl_gsl.pipeline.models.auto import AutoSettings
from dgl_gsl.pipeline.models.base import Size
from dgl_gsl.pipeline.trials import Trials
from dgl_gsl.training import Checkpoints
from dgl_gsl.training.trees import _FIXED
from tests import toy

CPU = torch.device("cpu")


def quick(data, model=None, settings=None, **options):
    return run(data, model, settings={"epochs": 4, **(settings or {})}, progress=False, **options)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Every member has weight here, so that each is stored and restored."""
    folder = tmp_path_factory.mktemp("auto")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dgl_gsl.pipeline.mixing.mixture_weights", lambda *_: [0.1, 0.2, 0.3, 0.4])
        return quick(toy.write(folder / "toy.npz"), out=folder / "run")


@pytest.mark.parametrize("name", ["vgcn", "labelprop", "trees", "difformer"])
def test_a_member_trains_as_it_would_alone(saved, name):
    alone, row = quick(toy.dataset(), name, out=name), saved.chosen["mixture"][name]
    assert saved.members[name].equal(alone.probabilities)
    assert row["val_score"] == alone.scores["val_score"]
    assert row["chosen"].get("val_scores") == alone.chosen.get("val_scores")
    if name == "vgcn":
        assert (saved.folder / "edges.csv").read_text() == Path(name, "edges.csv").read_text()


def test_the_default_is_the_weighted_mean_of_its_members(saved):
    rows = saved.chosen["mixture"]
    mean = sum(row["weight"] * saved.members[name] for name, row in rows.items())
    assert saved.config["model"] == "auto"
    torch.testing.assert_close(saved.fit.raw, mean)


def test_the_terminal_and_the_page_show_the_members(capsys):
    main(f"run {toy.write()} --set members=trees,labelprop epochs=4 --out run".split())
    printed, chosen = capsys.readouterr().out, read_result("run")["chosen"]
    row, page = chosen["mixture"]["labelprop"], Path("run/report.html").read_text()
    cells = "labelprop", f"{100 * row['val_score']:.1f}", f"{row['weight']:.0%}"
    assert re.search(r" +\| ".join(cells), printed)
    assert "{} {} weight {}".format(*cells) in re.sub(r"(<[^>]*>)+", " ", page)
    for shown in (printed, page):
        assert f"The columns alone score {100 * chosen['columns_alone']:.1f}" in shown


def test_it_is_read_back_and_predicts_as_it_did(saved):
    again = quick(saved.folder.with_name("toy.npz"), out=saved.folder)
    assert all(again.members[name].equal(x) for name, x in saved.members.items())
    torch.testing.assert_close(again.objective.predict(True), saved.fit.raw)
    table = predict(saved.folder)
    np.testing.assert_allclose(table.iloc[:, -3:], saved.probabilities, atol=1e-5)


def test_it_scores_a_new_node_and_reads_no_label_of_new_data(saved):
    given = toy.arrays()
    new = {
        "features": np.vstack([given["features"], given["features"][1]]),
        "edges": np.vstack([given["edges"], [[90, 1], [90, 4], [90, 7]]]),
        **dict.fromkeys(["train", "val", "test"]),
    }
    first, second = (
        predict(saved.folder, toy.write(labels=(np.arange(91) + shift) % 3, **new))
        for shift in (0, 1)
    )
    assert first.equals(second)
    assert first["prediction"].iloc[-1] == "1"


def test_a_network_gets_its_inputs_after_a_member_that_is_none():
    data = toy.dataset(features=None)
    state = quick(data, settings={"members": "labelprop,difformer", "epochs": 1}, out="run")
    np.testing.assert_allclose(predict("run", data).iloc[:, -3:], state.probabilities, atol=1e-4)


def test_damaged_trees_are_refused(saved):
    weights = load_file(shutil.copytree(saved.folder, "run") + "/weights.safetensors")
    assert bytes(weights["trees.text"][:5]) == b"tree\n"
    save_file(weights | {"trees.text": weights["trees.text"][:-400]}, "other.safetensors")
    shutil.move("other.safetensors", "run/weights.safetensors")
    with pytest.raises(RunFolderError, match="trees are damaged"):
        predict("run")


def test_an_interrupted_run_ends_as_if_it_had_not_been(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    settings = {"members": "trees,labelprop,difformer"}
    whole = quick(toy.dataset(), settings=settings)
    with monkeypatch.context() as patch:
        patch.setattr("dgl_gsl.pipeline.mixing.mixture_weights", interrupt)
        with pytest.raises(KeyboardInterrupt):
            quick(toy.dataset(), settings=settings, out="run")
    resumed = quick(toy.dataset(), settings=settings, out="run")
    assert resumed.resumed_from_epoch == 4 * (1 + 3 + 2)
    assert resumed.probabilities.equal(whole.probabilities)


@pytest.mark.parametrize("hopeless", [(), (0,), (0, 1)])
def test_a_member_is_dropped_only_if_all_its_trials_are_hopeless(hopeless, monkeypatch):
    problem = quick(toy.dataset(), "gcn", {"epochs": 1}).objective.problem
    settings, trials = AutoSettings(epochs=6).member("difformer"), Trials(0, CPU, "", "", False)
    alone, first_losses = trials.best(settings, problem, Checkpoints()), []

    def is_hopeless(history, *_):
        if history[0].loss not in first_losses:
            first_losses.append(history[0].loss)
        return first_losses.index(history[0].loss) in hopeless

    monkeypatch.setattr("dgl_gsl.pipeline.trials._EPOCHS_TO_PROVE", (2, 2))
    monkeypatch.setattr("dgl_gsl.pipeline.trials.is_hopeless", is_hopeless)
    member = trials.best(settings, problem, Checkpoints(), leader=alone.fit)
    assert member.is_dropped == (len(hopeless) == 2)
    if member.is_dropped:
        assert len(member.fit.history) == 2
    else:
        assert member.fit.raw.equal(alone.fit.raw)
        assert member.chosen == alone.chosen


def test_the_data_decides_the_members_and_memory_does_not():
    small, auto = Size(3_000, 10_000, 50, 7, memory=10**6), AutoSettings()
    huge = Size(2_400_000, 62_000_000, 100, 47, memory=10**13)
    assert list(auto.members_for(small)) == ["vgcn", "labelprop", "trees", "difformer"]
    assert list(auto.members_for(huge)) == ["vgcn", "labelprop"]
    assert list(auto.members_for(small._replace(many_graphs=True))) == ["difformer"]
    assert list(auto.members_for(small, can_validate=False)) == ["vgcn"]


def test_the_columns_alone_are_scored_without_the_graph():
    noise = np.random.default_rng(1).normal(size=(toy.NODES, 6))
    settings = {"members": "labelprop,trees", "epochs": 20}
    told, blind, bare = (
        quick(toy.dataset(features=x), settings=settings)
        for x in (toy.arrays()["features"], noise, None)
    )
    assert told.chosen["columns_alone"] > 0.7
    assert blind.chosen["columns_alone"] < 0.6 < 0.85 < blind.scores["val_score"]
    assert "columns_alone" not in bare.chosen


def test_it_has_nothing_to_tune():
    with pytest.raises(SettingError, match="Tune one of vgcn"):
        tune(toy.dataset(), "auto", "best.toml")


@pytest.mark.parametrize("name", ["trees", "labelprop"])
def test_the_baselines_predict_tags_with_gaps(name):
    nodes = np.arange(toy.NODES)[:, None]
    tags = np.where(nodes % 7 == [0, 1], np.nan, nodes % 3 == [0, 1])
    assert quick(toy.dataset(labels=tags), name, {"epochs": 30}).test_score > 0.85


def test_the_trees_match_lightgbms_own_objective():
    data = toy.dataset(labels=np.arange(toy.NODES) % 3 // 2, val=None)
    state = quick(data, "trees", {"column_share": 1, "random_cuts": False})
    rows, train_rows = (x.numpy() for x in state.objective.problem.table())
    booster = lightgbm.Booster(model_str=state.model["text"].numpy().tobytes().decode())
    start = np.log(10.5 / 20.5)
    options = {**_FIXED, **state.objective.options, "objective": "binary", "num_threads": 1}
    data = lightgbm.Dataset(train_rows, np.arange(30) % 3 // 2, init_score=np.full(30, start))
    own = lightgbm.train(options, data, 4).predict(rows, raw_score=True)
    assert booster.num_trees() == 4
    np.testing.assert_allclose(state.fit.raw[:, 1], 1 / (1 + np.exp(-start - own)), atol=1e-5)


def test_it_trains_in_batches_on_a_repaired_graph_and_predicts():
    state = quick(toy.write(), settings={"batch_size": 45, "epochs": 2}, repair=True, out="run")
    rows = state.chosen["mixture"]
    assert rows["difformer"]["chosen"]["repaired_graph"] == "weighted"
    assert rows["vgcn"]["chosen"]["batch_size"] == 45
    np.testing.assert_allclose(predict("run").iloc[:, -3:], state.probabilities, atol=1e-5)


@pytest.mark.parametrize("clamped", [True, False])
def test_label_propagation_matches_the_dense_formula(clamped, each_path):
    settings = {"teleport": 0.2, "clamped": clamped}
    state = quick(toy.dataset(val=None), "labelprop", settings)
    adjacency = torch.eye(toy.NODES, dtype=torch.float64)
    adjacency[tuple(x.long() for x in state.dataset.graph.edges())] = 1
    scale, known = adjacency.sum(dim=1).rsqrt().diag(), state.split.train[:, None]
    z = given = torch.eye(3, dtype=torch.float64)[state.dataset.labels] * known
    for _ in range(4):
        z = 0.8 * scale @ adjacency @ scale @ z + 0.2 * given
        z = torch.where(known, given, z) if clamped else z
    mean = given.sum(dim=0) / known.sum()
    shares = torch.where(z.sum(dim=1, keepdim=True) > 0, z / z.sum(dim=1, keepdim=True), mean)
    torch.testing.assert_close(state.fit.raw, (0.98 * shares + 0.02 * mean).float())


def test_the_trees_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr("dgl_gsl.training.trees._CELLS_A_THREAD", 1)
    rng, texts, before = np.random.default_rng(0), [], torch.get_num_threads()
    features = rng.normal(size=(5_000, 12)) * (rng.random((5_000, 12)) < np.linspace(0.05, 1, 12))
    labels = (features.sum(axis=1) + rng.normal(size=5_000) > 0).astype(int)
    data = toy.dataset(
        features=features, labels=labels, edges=None, train=None, val=None, test=None
    )
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            texts.append(quick(data, "trees", {"epochs": 2, "leaves": 4}).model["text"])
    finally:
        torch.set_num_threads(before)
    assert texts[0].equal(texts[1])
