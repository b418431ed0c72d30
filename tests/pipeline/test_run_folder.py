import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

from dgl_gsl.data import Dataset
from dgl_gsl.errors import RunFolderError, SettingError
from dgl_gsl.nn import VGCN, stored_prior
from dgl_gsl.pipeline import Save, predict, read_result, read_table, run
from dgl_gsl.report import write_report
from tests import toy


def saved(out, model="vgcn", data=None, **options):
    settings = {"epochs": 4, **options.pop("settings", {})}
    return run(data or toy.dataset(), model, settings=settings, out=out, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_folder_holds_what_the_run_computed(tmp_path):
    state = saved(tmp_path / "run", corrupt="add:0.5", settings={"refresh_every": 1})
    result = read_result(state.folder)
    assert (result["format_version"], result["resumed_from_epoch"]) == (4, 0)
    assert (result["config"]["settings"]["hidden"], result["chosen"]["hidden"]) == (None, 64)

    predictions = pd.read_csv(state.folder / "predictions.csv")
    assert list(predictions) == ["node", "prediction", "confidence", "0", "1", "2"]
    np.testing.assert_array_equal(predictions.iloc[:, 3:].astype("float32"), state.probabilities)
    assert (predictions.prediction == predictions.node % 3)[60:].mean() == result["test_score"]

    edges, changes = (pd.read_csv(state.folder / f"{name}.csv") for name in ("edges", "changes"))
    assert ",".join(edges) == "source,target,observed,probability,real_probability,reason"
    assert (edges.source < edges.target).all()
    assert not edges.duplicated(["source", "target"]).any()
    assert edges.observed.sum() == result["data"]["pairs"] < len(edges)
    assert changes.merge(edges).observed.sum() == result["data"]["pairs_added"] > 0


@pytest.mark.parametrize(("prior", "network"), [("fixed", "separate"), ("fitted", "pagerank")])
def test_the_weights_give_the_predictions_again(prior, network, tmp_path):
    settings = {"refresh_every": 1, "prior": prior, "network": network, "typed_edges": False}
    state = saved(tmp_path / "run", settings=settings)
    weights = load_file(state.folder / "weights.safetensors")
    options = {"prior": stored_prior(weights)} if prior == "fitted" else {}
    model = VGCN(
        state.dataset.graph, state.features, 64, 3, network=network, num_samples=2, **options
    )
    model.load_state_dict(weights)
    again = model.predict(state.features, generator=torch.Generator().manual_seed(0))
    assert again.equal(state.fit.raw)


@pytest.mark.parametrize(
    ("names", "headers"),
    [
        ("node prediction confidence", "class_node class_prediction class_confidence"),
        ("node class_node graph", "class_class_node class_node graph"),
    ],
)
def test_a_class_named_like_a_column_gets_a_header_of_its_own(names, headers):
    data = toy.dataset(class_names=np.array(names.split()))
    state = saved("run", "mlp", data)
    for table in (read_table("run/predictions.csv"), predict("run", data)):
        assert list(table) == ["node", "prediction", "confidence", *headers.split()]
        assert set(table.prediction) <= set(names.split())
        np.testing.assert_array_equal(table[headers.split()].astype("float32"), state.probabilities)


def test_a_folder_whose_predictions_repeat_a_header_still_opens():
    data = toy.dataset(class_names=np.array(["node", "prediction", "confidence"]))
    first = saved("run", data=data)
    path = first.folder / "predictions.csv"
    path.write_text(path.read_text().replace("class_", ""))
    assert saved("run", data=data).probabilities.equal(first.probabilities)
    assert write_report("run").exists()
    assert len(predict("run", toy.dataset(edges=toy.arrays()["edges"][1:]))) == toy.NODES


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"settings": {"lr": 0.1}}, "lr"),
        ({"data": toy.dataset(edges=None)}, "data_fingerprint"),
        ({"data": toy.dataset(class_names=np.array(["a", "b", "c"]))}, "classes"),
    ],
)
def test_a_different_run_is_refused_before_training(change, named, tmp_path, capsys):
    folder = saved(tmp_path / "run", "mlp").folder
    saved(folder, "mlp")
    before = contents(folder)
    capsys.readouterr()
    with pytest.raises(RunFolderError, match=f"differs in {named}"):
        saved(folder, "mlp", **change)
    assert contents(folder) == before
    assert capsys.readouterr().err == ""


