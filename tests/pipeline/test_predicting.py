import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from dgl_gsl.cli import main
from dgl_gsl.data import Tables, load
from dgl_gsl.errors import GslError
from dgl_gsl.pipeline import predict, read_table, run
from tests import toy

EXAMPLE = Path(__file__).resolve().parents[2] / "datasets/example"


def frames():
    return [pd.read_csv(EXAMPLE / f"{name}.csv") for name in ("nodes", "edges")]


@pytest.mark.parametrize(
    "options",
    [
        "vgcn",
        "difformer",
        "vgcn --set prior=fixed refresh_every=2",
        "vgcn --set batch_size=300",
        "sage --corrupt add:1",
    ],
)
def test_predict_reproduces_the_runs_table(options):
    main(f"run {EXAMPLE} --out run --set epochs=5 --model {options}".split())
    for data in ("", *[EXAMPLE] * ("corrupt" not in options and "batch" not in options)):
        main(f"predict run {data} --out again.csv".split())
        assert Path("again.csv").read_bytes() == Path("run/predictions.csv").read_bytes()


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("vgcn", {"network": "pagerank"}),
        ("vgcn", {"network": "separate", "prior": "fixed"}),
        ("difformer", {}),
    ],
)
def test_new_nodes_are_scored_with_the_runs_preprocessing(model, settings):
    nodes, edges = frames()
    old = nodes[:800]
    among_old = edges[edges.source.isin(old.id) & edges.target.isin(old.id)]
    state = run(
        Tables(old, among_old),
        model,
        settings={"epochs": 60, **settings},
        out="run",
        progress=False,
    )
    shuffled = nodes.sample(frac=1, random_state=0)
    new = predict("run", Tables(shuffled.drop(columns="label").assign(extra=1), edges)).set_index(
        "node"
    )
    truth = nodes.set_index("id").label[800:].dropna()
    assert (new.prediction[truth.index] == truth).mean() > 0.9
    assert (new.prediction[truth.index] == "bot")[truth == "bot"].any()
    same = predict("run", Tables(old[::-1], among_old))[::-1]
    assert np.abs(same["bot"].to_numpy() - state.probabilities[:, 0].numpy()).mean() < 0.01


def test_a_separate_group_of_heavy_new_links_leaves_the_old_nodes_alone():
    nodes, edges = frames()
    state = run(Tables(nodes, edges), "gcn", settings={"epochs": 5}, out="run")
    ends = {end: "new " + edges[end] for end in ("source", "target")}
    more = nodes.assign(id="new " + nodes.id), edges.assign(**ends, weight=100)
    grown = Tables(*map(pd.concat, zip((nodes, edges), more, strict=True)))
    scores = predict("run", grown)[: len(nodes)].iloc[:, 3:]
    np.testing.assert_allclose(scores, state.probabilities, atol=1e-5)


def test_what_cannot_be_predicted_is_explained():
    shutil.copytree(EXAMPLE, "data")
    run("data", "mlp", settings={"epochs": 2}, out="run")
    run(toy.dataset(features=None), "gcn", settings={"epochs": 2}, out="bare")
    assert len(predict("bare", toy.dataset(features=None))) == toy.NODES
    frames()[0].assign(followers=1).drop(columns="topic").to_csv("data/nodes.csv", index=False)
    for arguments, message in [
        (("run",), "changed since this run"),
        (("run", "data"), "Unknown column 'topic'"),
        (("run", Tables(frames()[0])), "has none"),
        (("run", Tables(frames()[0].assign(topic="new"), frames()[1])), "0% of its cells hold"),
        (("run", toy.write()), "both tables, or neither"),
        (("bare",), "in memory"),
        (("bare", toy.dataset(features=None, edges=[[0, 1]])), "90 known nodes have 1 links"),
    ]:
        with pytest.raises(GslError, match=message):
            predict(*arguments)
    for precious in ("data/nodes.csv", "run/predictions.csv"):
        with pytest.raises(GslError, match="would replace"):
            predict("run", out=precious)


