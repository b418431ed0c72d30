"""Runs on wrong labels: what they train on, and their `labels.csv`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from dgl_gsl.data import Dataset
from dgl_gsl.data.molecules import Molecules
from dgl_gsl.errors import DataWarning
from dgl_gsl.pipeline import explain, label_correction, predict, problems, read_table, run
from dgl_gsl.pipeline.label_table import label_table
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.pipeline.problems import problem_of
from dgl_gsl.training import Checkpoints
from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore:About .* of the labels look wrong")

NODES = 600
IDS = np.arange(NODES)
TRUTH, RNG = IDS % 3, np.random.default_rng(0)
SOURCE = RNG.integers(NODES, size=1200)
EDGES = np.c_[SOURCE, (SOURCE + 3 * RNG.integers(1, 200, size=1200)) % NODES]
FEATURES = 1.5 * np.eye(3, 6)[TRUTH] + RNG.normal(size=(NODES, 6))
IS_WRONG = (RNG.random(NODES) < 0.3) & (IDS < 400)
NOISY = (TRUTH + IS_WRONG) % 3
MASKS = {"train": IDS < 120, "val": (IDS >= 120) & (IDS < 400), "test": IDS >= 400}
QUICK = {"members": "labelprop", "epochs": 5}
CPU = torch.device("cpu")


def data(labels=NOISY, **changes):
    given = {"labels": labels, "features": FEATURES, "edges": EDGES, "directed": False, **MASKS}
    return Dataset.from_arrays(**given | changes)


def problem(dataset, **options):
    return problem_of(dataset, dataset.splits[0], Inputs(), CPU, **options)


def auto(dataset, **options):
    return run(dataset, settings=QUICK, progress=False, **options)


def test_noisy_labels_are_corrected_and_no_validation_node_is_trained_on():
    with pytest.warns(DataWarning, match=r"About [23]\d% of the labels look wrong"):
        made = problem(data())
    nodes = made.train_nodes.numpy()
    assert (made.labels[nodes].numpy() == TRUTH[nodes]).mean() > 0.95
    assert (nodes < 120).sum() > 100
    assert not MASKS["val"][nodes].any()
    assert made.validation.labels.tolist() == NOISY[MASKS["val"]].tolist()


@pytest.mark.parametrize(
    "labels",
    [
        TRUTH,
        np.where(IDS % 29 == 0, 3, TRUTH),  # a rare class that nothing predicts
        (FEATURES[:, 3] * FEATURES[:, 4] > 0) * 1,  # beyond any linear guess
        (FEATURES[:, 3] + 1.5 * RNG.normal(size=NODES) > 0) * 1,
    ],
)
def test_right_labels_stay_as_given_however_hard_they_are_to_guess(labels):
    made = problem(data(labels))
    assert made.labels.tolist() == np.where(MASKS["train"], labels, -1).tolist()


def test_probabilities_are_calibrated_to_the_true_classes():
    validation, sure = problem(data()).validation, 0.97 * torch.eye(3)[TRUTH] + 0.01
    assert validation.finish(sure)(sure).max() > 0.9
    assert replace(validation, transitions=None).finish(sure)(sure).max() < 0.8


def test_a_setting_keeps_the_labels_as_given():
    state = run(data(), settings=QUICK | {"wrong_labels": "keep"}, out="run", progress=False)
    assert "corrected_labels" not in state.chosen
    assert load_file("run/known_labels.safetensors")["labels"].tolist() == NOISY[:120].tolist()
    assert np.allclose(predict("run", data()).iloc[:, 3:], state.probabilities, atol=1e-5)


@pytest.mark.parametrize("setting", [{"wrong_labels": "keep"}, {"evidence": "features"}])
def test_a_repair_keeps_the_labels_if_the_model_does(setting, monkeypatch):
    monkeypatch.setattr(label_correction, "corrected", None)
    state = run(data(), "mlp", settings={"epochs": 1, **setting}, repair=True, progress=False)
    assert state.prior is not None


def test_a_run_resumes_with_the_labels_that_it_began_with(tmp_path, monkeypatch):
    first = problem(data(), checkpoints=Checkpoints(tmp_path))
    monkeypatch.setattr(label_correction, "corrected", None)
    assert problem(data(), checkpoints=Checkpoints(tmp_path)).labels.equal(first.labels)


def test_test_labels_are_audited_and_change_nothing_else():
    changed = np.where(np.isin(IDS, range(400, 600, 10)), (NOISY + 1) % 3, NOISY)
    first, second = auto(data(), out="first"), auto(data(changed), out="second")
    assert first.chosen == second.chosen
    assert first.chosen["corrected_labels"]["changed"] > 20
    for name in ("predictions.csv", "evidence.safetensors", "known_labels.safetensors"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes()
    table = read_table("second/labels.csv")
    top = table[table["split"] == "test"].head(20)["node"].astype(int)
    assert (top % 10 == 0).sum() >= 17


def test_a_saved_run_predicts_from_its_corrected_labels():
    state = auto(data(), out="run")
    grown = data(edges=np.r_[EDGES, [[0, 3]]])
    for table in (predict("run", data()), predict("run", grown)):
        assert np.abs(table.iloc[:, 3:].to_numpy() - state.probabilities.numpy()).mean() < 1e-3
    pd.testing.assert_frame_equal(label_table(auto(data(), out="run")), label_table(state))


def test_an_explanation_marks_the_labels_that_the_data_does_not_have():
    run(data(), "labelprop", out="run", progress=False)
    found = explain("run", 599, data(), top=40).weights.labelled_nodes
    nodes, marks = found["node"].astype(int), found["label"].str[2:]
    is_changed = found["label"].str[0].astype(int) != NOISY[nodes]
    expected = np.select([nodes >= 120, is_changed], ["(guessed)", "(corrected)"], "")
    assert marks.tolist() == expected.tolist()
    assert marks.nunique() == 3


def test_the_table_ranks_wrong_labels_first_with_reasons_and_keeps_text_as_text():
    names, labels = ["=SUM(A1)", "b", "c"], np.where(IDS == 599, -1, NOISY)
    auto(data(labels, class_names=names, display_names=[f"@n{i}" for i in IDS]), out="run")
    table = read_table("run/labels.csv")
    assert ",".join(table) == "node,split,given,suggested,error_probability,reason,name"
    nodes = table["node"].astype(int).to_numpy()
    assert sorted(nodes) == list(range(599))
    assert table["error_probability"].is_monotonic_decreasing
    assert IS_WRONG[nodes[:100]].mean() > 0.95
    assert table["given"].tolist() == [names[x] for x in NOISY[nodes]]
    assert (table["suggested"] == np.take(names, TRUTH[nodes])).mean() > 0.95
    assert table["name"].tolist() == [f"@n{i}" for i in nodes]
    assert all(MASKS[part][node] for part, node in zip(table["split"], nodes, strict=True))

    first, pairs = table.iloc[0], np.unique(np.r_[EDGES, EDGES[:, ::-1]], axis=0)
    near = labels[pairs[pairs[:, 0] == nodes[0], 1]]
    counts = f"{(near == names.index(first['suggested'])).sum()} of {(near >= 0).sum()} labelled"
    assert f"labelled {first['suggested']}; {counts}" in first["reason"]
    cells = pd.read_csv("run/labels.csv", dtype=str).stack()
    assert not cells.str.match("[=@]").any()


def test_a_wrong_tag_is_named():
    tags = np.eye(3)[TRUTH]
    tags[[5, 200, 500], 0], tags[1::50, 1] = 1, np.nan
    auto(data(tags, class_names=["x", "y", "z"]), out="run")
    top = read_table("run/labels.csv").head(8).set_index("node").loc[["5", "200", "500"]]
    assert (set(top["given"]), set(top["suggested"])) == ({"x|z"}, {"z"})
    assert top["reason"].str.contains("lack the tag x").all()


def test_a_wrong_number_gets_a_better_one():
    truth = 10 + FEATURES[:, 3] + RNG.normal(size=NODES) / 10
    auto(data(np.where(np.isin(IDS, [5, 200, 500]), 100 * truth, truth), task="number"), out="run")
    table = pd.read_csv("run/labels.csv")
    assert set(table["node"][table["error_probability"] > 0.5]) == {5, 200, 500}
    np.testing.assert_allclose(table["suggested"][:3], truth[table["node"][:3]], atol=0.7)


@pytest.mark.parametrize("is_huge", [False, True])
@pytest.mark.parametrize("features", [toy.arrays()["features"], None])
def test_any_trained_model_has_a_table(features, is_huge, monkeypatch):
    labels = np.where(np.arange(toy.NODES) == 0, -1, toy.arrays()["labels"])
    dataset = toy.dataset(features=features, labels=labels)
    state = run(dataset, "labelprop", settings={"evidence": "features"}, progress=False)
    monkeypatch.setattr(problems, "_HUGE_FROM_NODES", 1 if is_huge else 1000)
    wrong = dataset.labels.index_fill(0, torch.tensor(70), 0)
    table = label_table(replace(state, dataset=replace(dataset, labels=wrong)))
    assert (len(table), table["node"][0], table["suggested"][0]) == (89, 70, "1")


def test_molecules_are_judged_by_their_atoms():
    kinds, twos = torch.arange(60) % 2, torch.full((60,), 2)
    atoms, bonds = kinds.repeat_interleave(2)[:, None], torch.zeros(60, 1).long()
    molecules = Molecules(atoms, torch.tensor([[0, 1]] * 60), bonds, twos, twos // 2, (2,), (1,))
    labels = kinds[:, None].float().index_fill(0, torch.tensor(4), 1)
    given = molecules.take(torch.arange(60))[0], atoms, labels, ("active",)
    dataset = Dataset("pairs", *given, metric="rocauc", molecules=molecules)
    run(dataset, settings={"epochs": 1}, out="run", progress=False)
    first = read_table("run/labels.csv").iloc[0]
    assert (first["graph"], first["given"], first["suggested"]) == ("4", "active", "")


def test_a_rule_that_no_linear_guess_can_follow_is_no_noise():
    ids, x = np.arange(450), np.random.default_rng(1).normal(size=(450, 2))
    masks = {"train": ids < 210, "val": (ids >= 210) & (ids < 330), "test": ids >= 330}
    edges = np.random.default_rng(0).integers(450, size=(900, 2))
    labels = (x[:, 0] * x[:, 1] > 0) * 1  # a linear guess is sure of one quadrant only
    made = problem(data(labels, features=x, edges=edges, **masks))
    assert made.labels.tolist() == np.where(masks["train"], labels, -1).tolist()