def test_a_run_hashes_its_data_once_and_a_later_change_in_place_is_seen(monkeypatch):
    fingerprint, calls = Dataset.fingerprint, []
    monkeypatch.setattr(Dataset, "fingerprint", lambda data: calls.append(1) or fingerprint(data))
    state = saved("run", "mlp")
    assert len(calls) == 1
    state = Save("run")(state)
    assert len(calls) == 2
    state.dataset.features.add_(1)
    with pytest.raises(RunFolderError, match="differs in data_fingerprint"):
        Save("run")(state)


@pytest.mark.parametrize("name", ["edges.csv", "result.json"])
def test_a_users_file_is_never_replaced(name, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(RunFolderError, match=name):
        saved(tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize(("number", "told"), [(99, "newer format 99"), (3, "format 3, which no")])
def test_a_format_that_cannot_be_read_is_named_and_left_alone(number, told, tmp_path):
    record = json.dumps({"format_version": number})
    (tmp_path / "result.json").write_text(record)
    for command in (read_result, predict, saved):
        with pytest.raises(RunFolderError, match=told):
            command(tmp_path)
    assert contents(tmp_path) == {"result.json": record.encode()}


def test_a_run_is_the_same_under_another_version_and_on_another_machine(monkeypatch):
    first = saved("run", "mlp").result
    monkeypatch.setattr("dgl_gsl.pipeline.result.__version__", "9.0.0")
    monkeypatch.setattr("dgl_gsl.pipeline.result.hardware", lambda device: "another")
    assert saved("run", "mlp").result == first


def test_edges_are_ranked_by_the_audit_which_the_result_scores(tmp_path):
    state = saved(tmp_path / "run", corrupt="add:0.5")
    edges, changes = (pd.read_csv(state.folder / f"{name}.csv") for name in ("edges", "changes"))
    observed, missing = edges[edges.observed == 1], edges[edges.observed == 0]
    assert observed.real_probability.is_monotonic_increasing
    assert missing.real_probability.is_monotonic_decreasing
    is_real = observed.merge(changes, how="left").change.isna()
    result = read_result(state.folder)
    auroc = roc_auc_score(is_real, observed.real_probability)
    assert result["audit"]["fake_auroc"] == pytest.approx(auroc, abs=1e-12)
    assert {"log_loss", "calibration_error"} <= result["test"].keys()
    uncertainty = pd.read_csv(state.folder / "uncertainty.csv")
    assert uncertainty.graph_uncertainty.between(0, uncertainty.entropy).all()


@pytest.mark.parametrize("network", ["auto", "pagerank"])
def test_appnps_settings_reach_its_network_and_its_saved_run(network):
    settings = {"epochs": 3, "network": network, "propagation_steps": 3, "teleport": 0.4}
    state = run(toy.write(val=np.zeros(toy.NODES, bool)), "vgcn", settings=settings, out="appnp")
    assert (int(state.model.network.steps), state.model.network.teleport) == (3, 0.4)
    np.testing.assert_allclose(predict("appnp").iloc[:, 3:], state.probabilities, atol=1e-6)


def test_appnps_settings_pass_over_its_rivals_and_are_recorded_only_if_set():
    settings = {"epochs": 2, "teleport": 0.4, "typed_edges": False}
    state = run(toy.write(), "vgcn", settings=settings, out="rivals")
    assert len(state.chosen["val_scores"]) == 4
    assert {"teleport", "propagation_steps"} & set(state.config["settings"]) == {"teleport"}
    with pytest.raises(SettingError, match="teleport"):
        run(toy.write(), "vgcn", settings=settings | {"network": "gcn"})