@pytest.mark.parametrize("model", ["vgcn", "difformer", "gcn"])
@pytest.mark.parametrize("batch_size", [None, 60])
def test_edge_weights_are_used(model, batch_size):
    rng, labels = np.random.default_rng(0), toy.arrays()["labels"]
    edges = rng.integers(toy.NODES, size=(1500, 2))
    weights = np.where(labels[edges[:, 0]] == labels[edges[:, 1]], 1e4, 1)
    features = np.eye(3)[labels] + rng.normal(size=(toy.NODES, 3))
    data = toy.dataset(edges=edges, edge_weights=weights, features=features)
    settings = {"epochs": 40, "batch_size": batch_size} | (
        {"network": "gcn", "prior": "fixed"} if model == "vgcn" else {}
    )
    settings |= {"update": "none"} if model == "difformer" else {}
    weighted, plain = (
        run(d, model, settings=settings, progress=False)
        for d in (data, replace(data, strengths=None))
    )
    assert weighted.test_score > plain.test_score + 0.15


@pytest.mark.parametrize("model", ["vgcn", "difformer", "gcn"])
def test_a_weakly_marked_class_of_one_in_twenty_is_found_by_default(model):
    rng = np.random.default_rng(0)
    labels = (np.arange(3000) % 20 == 0).astype(int)
    features = rng.normal(size=(3000, 4)) + 0.8 * labels[:, None]
    data = toy.dataset(
        labels=labels, features=features, edges=None, train=None, val=None, test=None
    )
    state = run(data, model, settings={"epochs": 30}, progress=False)
    rare = state.scores["test"]["by_class"]["1"]
    assert state.scores["metric"] == "f1"
    assert rare["recall"] >= 0.3
    assert rare["precision"] > 0.2
    torch.testing.assert_close(state.probabilities.sum(dim=1), torch.ones(3000))


def test_ids_and_class_names_stay_text_and_come_back_as_written():
    odd = [
        "=1+1",
        "<script>alert(1)</script>",
        "'=x",
        "-5",
        "@a",
        "'plain",
        "007",
        "NA",
        'a,"b"\nc',
    ]
    ids = odd + [f"n{i}" for i in range(toy.NODES - len(odd))]
    arrays = toy.arrays()
    nodes = pd.DataFrame(arrays["features"]).assign(id=ids, label=np.take(odd, arrays["labels"]))
    Path("data").mkdir()
    nodes.rename(columns={0: "<i>"}).to_csv("data/nodes.csv", index=False)
    pd.DataFrame(np.take(ids, arrays["edges"]), columns=["source", "target"]).to_csv(
        "data/edges.csv", index=False
    )
    main(
        [
            "run",
            "data",
            "--model",
            "vgcn",
            "--corrupt",
            "add:1",
            "--set",
            "epochs=3",
            "--out",
            "run",
        ]
    )

    stored = pd.read_csv("run/predictions.csv", dtype=str, keep_default_na=False)
    assert stored.node[:6].tolist() == ["'=1+1", odd[1], "''=x", "-5", "'@a", "'plain"]
    for name in ("predictions", "edges", "uncertainty", "changes"):
        cells = pd.read_csv(
            f"run/{name}.csv", dtype=str, header=None, keep_default_na=False
        ).stack()
        assert not cells.str.match("[=@]").any()
    assert set(stored.prediction) <= set(stored)
    table = read_table("run/predictions.csv")
    assert (table.node.tolist(), list(table)[3:]) == (ids, sorted(odd[:3]))
    assert predict("run").node.tolist() == ids
    assert run("data", "vgcn", corrupt="add:1", settings={"epochs": 3}, out="run").audit is not None
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<i>,", "http", "src="))
    assert load("data").node_ids.to_pylist() == ids
