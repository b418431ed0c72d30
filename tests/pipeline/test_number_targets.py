"""A number for each node, from the tables to the pages."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from dgl_gsl.cli import main
from dgl_gsl.pipeline import MODELS, predict, read_result, read_table, run, tune
from tests import toy

QUICK = {"settings": {"epochs": 3}, "progress": False}
TARGETS = np.arange(toy.NODES) % 3 + np.random.default_rng(1).normal(0, 0.1, toy.NODES)


def command(words):
    main(words.split())


def numbers(targets=TARGETS, **changes):
    return toy.dataset(labels=targets, task="number", **changes)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_predicts_in_the_targets_unit_and_again_on_new_data(model):
    data = numbers(1e6 + 1e3 * TARGETS)
    state = run(data, model, out="run", **QUICK)
    stored = read_table("run/predictions.csv")
    assert list(stored) == ["node", "prediction", "low", "high"]
    assert state.test_score < 2e3
    truth = data.labels[60:, 0].numpy()
    inside = (stored["low"][60:] <= truth) & (truth <= stored["high"][60:])
    assert state.scores["test"]["coverage"] == pytest.approx(inside.mean())

    bare = toy.dataset(labels=None, train=None, val=None, test=None)
    np.testing.assert_allclose(predict("run", bare).iloc[:, 1:], stored.iloc[:, 1:], atol=1)
    again = run(data, model, out="run", **QUICK)
    assert again.scores == state.scores


def test_tags_stay_tags_on_new_data_with_no_labels():
    tags = np.column_stack([TARGETS > 0.5, TARGETS > 1.5]).astype(float)
    state = run(toy.dataset(labels=tags), "mlp", out="run", **QUICK)
    bare = toy.dataset(labels=None, train=None, val=None, test=None)
    np.testing.assert_allclose(predict("run", bare).iloc[:, -2:], state.probabilities, atol=1e-5)


@pytest.mark.parametrize("unit", [2.0**-90, 2.0**90])
def test_the_unit_of_the_targets_changes_nothing_else(unit):
    plain, scaled = (run(numbers(x * TARGETS), "gcn", **QUICK) for x in (1, unit))
    torch.testing.assert_close(scaled.probabilities / unit, plain.probabilities, atol=1e-3, rtol=0)
    ends = np.divide(scaled.scores["test_interval"], unit)
    assert ends == pytest.approx(plain.scores["test_interval"], abs=1e-3)


def test_too_few_validation_nodes_give_no_interval():
    state = run(numbers(val=np.isin(np.arange(toy.NODES), range(30, 38))), "mlp", out="a", **QUICK)
    assert state.scores["test"]["coverage"] is None
    assert read_table("a/predictions.csv")[["low", "high"]].isna().all(axis=None)


def test_the_commands_and_their_pages_show_numbers_as_numbers(capsys):
    arrays = toy.arrays()
    Path("data").mkdir()
    nodes = pd.DataFrame(arrays["features"]).add_prefix("x").assign(label=1e-6 * TARGETS)
    nodes.to_csv("data/nodes.csv", index_label="id")
    pd.DataFrame(arrays["edges"]).to_csv("data/edges.csv", header=["source", "target"], index=False)

    command("run data --model mlp --repair --set epochs=3 --out run")
    result, printed = read_result("run"), capsys.readouterr().out
    page = Path("run/report.html").read_text(encoding="utf-8")
    for text in (printed, page):
        assert "{:.3e} to {:.3e}".format(*result["test_interval"]) in text
        assert f"{100 * result['test']['coverage']:.1f}" in text
    command("predict run data --out again.csv")
    assert Path("again.csv").read_bytes() == Path("run/predictions.csv").read_bytes()

    command("compare data --models gcn --corrupt add:0,1 --seeds 1 --set epochs=2 --out grid")
    page = Path("grid/report.html").read_text(encoding="utf-8")
    assert "RMSE against corruption" in page
    assert "RMSE, %" not in page


def test_tuning_keeps_the_least_error(capsys):
    pytest.importorskip("optuna")
    tune(numbers(), "mlp", "best.toml", trials=3, settings={"epochs": 3})
    errors = [line.split()[3] for line in capsys.readouterr().err.splitlines() if "Trial" in line]
    assert len(set(errors)) == 3
    assert f"validation {min(errors, key=float)}" in Path("best.toml").read_text(encoding="utf-8")
