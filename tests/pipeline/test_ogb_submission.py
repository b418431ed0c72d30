"""What docs/ogb.md promises of pipelines/ogb_leaderboard.py."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from dgl_gsl.pipeline import read_result
from tests.test_distribution import run_script


@pytest.fixture
def submit(monkeypatch):
    run_script("generate_ogb.py", "ogbn-arxiv", "root", "--scale", 0.002, monkeypatch=monkeypatch)
    return lambda words: run_script("ogb_leaderboard.py", *words.split(), monkeypatch=monkeypatch)


def test_the_form_is_filled_in_from_the_datasets_recipe(submit, capsys):
    submit("OGBN-arxiv --root root --seeds 2 --out out --set epochs=1")
    printed = capsys.readouterr().out
    runs = [read_result(f"out/ogbn-arxiv/clean/seed-{seed}") for seed in range(2)]
    for title, key in (("Test", "test_score"), ("Validation", "val_score")):
        deviation, mean = torch.std_mean(torch.tensor([run[key] for run in runs]))
        assert f"{title} accuracy: {mean:.4f} ± {deviation:.4f}" in printed
    for text in ("GENERATED", runs[0]["hardware"], f"{runs[0]['parameters']:,}"):
        assert text in printed
    assert runs[0]["config"]["settings"]["hidden"] == 256


def test_validation_labels_reach_no_weight(submit):
    folder = shutil.copytree("root/ogbn_arxiv", "other/ogbn_arxiv")
    path = f"{folder}/raw/node-label.csv.gz"
    labels, val = np.loadtxt(path, int), np.loadtxt(f"{folder}/split/time/valid.csv.gz", int)
    labels[val] = np.roll(labels[val], 1)
    np.savetxt(path, labels, "%d")
    one_choice = "--seeds 1 --set epochs=1 hidden=8 update=residual network=residual"
    for root in ("root", "other"):
        submit(f"ogbn-arxiv --root {root} --models difformer,vgcn --out {root} {one_choice}")
    for model in ("difformer", "vgcn"):
        own, other = (Path(x, model, "clean/seed-0") for x in ("root", "other"))
        assert read_result(own)["val"] != read_result(other)["val"]
        assert len({(x / "weights.safetensors").read_bytes() for x in (own, other)}) == 1


@pytest.mark.parametrize(
    ("words", "told"),
    [("--models auto", "fits its mixture"), ("--set prior=fitted", "more than tune")],
)
def test_a_set_up_that_breaks_the_rules_is_refused(submit, words, told, capsys):
    with pytest.raises(SystemExit):
        submit(f"ogbn-arxiv --root root {words}")
    assert told in capsys.readouterr().err
