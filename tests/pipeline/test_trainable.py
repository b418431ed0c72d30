"""What a run refuses of its data, and what it says it left out."""

import warnings
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
import torch

from dgl_gsl.cli import main
from dgl_gsl.data import DATASETS
from dgl_gsl.data.links import Links
from dgl_gsl.errors import DataError, DataWarning
from dgl_gsl.pipeline import Load, Pipeline, Train, compare, predict, read_result, run, tune
from tests import toy

QUICK = {"settings": {"epochs": 1, "evidence": "features"}}
WAYS = {
    "run": lambda data: run(data, "mlp", **QUICK),
    "compare": lambda data: compare(data, ["mlp", "gcn"], seeds=2, **QUICK),
    "tune": lambda data: tune(data, "mlp", "best.toml", trials=2, **QUICK),
    "steps": lambda data: Pipeline(Load(data), Train("mlp", **QUICK["settings"]))(),
}
ENDS = toy.arrays()["edges"].T.astype(np.int32)
UNUSED = "the edges' direction, sign, column 'fee'; the text in 'bio'"


@pytest.fixture(params=WAYS)
def start(request):
    if request.param == "tune":
        pytest.importorskip("optuna")
    return WAYS[request.param]


def rich_data():
    links = Links(*ENDS, sign=np.ones(200, np.int8), columns={"fee": np.ones(200)})
    return replace(toy.dataset(), links=links, texts={"bio": pa.array(["a b"] * toy.NODES)})


def test_data_with_no_labels_is_refused(start):
    with pytest.raises(DataError, match=r"has no labels.*--columns label=HEADER"):
        start(replace(toy.dataset(), labels=torch.full((90,), -1), class_names=(), splits=()))
    assert not list(Path().iterdir())


def test_python_hears_once_of_what_training_does_not_read(start):
    with pytest.warns(DataWarning, match=UNUSED) as heard:
        start(rich_data())
    assert [warning.category for warning in heard].count(DataWarning) == 1


def test_a_stated_direction_is_said_to_be_unused_and_a_column_of_text_only_once():
    graph = nx.cycle_graph(12, nx.DiGraph)
    for node, attributes in graph.nodes.items():
        attributes.update(label="ab"[node % 2], bio=f"born on day {node} of the month")
    with pytest.warns(DataWarning) as heard:
        WAYS["run"](graph)
    said = " ".join(str(warning.message) for warning in heard)
    assert (said.count("the edges' direction"), said.count("'bio'")) == (1, 1)


def test_bare_edges_give_no_warning():
    with warnings.catch_warnings(action="error", category=DataWarning):
        assert not WAYS["run"](replace(toy.dataset(), links=Links(*ENDS))).notices


@pytest.mark.filterwarnings("error::dgl_gsl.errors.DataWarning")
def test_each_command_and_file_has_each_notice_once(monkeypatch, capsys):
    notice = "Added 3 <nodes>."
    monkeypatch.setitem(DATASETS, "rich", lambda root: replace(rich_data(), notices=(notice,)))
    for words in (
        "run rich --model mlp --seeds 2 --set epochs=1 evidence=features --out run",
        "compare rich --models mlp --seeds 2 --set epochs=1 evidence=features --out grid",
        "predict run/seed-0 --out scores.csv",
        "predict run/seed-0 rich --out scores.csv",
    ):
        main(words.split())
        printed = "".join(capsys.readouterr())
        assert [printed.count(x) for x in (f"Note: {notice}", UNUSED, "Warning")] == [1, 1, 0]
    assert read_result("run/seed-0")["notices"][0] == notice
    for page in ("run/seed-0/report.html", "grid/report.html"):
        text = Path(page).read_text(encoding="utf-8")
        assert (text.count("Added 3 &lt;nodes&gt;."), text.count("Not used in training")) == (1, 1)
    with pytest.warns(DataWarning, match=UNUSED):
        predict("run/seed-0", rich_data())
