import tomllib
from pathlib import Path

import numpy as np
import pytest

from dgl_gsl.cli import main
from dgl_gsl.errors import GslError
from dgl_gsl.pipeline import read_result, tune
from dgl_gsl.training import problem
from tests import toy

pytest.importorskip("optuna")


def search(out, trials, data=None, model="mlp"):
    return tune(data or toy.dataset(), model, out, trials=trials, settings={"epochs": 3})


@pytest.mark.parametrize("model", ["vgcn", "difformer", "gat"])
def test_the_recipe_gives_the_score_that_the_search_found(model):
    fixed = ["--set", "epochs=3", "hidden=8"]
    main(f"tune {toy.write()} --model {model} --trials 3 --out best.toml".split() + fixed)
    main(["run", "toy.npz", "--recipe", "best.toml", "--out", "run"])
    recipe = tomllib.loads(Path("best.toml").read_text())
    assert recipe["settings"]["hidden"] == 8
    assert f"validation {read_result('run')['val_score']:.4f}" in recipe["description"]


def test_a_search_resumes_and_never_sees_a_test_label(capsys):
    labels = toy.arrays()["labels"]
    expected = search(
        "whole.toml", 5, toy.dataset(labels=np.where(toy.arrays()["test"], 0, labels))
    )
    search("parts.toml", 3)
    capsys.readouterr()
    assert search("parts.toml", 5) == expected
    assert capsys.readouterr().err.count("Trial") == 2


def test_nothing_else_is_overwritten_or_continued():
    Path("mine.toml").write_text("mine")
    with pytest.raises(GslError, match="would replace"):
        search("mine.toml", 1)
    search("first.toml", 1)
    with pytest.raises(GslError, match="other data, settings or seeds"):
        search("first.toml", 2, model="gcn")
    Path("first.toml").write_text("# mine")
    with pytest.raises(GslError, match="was edited"):
        search("first.toml", 2)
    with pytest.raises(GslError, match="validation nodes"):
        search("none.toml", 1, toy.dataset(val=None))


def test_the_trials_share_the_prior_that_the_model_fits(monkeypatch):
    fit, calls = problem.fit_prior, []
    monkeypatch.setattr(problem, "fit_prior", lambda *a, **k: calls.append(1) or fit(*a, **k))
    search("best.toml", 2, model="vgcn")
    assert len(calls) == 1
