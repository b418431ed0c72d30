"""Run folders that the release wrote open whole. Only public names may be used here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

from dgl_gsl.pipeline import compare, predict, read_result, read_table, run
from dgl_gsl.report import score_table, write_report

STORED = Path(__file__).resolve().parent / "stored"
CASES = json.loads((STORED / "cases.json").read_bytes())
TOLERANCE = 0.001


def copied(name):
    """Into the test's own folder, where the run's relative paths find its data."""
    shutil.copytree(STORED / "data", "data")
    return Path(shutil.copytree(STORED / name, name))


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def assert_same_table(table, stored):
    assert list(table) == list(stored)
    for column in stored:
        if stored[column].dtype.kind == "f":
            np.testing.assert_allclose(
                table[column], stored[column], rtol=0, atol=TOLERANCE, err_msg=column
            )
        else:
            assert table[column].astype(str).tolist() == stored[column].astype(str).tolist()


def refuse_to_train(*_):
    pytest.fail("A finished run was trained again.")


@pytest.mark.parametrize("name", CASES["finished"])
def test_predict_reproduces_the_stored_predictions(name):
    folder = copied(f"finished/{name}")
    assert_same_table(predict(folder), read_table(folder / "predictions.csv"))


@pytest.mark.parametrize("name", CASES["grown"])
def test_new_nodes_are_scored_as_the_release_scored_them(name):
    table = predict(copied(f"finished/{name}"), "data/grown")
    assert_same_table(table, read_table(STORED / "grown" / f"{name}.csv"))


@pytest.mark.parametrize("name", CASES["finished"])
def test_a_finished_run_is_read_back_whole_and_left_alone(name):
    folder = copied(f"finished/{name}")
    before, result = files_in(folder), json.loads((folder / "result.json").read_bytes())
    with register_optimizer_step_pre_hook(refuse_to_train):
        state = run(**CASES["finished"][name], out=folder, progress=False)
    assert files_in(folder) == before

    stored = read_table(folder / "predictions.csv").iloc[:, -len(result["data"]["classes"]) :]
    np.testing.assert_allclose(state.probabilities, stored, rtol=0, atol=TOLERANCE)
    assert state.test_score == pytest.approx(result["test_score"], abs=TOLERANCE)
    assert len(state.fit.history) == result["epochs_run"]
    assert {key: state.chosen[key] for key in result["chosen"]} == result["chosen"]
    weights = load_file(folder / "weights.safetensors")
    torch.testing.assert_close(dict(state.model.state_dict()), weights, rtol=0, atol=0)

    assert (state.audit is not None) == ("audit" in result)
    if state.audit is not None:
        assert state.audit.fake_share == result["audit"]["estimated_fake_share"]
        edges = read_table(folder / "edges.csv")
        suspects = edges["real_probability"][edges["observed"] == 1]
        np.testing.assert_allclose(state.audit.suspects(5)[1], suspects[:5], atol=1e-6)


@pytest.mark.parametrize("name", CASES["finished"])
def test_the_result_is_read_and_the_page_is_written(name):
    folder = copied(f"finished/{name}")
    stored, result = json.loads((folder / "result.json").read_bytes()), read_result(folder)
    for key in ("test_score", "val_score", "metric", "test", "seed", "data_fingerprint"):
        assert result[key] == stored[key]
    write_report(folder)
    score = stored["test_score"]
    shown = f"{score:.3f}" if stored["metric"] == "rmse" else f"{100 * score:.1f}"
    assert shown in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", CASES["interrupted"])
def test_an_interrupted_run_resumes_and_finishes(name):
    folder, arguments = copied(f"interrupted/{name}"), CASES["interrupted"][name]
    run(**arguments, out=folder, progress=False)
    result = read_result(folder)
    assert 0 < result["resumed_from_epoch"] < result["epochs_run"]
    assert result["epochs_run"] == arguments["settings"]["epochs"]
    assert not (folder / "checkpoint").exists()
    assert_same_table(predict(folder), read_table(folder / "predictions.csv"))


@pytest.mark.parametrize("model", ["difformer", "vgcn"])
def test_a_seed_that_joins_a_released_comparison_gets_its_model(model):
    name, case = next(x for x in CASES["finished"].items() if x[1]["model"] == model)
    Path("runs", model, "clean").mkdir(parents=True)
    copied(f"finished/{name}").rename(f"runs/{model}/clean/seed-0")
    given = {"settings": case["settings"], "seeds": 2, "out": "runs", "progress": False}
    for _ in range(2):  # the second call finds both
        old, new = compare(case["data"], model, **given)
    assert "residual" not in json.dumps(new["chosen"])
    assert (old["format_version"], new["format_version"]) == (1, 4)
    assert "±" in score_table([old, new])
