"""Files and graphs that hold arrays by name: nothing in them is lost in silence."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import dgl
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.io import savemat

from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.errors import DataError, DataWarning
from dgl_gsl.evidence.edges import has_senders
from dgl_gsl.ops.pairs import pair_set, pairs_of
from dgl_gsl.pipeline import Corrupt, Load, predict, read_table, run

pytestmark = pytest.mark.filterwarnings("error::dgl_gsl.errors.DataWarning")

EDGES = np.array([[0, 1], [2, 1], [2, 3], [4, 3], [5, 0]])
WEIGHTS = np.array([1.0, 3, 7, 1, 0.5])
LABELS = np.array([0, 0, 1, 1, 1, 0])
FEATURES = np.arange(12.0).reshape(6, 2)
MATRIX = sp.csr_array((WEIGHTS, EDGES.T), (6, 6))
CSR = {f"adj_{part}": getattr(MATRIX, part) for part in ("data", "indices", "indptr", "shape")}


def npz(**arrays):
    np.savez("toy.npz", **{k: x for k, x in ({"y": LABELS} | arrays).items() if x is not None})
    return "toy.npz"


def mat(**arrays):
    savemat("toy.mat", arrays)
    return "toy.mat"


def graph(**edata):
    built = dgl.graph(tuple(torch.tensor(EDGES.T)))
    built.ndata["label"] = torch.tensor(LABELS)
    built.edata.update({key: torch.tensor(values) for key, values in edata.items()})
    return built


def saved(*graphs, **labels):
    dgl.save_graphs("toy.bin", list(graphs), labels)
    return "toy.bin"


def pyg(**attributes):
    data = pytest.importorskip("torch_geometric.data")
    arrays = {"edge_index": EDGES.T, "y": LABELS} | attributes
    return data.Data(**{key: torch.tensor(values) for key, values in arrays.items()})


def rows(links):
    return sorted(zip(links.source.tolist(), links.target.tolist(), strict=True))


def assert_weighted(data):
    assert rows(data.links) == sorted(map(tuple, EDGES.tolist()))
    strengths = data.strengths.between(*torch.tensor(EDGES.T))
    assert strengths.tolist() == pytest.approx([1, 2, 3, 1, np.log2(1.5)])


WEIGHTED = {
    "edge_weight": lambda: npz(edge_index=EDGES.T, edge_weight=WEIGHTS),
    "a column of weights": lambda: npz(edges=EDGES, weights=WEIGHTS[:, None]),
    "two lists of ends": lambda: npz(src=EDGES[:, 0], dst=EDGES[:, 1], w=WEIGHTS),
    "CSR": lambda: npz(**CSR),
    "a dense matrix": lambda: npz(A=MATRIX.toarray()),
    "save_npz": lambda: sp.save_npz("toy.npz", MATRIX.tocsc()) or "toy.npz",
    "chosen keys": lambda: Tables(npz(ties=EDGES, cost=WEIGHTS), source="ties", weight="cost"),
    "edata": lambda: graph(weight=WEIGHTS),
    "save_graphs": lambda: saved(graph(w=WEIGHTS[:, None])),
    "Matlab, sparse": lambda: mat(network=MATRIX, Label=LABELS[:, None]),
    "Matlab, from 1": lambda: mat(edges=np.column_stack([EDGES + 1, WEIGHTS]), y=LABELS),
    "Matlab, from 0": lambda: mat(edges=EDGES, w=WEIGHTS, y=LABELS),
    "Matlab, s and t": lambda: mat(s=EDGES[:, 0] + 1, t=EDGES[:, 1] + 1, weights=WEIGHTS),
    "Matlab, a struct": lambda: mat(Problem={"A": MATRIX}),
}


@pytest.mark.parametrize("source", WEIGHTED.values(), ids=WEIGHTED)
def test_weights_and_direction_are_read(source):
    assert_weighted(load(source()))


@pytest.mark.parametrize(
    "source", [lambda: pyg(edge_attr=WEIGHTS[:, None]), lambda: graph(tie_weight=WEIGHTS)]
)
def test_likely_weights_are_used_and_named(source):
    with pytest.warns(DataWarning, match="taken for the edges' weights") as caught:
        assert_weighted(load(source()))
    assert len([x for x in caught if x.category is DataWarning]) == 1


def test_the_only_sparse_matrix_is_the_graph():
    with pytest.warns(DataWarning, match="'W' is taken for the edges"):
        assert_weighted(load(mat(W=MATRIX, gnd=LABELS)))


def test_a_code_on_the_edges_removes_none_of_them():
    with pytest.warns(DataWarning, match="weight=edge_attr"):
        data = load(pyg(edge_attr=[0, 1, 0, 2, 1]))
    assert (data.graph.num_edges(), data.strengths) == (10, None)
    assert data.links.columns["edge_attr"].tolist() == [0, 1, 0, 2, 1]


def test_even_weights_and_a_few_repeats_change_nothing():
    plain = load(npz(edges=EDGES)).fingerprint()
    assert load(npz(edges=EDGES, edge_weight=np.ones(5))).fingerprint() == plain
    matrix = np.ones((6, 6))
    complete = load(npz(adj=matrix)).fingerprint()
    matrix[0, 1] = 2
    with pytest.warns(DataWarning, match="repeated edges"):
        assert load(npz(adj=matrix)).fingerprint() == complete


def test_what_edges_and_nodes_say_is_kept():
    data = load(
        npz(
            edges=EDGES,
            edge_weight=WEIGHTS * [1, -1, 1, 1, 1],
            edge_type=[10, 2, 2, 10, 2],
            edge_time=np.arange(5).astype("datetime64[D]"),
            edge_attr=np.eye(5, 2),
            node_type=list("uuufff"),
            names=list("abcdef"),
            bio=["two words"] * 6,
        )
    )
    assert_weighted(data)
    links = data.links
    assert [links.relation_names[code] for code in links.relation] == ["10", "2", "2", "10", "2"]
    assert links.sign.tolist() == [1, -1, 1, 1, 1]
    assert links.time.tolist() == [86_400 * day for day in range(5)]
    assert links.columns["edge_attr"].tolist() == np.eye(5, 2).tolist()
    assert (data.kind_names, data.kinds.tolist()) == (("f", "u"), [1, 1, 1, 0, 0, 0])
    assert data.display_names.to_pylist() == list("abcdef")
    assert data.texts["bio"].to_pylist() == ["two words"] * 6


def test_edges_listed_both_ways_have_no_direction_unless_their_weights_differ():
    both = np.vstack([EDGES, EDGES[:, ::-1]])
    assert Dataset.from_arrays(edges=both).links is None
    assert Dataset.from_arrays(edges=np.sort(EDGES)).links is None
    assert has_senders(Dataset.from_arrays(edges=np.sort(EDGES), directed=True).links)
    even = Dataset.from_arrays(edges=both, edge_weights=np.tile(WEIGHTS, 2)).links
    assert (even.directed, len(even)) == (False, 5)
    uneven = Dataset.from_arrays(edges=both, edge_weights=np.arange(1, 11)).links
    assert (uneven.directed, len(uneven)) == (True, 10)


def test_the_truth_to_score_against_is_read_only_by_name():
    path = npz(clean_edges=EDGES, clean_labels=LABELS)
    assert load(path).graph.num_edges() == 0
    assert load(Tables(path, source="clean_edges")).graph.num_edges() == 10


def test_features_are_chosen_by_their_keys():
    path = npz(edges=EDGES, tfidf=FEATURES, age=WEIGHTS.repeat(2)[:6])
    with pytest.raises(DataError, match="--columns features=tfidf,age"):
        load(path)
    features = load(Tables(path).with_columns({"features": "tfidf,age"})).features
    assert features.tolist() == np.column_stack([FEATURES, WEIGHTS.repeat(2)[:6]]).tolist()

    mixed = dgl.heterograph({("user", "rates", "film"): ([0, 1], [0, 0])})
    mixed.nodes["user"].data["feat"] = torch.tensor([[1.0], [2]])
    mixed.nodes["film"].data["plot"] = torch.tensor([[0.5]])
    for key in ("plot", "film:plot"):
        assert load(Tables(mixed, features=[key])).features.tolist() == [[0.5, 0], [0, 1], [0, 2]]
    with pytest.raises(DataError, match="no kind of node has 'plots'"):
        load(Tables(mixed, features=["plots"]))


@pytest.mark.parametrize("matrix", [MATRIX.toarray(), np.eye(6, k=2)], ids=["weights", "edges"])
def test_a_second_key_of_edges_may_not_hold_more(matrix):
    with pytest.raises(DataError, match="source=edges,adj for both"):
        load(npz(edges=EDGES, adj=matrix))
    both = load(Tables("toy.npz", source="edges,adj"))
    assert len(both.links) == len(EDGES) + np.count_nonzero(matrix)
    with pytest.warns(DataWarning, match="left out 'adj'"):
        load(npz(edges=EDGES, adj=MATRIX.toarray().T > 0))


def test_the_entries_beside_rows_and_columns_are_weights():
    data = load(npz(row=EDGES[:, 0], col=EDGES[:, 1], data=WEIGHTS))
    assert data.links.weight.tolist() == WEIGHTS.tolist()


def test_labels_that_may_mean_something_else_are_questioned():
    path = npz(edges=EDGES, y=np.array([0, 1, -1, 0, 1, -1]).astype(np.uint8))
    with pytest.raises(DataError, match="missing=255 or --columns real=255"):
        load(path)
    assert load(Tables(path, missing=[255])).labels.tolist() == [0, 1, -1, 0, 1, -1]
    assert load(Tables(path, real=[255])).class_names == ("0", "1", "255")
    with pytest.warns(DataWarning, match="no node has two.*--task classes"):
        load(path := npz(edges=EDGES, y=np.eye(2)[LABELS]))
    assert load(path, task="classes").labels.tolist() == LABELS.tolist()


def test_a_whole_graph_is_not_taken_for_a_table():
    Path("nodes.csv").write_text("id,label\n0,a\n1,b\n")
    with pytest.raises(DataError, match=r"toy\.npz is a whole graph"):
        load(Tables("nodes.csv", npz(edges=EDGES)))


@pytest.mark.parametrize(
    ("arrays", "key", "advice"),
    [
        ({"ties": EDGES}, "ties", "source=ties"),
        ({"contacts": MATRIX.toarray()}, "contacts", "source=contacts"),
        ({"edges": EDGES, "y": None, "party": LABELS}, "party", "label=party"),
    ],
)
def test_a_likely_array_under_another_key_stops_and_the_advice_works(arrays, key, advice):
    with pytest.raises(DataError, match=f"--columns {advice}.*--columns ignore={key}"):
        load(npz(**arrays))
    data = load(Tables("toy.npz").with_columns(dict([advice.split("=")])))
    assert (data.graph.num_edges(), data.labels.tolist()) == (10, LABELS.tolist())
    assert load(Tables("toy.npz", ignore=[key])).num_nodes == 6


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"profile": np.full((6, 4), 0.5)}, "'profile' is not known"),
        ({"age": np.arange(6), "income": np.arange(6)}, "ignore=age,income"),
        ({"edges": None, "payer": EDGES[:, 0], "paid": EDGES[:, 1]}, "source=payer target=paid"),
        ({"in_training": LABELS == 0}, "'in_training' is not known"),
        ({"edge_weight": WEIGHTS[:4]}, "4 weights for 5 edges"),
        ({"W": MATRIX.toarray()}, "source=W"),
        ({"edge_weight": WEIGHTS.astype(object)}, "pickled"),
        ({"edge_weight": WEIGHTS * np.nan}, "row 0: nan is no weight"),
        ({"split": [0, 0, 1, 1, 2, 2]}, "'0' is no part of a split"),
        ({"y": None, "edges": [[0, 10**13]]}, "GB of memory"),
    ],
)
def test_other_likely_arrays_stop(arrays, message):
    with pytest.raises(DataError, match=message):
        load(npz(**{"edges": EDGES} | arrays))


@pytest.mark.parametrize(
    "source",
    [
        lambda: npz(idx_train=[0, 2], idx_test=[5]),
        lambda: npz(split=["train", "", "train", "", "", "test"]),
        lambda: mat(A=MATRIX, y=LABELS, train_idx=[1, 3], test_idx=[6]),
    ],
)
def test_a_split_may_be_ids_or_words(source):
    (split,) = load(source()).splits
    assert split.train.nonzero().ravel().tolist() == [0, 2]
    assert split.test.nonzero().ravel().tolist() == [5]


def test_labels_may_be_absent_or_numbers():
    unlabelled = load(npz(edges=EDGES, y=None))
    assert (unlabelled.has_labels, unlabelled.labels.tolist()) == (False, [-1] * 6)
    numbers = load(npz(edges=EDGES), task="number")
    assert (numbers.metric, numbers.labels.ravel().tolist()) == ("rmse", LABELS.tolist())


def test_options_settle_markers_and_turn_weights_off():
    signs = load(Tables(npz(y=2 * LABELS - 1), real=["-1"]))
    assert (signs.class_names, signs.labels.tolist()) == (("-1", "1"), LABELS.tolist())
    path = mat(A=MATRIX, y=[1, 2, 0, 1, 2, 0])
    data = load(Tables(path, missing=["0"], weight="none"))
    assert (data.labels.tolist(), data.strengths) == ([0, 1, -1, 0, 1, -1], None)


def test_matlab_benchmarks():
    one_hot = sp.csc_array(np.eye(2)[LABELS] * (np.arange(6) < 5)[:, None])
    data = load(mat(Network=MATRIX, Attributes=sp.csc_array(FEATURES), group=one_hot))
    assert data.labels.tolist() == [0, 0, 1, 1, 1, -1]
    assert data.features.tolist() == FEATURES.tolist()
    assert data.node_ids.to_pylist() == list("123456")
    assert load(mat(network=MATRIX, group=sp.csc_array(np.tri(6, 2)))).multilabel
    cells = np.array(["bot", "human", "", "bot", "human", "bot"], object)
    assert load(mat(A=MATRIX, labels=cells)).class_names == ("bot", "human")


def test_several_matrices_are_relations_once_they_are_chosen():
    path = mat(paid=MATRIX, called=sp.csc_array(np.eye(6, k=2)), label=LABELS)
    with pytest.raises(DataError, match="source=paid,called"):
        load(path)
    links = load(Tables(path, source="paid,called")).links
    assert (links.relation_names, np.bincount(links.relation).tolist()) == (
        ("called", "paid"),
        [4, 5],
    )


def test_facebook100_has_named_categories_in_which_0_is_unknown():
    info = np.zeros((6, 7))
    info[:, 1], info[:, 4] = [1, 2, 0, 2, 1, 1], [70, 70, 71, 71, 99, 99]
    path = mat(A=sp.csc_array((MATRIX + MATRIX.T > 0) * 1.0), local_info=info)
    data = load(Tables(path, label="gender"))
    assert (data.labels.tolist(), data.graph.num_edges()) == ([0, 1, -1, 1, 0, 0], 10)
    assert data.features.tolist() == np.eye(3).repeat(2, axis=0).tolist()


def shop():
    users, films = torch.tensor([0, 1, 2, 2]), torch.tensor([0, 0, 1, 0])
    built = dgl.heterograph(
        {
            ("user", "rates", "film"): (users, films),
            ("film", "rated-by", "user"): (films, users),
            ("user", "follows", "user"): ([1], [0]),
        }
    )
    built.nodes["user"].data.update(label=torch.tensor([0, 1, 1]), feat=torch.ones(3, 1))
    built.nodes["user"].data["train_mask"] = torch.tensor([True, True, False])
    built.nodes["film"].data["feat"] = torch.tensor([[2.0, 3], [4, 5]])
    built.edges["rates"].data["weight"] = torch.tensor([1.0, 2, 6, 2])
    return built


def shop_in_pyg():
    data, source = pytest.importorskip("torch_geometric.data").HeteroData(), shop()
    for kind in source.ntypes:
        data[kind].update(dict(source.nodes[kind].data))
        data[kind].x = data[kind].pop("feat")
    for relation in source.canonical_etypes:
        data[relation].edge_index = torch.stack(source.edges(etype=relation))
        data[relation].update(dict(source.edges[relation].data))
    return data


@pytest.mark.parametrize("source", [shop, lambda: saved(shop()), shop_in_pyg])
def test_a_heterograph_is_one_graph_of_several_kinds(source):
    data = load(source())
    assert data.node_ids.to_pylist() == ["film:0", "film:1", "user:0", "user:1", "user:2"]
    assert (data.kind_names, data.kinds.tolist()) == (("film", "user"), [0, 0, 1, 1, 1])
    assert data.labels.tolist() == [-1, -1, 0, 1, 1]
    assert data.splits[0].train.tolist() == [False, False, True, True, False]
    assert data.features.tolist() == [[2, 3, 0], [4, 5, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]]
    assert data.links.relation_names == ("follows", "rates")
    assert rows(data.links) == [(2, 0), (3, 0), (3, 2), (4, 0), (4, 1)]
    assert data.strengths.between(torch.tensor([4, 3]), torch.tensor([1, 2])).tolist() == [2, 1]


def test_labels_on_two_kinds_ask_which():
    both = shop()
    both.nodes["film"].data["label"] = torch.tensor([1, 0])
    with pytest.raises(DataError, match="label=film:label or label=user:label"):
        load(both)
    with pytest.warns(DataWarning, match="user: left out 'label', 'train_mask'"):
        assert load(Tables(both, label="film:label")).labels.tolist() == [1, 0, -1, -1, -1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.gpickle", pickle.dumps({}), "a pickle"),
        ("g.net", b"*Vertices 2", "a Pajek file"),
        ("g.bin", b"\0\1\2", "no format that is read"),
        ("g.mat", b"MATLAB 7.3".ljust(124) + b"\0\2IM".ljust(400), "version 7.3.*'-v7'"),
        ("g.mat", b"MATLAB 5", "as a Matlab file"),
        ("g.dgl", b"something else entirely", "dgl.save_graphs"),
    ],
)
def test_a_format_that_is_not_read_is_named(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        load(name)


def test_a_file_of_several_graphs_is_refused():
    with pytest.raises(DataError, match="holds 2 graphs"):
        load(saved(graph(), graph()))


def test_links_never_show_the_graph_before_it_changed():
    edges = np.random.default_rng(0).integers(30, size=(80, 2))
    marks = {"relation": edges[:, 0] % 2, "note": np.arange(80).astype(str)}
    clean = Dataset.from_arrays(labels=np.arange(30) % 2, edges=edges, edge_data=marks)
    assert replace(clean, graph=dgl.graph(([0], [1]), num_nodes=30)).links is None
    assert replace(clean, name="other").links is clean.links
    data = Corrupt("rewire:0.5")(Load(clean)()).dataset
    links = data.links
    assert pair_set(links.source, links.target).tolist() == pairs_of(data.graph).tolist()
    ends = np.column_stack([links.source, links.target])
    is_old = np.isin([pair_set(*pair[:, None])[0] for pair in ends], pairs_of(clean.graph))
    copied = np.array(links.columns["note"].to_pylist(), int)
    assert ends[is_old].tolist() == edges[copied[is_old]].tolist()
    assert links.relation.tolist() == marks["relation"][copied].tolist()
    assert 0.2 < (links.source < links.target)[~is_old].mean() < 0.8


def predictions_match(data=None):
    stored = read_table("out/predictions.csv").iloc[:, -1]
    return predict("out", data).iloc[:, -1].tolist() == pytest.approx(stored.tolist(), abs=1e-4)


@pytest.mark.parametrize(("key", "label"), [("party", "party"), ("y", "label")])
def test_a_run_predicts_by_the_keys_that_it_was_given(key, label):
    path = npz(**{"edges": EDGES, "x": FEATURES, "y": None, "cost": WEIGHTS} | {key: LABELS})
    run(Tables(path, label=label, weight="cost"), "gcn", settings={"epochs": 2}, out="out")
    assert predictions_match()
    assert predictions_match(path)
    for labels in (None, 0 * LABELS):
        assert predictions_match(npz(edges=EDGES, x=FEATURES, cost=WEIGHTS, y=labels))


def test_a_run_from_before_weights_were_read_predicts_without_them():
    old = Tables(npz(edges=EDGES, x=FEATURES, y=["NA", "bot"] * 3), real=["NA"])
    run(load(old), "gcn", settings={"epochs": 2, "evidence": "features"}, out="out")
    record = Path("out/result.json")
    as_released = {"format_version": 1, "source": {"data": "toy.npz", "root": None}}
    record.write_text(json.dumps(json.loads(record.read_text()) | as_released))
    path = npz(edges=EDGES, x=FEATURES, y=["NA", "bot"] * 3, edge_weight=WEIGHTS * [0, 1, 1, 1, 1])
    assert predictions_match()
    assert predictions_match(path)
