from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from dgl_gsl.cli import main
from dgl_gsl.data import Dataset, load
from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.features import positions
from dgl_gsl.pipeline import audit, explain, predict, read_table, run
from dgl_gsl.pipeline.explaining.search import heaviest
from dgl_gsl.report import explanation_summary, write_report
from tests import toy
from tests.released.test_stored_runs import copied, files_in

pytestmark = pytest.mark.filterwarnings("ignore::dgl_gsl.errors.DataWarning")

LEADERS = 40
FOLLOWER, ITS_LEADER = "f39", "l39"
LABELS = {"classes": ("no", "yes"), "tags": ("a|c", "b|c"), "number": (-2.5, 7.5)}


def planted(task="classes"):
    """A follower has its leader's label, and two links to blanks. Only leaders have a signal."""
    rng, side = np.random.default_rng(0), np.arange(LEADERS) % 2
    labels = [LABELS[task][x] for x in side]
    nodes = pd.DataFrame(
        {
            "id": [f"{kind}{k}" for kind in "lfb" for k in range(LEADERS)],
            "label": labels * 2 + [None] * LEADERS,
            "split": ["train"] * 64 + ["val"] * 12 + ["test"] * 4 + [None] * LEADERS,
            "noise": rng.normal(size=3 * LEADERS),
            "signal": np.append(6 * side - 3, np.zeros(2 * LEADERS)),
        }
    )
    pairs = [(f"l{k}", f"f{k}") for k in range(LEADERS)]
    pairs += [(f"f{k}", f"b{b}") for k in range(LEADERS) for b in rng.choice(LEADERS, 2, False)]
    return nodes, pd.DataFrame(pairs, columns=["source", "target"])


def written(nodes, edges=None, folder="data"):
    Path(folder).mkdir(exist_ok=True)
    nodes.to_csv(f"{folder}/nodes.csv", index=False)
    if edges is not None:
        edges.to_csv(f"{folder}/edges.csv", index=False)
    return folder


def trained(data, model, task=None, **settings):
    run(data, model, task=task, settings=settings, out="run", progress=False)
    return "run"


@pytest.mark.parametrize(
    ("model", "task", "settings"),
    [
        (
            "vgcn",
            "tags",
            {
                "network": "gcn",
                "prior": "fixed",
                "epochs": 25,
                "candidates": 0,
                "evidence": "columns",
            },
        ),
        pytest.param("difformer", "number", {"epochs": 40}, marks=pytest.mark.slow),
        ("labelprop", "classes", {"teleport": 0.5, "clamped": True}),
        ("trees", "number", {"epochs": 20}),
        pytest.param("auto", "number", {"epochs": 40}, marks=pytest.mark.slow),
    ],
)
def test_the_planted_cause_comes_first(model, task, settings):
    folder = trained(written(*planted(task)), model, task, **settings)
    weights = explain(folder, FOLLOWER, about="b" if task == "tags" else None, top=2).weights
    assert weights.about == {"classes": "yes", "tags": "b", "number": None}[task]
    for found in (weights.neighbours, weights.labelled_nodes):
        assert found["node"][0] == ITS_LEADER
        assert found["weight"][0] > 0.01
    assert weights.labelled_nodes["label"][0] == str(LABELS[task][1])
    if model == "labelprop":
        assert weights.columns.empty
    elif model in ("vgcn", "difformer"):  # trees may as well go by the leader's label
        assert weights.columns["column"][0] == "signal"


def test_a_weight_is_what_predict_loses_on_data_without_that_thing():
    nodes, edges = planted()
    folder = trained(written(nodes, edges), "gcn", epochs=30, evidence="columns")
    found = explain(folder, FOLLOWER)

    def score(nodes, edges):
        table = predict(folder, written(nodes, edges, "changed"), allow_drift=True)
        return table.set_index("node")["yes"][FOLLOWER]

    whole, at_follower = found.prediction["yes"], (edges == FOLLOWER).any(axis=1)
    assert found.weights.score == pytest.approx(whole, abs=1e-5)
    assert len(found.weights.neighbours) == 3
    for other, weight in found.weights.neighbours[["node", "weight"]].to_numpy():
        rest = edges[~(at_follower & (edges == other).any(axis=1))]
        assert weight == pytest.approx(whole - score(nodes, rest), abs=1e-4)
    assert found.weights.without["links"] == pytest.approx(
        score(nodes, edges[~at_follower]), abs=1e-4
    )


def test_a_columns_weight_is_against_the_mean_over_its_quantiles():
    nodes, _ = planted()
    folder = trained(written(nodes), "mlp", epochs=10, evidence="features")
    found = explain(folder, ITS_LEADER)
    changed = (written(nodes.assign(signal=x), folder=f"at{x}") for x in (-3, 0, 3))
    usual = [predict(folder, data, allow_drift=True)["yes"][39] for data in changed]
    weight = found.prediction["yes"] - np.dot(usual, [1, 2, 1]) / 4
    assert found.weights.columns.iloc[0].tolist() == [
        "signal",
        "3",
        pytest.approx(weight, abs=1e-5),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["gcn", "difformer", "auto"])
def test_a_repaired_run_is_asked_on_its_repaired_graph(model):
    options = {"corrupt": "add:1", "repair": model == "gcn", "settings": {"epochs": 15}}
    run(toy.write(), model, **options, out="run", progress=False)
    found = explain("run", 70, top=1)
    assert found.weights.score == pytest.approx(found.prediction["confidence"], abs=0.03)


