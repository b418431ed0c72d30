"""Runs with text, rich edges, sparse features or none: their identity, and what they score."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from dgl_gsl.data import Dataset, Tables
from dgl_gsl.data.sheets.loading import load_tables
from dgl_gsl.errors import DataError, DataWarning, RunFolderError
from dgl_gsl.pipeline import predict, run
from dgl_gsl.pipeline.drift.inputs import with_the_runs_inputs
from dgl_gsl.pipeline.saved_run import SavedRun
from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore::dgl_gsl.errors.DataWarning")

RNG, ARRAYS, ROWS = np.random.default_rng(0), toy.arrays(), np.arange(toy.NODES)
ENDS = pd.DataFrame(ARRAYS["edges"], columns=["source", "target"])
ON_EDGES = {
    "relation": RNG.choice(["pays", "knows"], 200),
    "sign": RNG.choice([-1, 1], 200),
    "time": RNG.integers(1.5e9, 1.6e9, 200),
    "fee": RNG.lognormal(size=200),
}
EDGES = ENDS.assign(**ON_EDGES)
WORDS = ["ash", "birch", "cedar", "elm", "fir", "oak", "pine", "yew"]


def sentences(least):
    return [" ".join(RNG.choice(WORDS, RNG.integers(least, 3 * least))) for _ in ROWS]


def counts(rows=toy.NODES):
    """Of words, a few of which are common."""
    places = np.arange(30 * rows) // 30, RNG.zipf(1.5, 30 * rows) % 2000
    return sp.csr_array((np.ones(30 * rows), places), (rows, 2000))


NODES = pd.DataFrame({"id": ROWS, "label": ROWS % 3, "bio": sentences(8), "title": sentences(3)})
COUNTS = counts()


def trained(data, folder="run"):
    return SavedRun(run(data, "mlp", settings={"epochs": 1}, out=folder, progress=False).folder)


def checked(saved, data):
    """Scores `data`, and returns the warnings that it is unlike the run's."""
    with warnings.catch_warnings(record=True, action="always") as heard:
        assert predict(saved.folder, data).notna().all(axis=None)
    return [str(x.message) for x in heard if "unlike the run's" in str(x.message)]


@pytest.fixture(scope="module")
def of_text(tmp_path_factory):
    return trained(Tables(NODES, EDGES), tmp_path_factory.mktemp("run"))


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr("dgl_gsl.data.matrices.MOST_DENSE_ENTRIES", 100_000)


def test_text_that_is_new_or_edited_is_no_drift(of_text):
    fresh = NODES.assign(id=ROWS + 1000, bio=sentences(30))
    for nodes in (NODES[::-1], NODES.assign(bio=sentences(9)), pd.concat([NODES, fresh])):
        assert checked(of_text, Tables(nodes, EDGES)) == []
    assert checked(of_text, Tables(fresh, (ENDS + 1000).assign(**ON_EDGES))) == []


@pytest.mark.parametrize(
    ("nodes", "edges", "named"),
    [
        (NODES.drop(columns="bio"), EDGES, "lacks the column 'bio', whose text the run"),
        (NODES.assign(bio=""), EDGES, "'bio': 0% of its cells are filled"),
        (NODES.assign(bio=NODES.title, title=NODES.bio), EDGES, "'bio' holds what column 'title'"),
        (NODES, EDGES[:20], "The edges"),
    ],
)
def test_text_that_is_missing_or_swapped_stops(of_text, nodes, edges, named):
    with pytest.raises(DataError, match=named):
        checked(of_text, Tables(nodes, edges))


@pytest.mark.parametrize(
    ("edges", "named"),
    [
        (EDGES.assign(type="undirected"), "they have no direction"),
        (EDGES.drop(columns="relation"), "0% have a known relation"),
        (EDGES.assign(relation=EDGES.relation + "!"), "0% have a known relation"),
        (EDGES.drop(columns="sign"), "none is negative"),
        (EDGES.drop(columns="time"), "time: it is missing"),
        (EDGES.assign(time=EDGES.time * 1000), "time: its usual size"),
        (EDGES.drop(columns="fee"), "column 'fee': it is missing"),
        (EDGES.assign(fee=EDGES.fee[:9]), "column 'fee': 4% of its cells"),
        (EDGES.assign(fee=EDGES.fee * 100), "column 'fee': its usual size"),
        (EDGES.assign(fee="high"), "column 'fee': it holds text"),
    ],
)
def test_edges_that_say_less_or_in_other_units_stop(of_text, edges, named):
    with pytest.raises(DataError, match=named):
        checked(of_text, Tables(NODES, edges))


