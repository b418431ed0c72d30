from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from dgl_gsl.data import load
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.nn import GCN, DIFFormer, GraphPredictor
from dgl_gsl.pipeline import predict, run

GRAPHS = 90


def write(stem, tasks=1, **changes):
    """Chains of 1 to 6 atoms. The label follows the kind of atom, and a tenth are missing."""
    graphs = np.arange(GRAPHS)
    sizes, kind = 1 + graphs // 2 % 6, graphs % 2
    labels = np.repeat(kind[:, None] * (30.0 if stem == "esol" else 1.0), tasks, axis=1)
    labels[3::10, 0] = np.nan
    tables = {
        "raw/edge": [[i, i + 1] for size in sizes for i in range(size - 1)],
        "raw/node-feat": np.eye(1, 9, dtype=int) * kind.repeat(sizes)[:, None],
        "raw/edge-feat": np.arange(3 * (sizes - 1).sum()).reshape(-1, 3) % 2,
        "raw/graph-label": labels,
        "raw/num-node-list": sizes,
        "raw/num-edge-list": sizes - 1,
        "split/scaffold/train": graphs[:50],
        "split/scaffold/valid": graphs[50:70],
        "split/scaffold/test": graphs[70:],
    }
    for name, table in tables.items():
        path = Path(f"root/ogbg_mol{stem}/{name}.csv.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        table = changes.get(name.split("/")[-1].replace("-", "_"), lambda x: x)(np.array(table))
        pd.DataFrame(table).to_csv(path, header=False, index=False)
    return f"ogbg-mol{stem}"


@pytest.mark.parametrize(
    ("stem", "tasks", "model"),
    [
        ("hiv", 1, "difformer"),
        ("tox21", 12, "gcn"),
        ("muv", 17, "gat"),
        ("bbbp", 1, "sage"),
        ("hiv", 1, "mlp"),
    ],
)
def test_classification_learns_and_ogb_agrees_with_our_metric(stem, tasks, model):
    state = run(write(stem, tasks), model, root="root", settings={"epochs": 12}, out="out")
    assert state.scores["evaluator"] == "ogb"
    assert state.scores["val_score"] == pytest.approx(state.fit.best.val_score)
    assert state.test_score > 0.95
    assert pd.read_csv("out/predictions.csv").graph.tolist() == list(range(GRAPHS))


def test_the_default_is_difformer():
    options = {"root": "root", "settings": {"epochs": 1}}
    default, named = (
        run(write("hiv"), out="out", **options),
        run(write("hiv"), "difformer", **options),
    )
    assert default.probabilities.equal(named.probabilities)
    np.testing.assert_allclose(predict("out").iloc[:, -1], default.probabilities[:, -1], atol=1e-6)


def test_regression_keeps_the_epoch_with_the_least_error():
    options = {"root": "root", "settings": {"epochs": 30, "batch_size": 16}, "out": "out"}
    state = run(write("esol"), "difformer", **options)
    errors = [epoch.val_score for epoch in state.fit.history]
    assert state.scores["val_score"] == pytest.approx(min(errors), rel=1e-4)
    assert state.test_score < 2
    assert list(pd.read_csv("out/predictions.csv")) == ["graph", "task_0", "low", "high"]
    assert run("ogbg-molesol", "difformer", **options).scores == state.scores


@pytest.mark.parametrize("body", [DIFFormer, GCN])
def test_a_graphs_prediction_does_not_depend_on_its_batch(body):
    molecules = load(write("hiv"), "root").molecules
    model = GraphPredictor(body(8, 8, 8), 8, 2, molecules.atom_sizes, molecules.bond_sizes).eval()
    graphs = torch.tensor([11, 0, 5])
    alone = torch.cat([model(*molecules.take(one)) for one in graphs.split(1)])
    torch.testing.assert_close(model(*molecules.take(graphs)), alone)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge": lambda x: x + 1}, r"edge\.csv\.gz, row 0, column 1: 2 is out of range"),
        ({"node_feat": lambda x: x + 2}, r"node-feat\.csv\.gz, row 0, column 7"),
        ({"graph_label": lambda x: x[1:]}, "has 89 rows"),
        ({"graph_label": lambda x: x + 1}, "is not a target"),
    ],
)
def test_files_that_disagree(change, message):
    with pytest.raises(DataError, match=message):
        load(write("hiv", **change), "root")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("vgcn", {}, "has many"),
        ("trees", {}, "has many"),
        ("gcn", {"corrupt": "add:1"}, "acts on one"),
        ("gcn", {"metric": "rmse"}, "regression"),
    ],
)
def test_what_does_not_suit_many_graphs_is_refused(model, options, message):
    with pytest.raises(SettingError, match=message):
        run(write("hiv"), model, root="root", **options)


def test_the_public_molbace(shared_data):
    data = load("ogbg-molbace", shared_data / "ogb")
    assert (data.graph.batch_size, data.num_nodes, data.graph.num_edges()) == (
        1513,
        51_577,
        111_536,
    )
    assert [int(mask.sum()) for mask in vars(data.splits[0]).values()] == [1210, 151, 152]