def test_a_large_graph_is_asked_near_the_node(monkeypatch):
    folder = trained(written(*planted()), "gcn", epochs=10, evidence="features")
    whole = explain(folder, FOLLOWER, top=3).weights
    monkeypatch.setattr("dgl_gsl.pipeline.explaining.part._MOST_NODES", 50)
    near = explain(folder, FOLLOWER, top=3)
    assert "on the 50 nearest nodes" in explanation_summary(near)
    pd.testing.assert_frame_equal(near.weights.neighbours, whole.neighbours, atol=0.01)


def test_positions_stay_those_of_the_whole_graph(monkeypatch):
    monkeypatch.setattr("dgl_gsl.pipeline.explaining.part._MOST_NODES", 40)
    searches = []
    search = positions.neighbour_pairs
    monkeypatch.setattr(positions, "neighbour_pairs", lambda *x: searches.append(x) or search(*x))
    explain(copied("finished/difformer-positions"), 0, top=1)
    assert len(searches) == 1
    assert len(searches[0][0]) > 40


def test_the_word_or_the_sparse_column_that_decides_is_named():
    rng, side = np.random.default_rng(0), np.arange(60) % 2
    texts = [f"{['Cheap', 'Costly'][x]} {rng.choice(['red', 'blue'])}, sold" for x in side]
    data = Dataset.from_arrays(labels=side, texts={"about": texts})
    words = explain(trained(data, "trees", epochs=5), 1, data).weights.words
    assert words.iloc[0, :2].tolist() == ["about", "costly"]

    counts = np.c_[rng.integers(2, size=(60, 3)), side, 1 - side]
    data = Dataset(
        **vars(data) | {"texts": {}, "sparse_features": sp.csr_array(counts, dtype="f4")}
    )
    run(data, "trees", settings={"epochs": 5}, out="sparse", progress=False)
    assert explain("sparse", 1, data).weights.columns.iloc[0, :2].tolist() == ["feature 3", "1"]


@given(st.integers(1, 3000), st.data())
def test_the_search_finds_one_cause_among_many_in_few_tries(count, draws):
    cause, tries = draws.draw(st.integers(0, count - 1)), []
    weights = np.random.default_rng(count).normal(scale=0.003, size=count)
    weights[cause] = draws.draw(st.sampled_from([-1, 1]))
    found = heaviest(lambda at: tries.append(at) or weights[at].sum(), count, 5)
    assert cause in found
    assert all(weights[index] == weight for index, weight in found.items())
    assert len(tries) <= 62


def test_the_command_shows_names_and_labels_of_a_ranking(capsys):
    nodes, edges = planted()
    nodes["name"] = "Page \x1b[2J" + nodes["id"]
    nodes["label"] = nodes["label"].where(nodes["label"] == "yes")
    data = written(nodes.drop(columns="split"), edges)
    folder = trained(data, "gcn", epochs=3, evidence="features")
    Path("run/labels.csv").write_text(
        "node,split,given,suggested,error_probability,reason\n"
        "f2,val,no,yes,0.875,<b>all</b> differ\n"
    )
    main(["explain", folder, "Page \x1b[2Jf2", "--top", "3"])
    printed = capsys.readouterr().out
    assert printed.startswith("Page \\x1b[2Jf2 (f2): rank ")
    assert "the data suggests yes. The chance that it is wrong is 87.5%: <b>all" in printed
    assert "| Page \\x1b[2Jl2 (l2)" in printed
    page = write_report(folder).read_text(encoding="utf-8")
    assert all(part in page for part in ("87.5%", "&lt;b&gt;all"))
    with pytest.raises(DataError, match=r"no node 'F2'\. Did you mean 'f2'"):
        explain(folder, "F2")
    with pytest.raises(SettingError, match="Unknown class 'yse'"):
        explain(folder, "f2", about="yse")


def test_other_data_than_the_runs_is_refused():
    folder = trained(toy.write(), "mlp", epochs=1)
    toy.write(features=np.eye(toy.NODES, 6))
    with pytest.raises(DataError, match="has changed since"):
        explain(folder, 3)
    assert explain(folder, 3, load(toy.write("moved.npz"))).weights.neighbours.empty


def test_an_audit_explains_its_suspicion():
    top = audit(toy.dataset(), out="out").suspect_nodes.iloc[0]
    found = explain("out", top["node"])
    assert (found.weights, found.suspicion["rank"]) == (None, 1)
    assert top["reason"] in explanation_summary(found)
    Path("out/edges.csv").write_text(
        "source,target,observed,probability,real_probability,reason\n"
        "1,7,1,0,0.1,so odd\n7,9,1,0,0.2,odd too\n2,3,1,0,0.3,far\n"
        "7,8,1,1,0.9,fine\n7,4,0,0,0.1,no\n"
    )
    found = explain("out", 7)
    assert found.links["node"].tolist() == ["1", "9"]
    assert "odd too" in explanation_summary(found)


@pytest.mark.parametrize("name", ["vgcn-tables", "gcn-label-features"])
def test_a_released_run_is_explained_and_left_alone(name):
    folder = copied(f"finished/{name}")
    before = files_in(folder)
    found = explain(folder, read_table(folder / "predictions.csv")["node"].iloc[-1], top=1)
    assert found.weights.score == pytest.approx(found.prediction["confidence"], abs=0.02)
    assert len(found.weights.neighbours) == len(found.weights.labelled_nodes) == 1
    assert files_in(folder) == before


def test_a_run_on_molecules_has_no_node_to_explain():
    with pytest.raises(SettingError, match="whole graphs"):
        explain(copied("finished/gcn-molecules"), 0)