def test_later_or_fewer_edges_are_no_drift(of_text):
    later = EDGES.assign(time=EDGES.time + 10**8, fee=EDGES.fee * 1.5)
    assert checked(of_text, Tables(NODES, later.rename(columns={"fee": "Fee"}))) == []
    few = EDGES[:3].assign(source=[900, 901, 902], target=903, sign=1, fee=500, relation="owes")
    assert checked(of_text, Tables(NODES[:4].assign(id=range(900, 904)), few)) == []


def test_a_new_relation_is_named(of_text):
    edges = EDGES.assign(relation=EDGES.relation.where(EDGES.index >= 30, "owes"))
    (told,) = checked(of_text, Tables(NODES, edges))
    assert "the relation 'owes' is new" in told


def test_a_column_stays_text_whatever_its_new_cells_look_like(of_text):
    nodes = NODES.drop(columns="title").assign(TITLE=ROWS)
    data = load_tables(Tables(nodes, EDGES), of_text.record["reading"])
    assert list(data.texts) == ["bio", "title"]
    assert data.texts["title"].to_pylist() == list(map(str, ROWS))


def test_arrays_must_bring_the_runs_text():
    trained(toy.write(bio=NODES.bio.tolist()))
    assert len(predict("run", toy.write(BIO=["ash", "elm"] * 45))) == toy.NODES
    with pytest.raises(DataError, match="Unknown key 'bio'"):
        predict("run", toy.write())
    with pytest.raises(DataError, match="toy lacks the text 'bio'"):
        predict("run", toy.dataset())
    with pytest.warns(DataWarning, match="not trained on the text 'title'"):
        predict("run", toy.dataset(texts=dict(NODES[["bio", "title"]])))
    toy.write(bio=NODES.bio.tolist()[::-1])
    with pytest.raises(DataError, match="The data has changed since this run"):
        predict("run")


@pytest.mark.parametrize("has_sample", [True, False])
def test_a_run_with_no_features_has_its_links_checked(has_sample):
    trained(toy.dataset(features=None))
    if not has_sample:
        Path("run/sample.safetensors").unlink()
    saved = SavedRun("run")
    assert checked(saved, toy.dataset(features=None)) == []
    with pytest.raises(DataError, match="The edges"):
        checked(saved, toy.dataset(features=None, edges=ARRAYS["edges"][:20]))
    with pytest.raises(DataError, match="has 6 features, but the run was trained on 0"):
        checked(saved, toy.dataset())


def test_with_no_sample_the_columns_that_the_run_kept_are_still_compared():
    rows = np.arange(600)
    size, *noise = np.random.default_rng(1).normal(size=(6, 600))
    nodes = pd.DataFrame({"label": rows % 3, "size": 50 + rows % 3 * 9 + size})
    nodes = nodes.join(pd.DataFrame(np.transpose(noise)).add_prefix("noise "))
    trained(Tables(nodes))
    Path("run/sample.safetensors").unlink()
    saved = SavedRun("run")
    assert len(saved.scaling.statistics["mean"]) < 6
    assert checked(saved, Tables(nodes)) == []
    with pytest.raises(DataError, match="'size': it is around"):
        checked(saved, Tables(nodes.assign(size=nodes["size"] * 9)))


def test_kinds_keep_the_runs_numbers():
    data = Dataset.from_arrays(num_nodes=3, kinds=["user", "actor", "shop"])
    data = with_the_runs_inputs(data, {"features": 0, "kinds": ["shop", "tag", "user"]})
    assert (data.kinds.tolist(), data.kind_names) == ([2, -1, 0], ("shop", "tag", "user"))


def test_sparse_features_are_compared_in_size_and_order(small_is_large):
    data = toy.dataset(features=COUNTS)
    saved = trained(data)
    assert checked(saved, data) == checked(saved, toy.dataset(features=counts())) == []
    for features, named in [
        (COUNTS[:, :-1], "has 1999 features, but the run was trained on 2000"),
        (COUNTS * 100, "size of a row's entries"),
        (COUNTS[:, RNG.permutation(2000)], "as if the columns were in another order"),
    ]:
        with pytest.raises(DataError, match=named):
            checked(saved, toy.dataset(features=features))
    with pytest.raises(RunFolderError, match="different run"):
        trained(replace(data, sparse_features=data.sparse_features * 2))


def test_features_take_the_runs_form_whatever_the_new_graphs_size(small_is_large):
    few, many = (Dataset.from_arrays(features=x) for x in (COUNTS[:10], COUNTS))
    assert (few.sparse_features, many.features) == (None, None)
    as_sparse = with_the_runs_inputs(few, {"features": 0, "sparse_features": 2000})
    assert as_sparse.features is None
    assert (as_sparse.sparse_features != COUNTS[:10]).nnz == 0
    as_dense = with_the_runs_inputs(many, {"features": 2000})
    assert np.array_equal(as_dense.features, COUNTS.toarray())
