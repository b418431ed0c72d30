from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dgl_gsl.data import load
from dgl_gsl.errors import DataError

NAN = float("nan")
ARRAYS = {
    "node_features": np.array([[1.0, 2], [0, 0], [3, 4], [5, 6], [7, 8]]),
    "node_labels": np.array([0, 1, 0, 2, -1]),
    "edges": np.array([[0, 1], [1, 0], [0, 1], [2, 2], [3, 1]]),
    "train_masks": np.array([[1, 1, 0, 0, 1]], dtype=bool),
    "val_masks": np.array([[0, 0, 1, 0, 0]], dtype=bool),
    "test_masks": np.array([[0, 0, 0, 1, 0]], dtype=bool),
}
NO_MASKS = dict.fromkeys(("train_masks", "val_masks", "test_masks"))


def save(**changes):
    np.savez("toy.npz", **{k: v for k, v in (ARRAYS | changes).items() if v is not None})
    return Path("toy.npz")


def csr_parts(prefix, dense):
    matrix = sp.csr_matrix(dense)
    return {prefix + part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


def csr_changes(adj="adj_", attr="attr_"):
    adjacency = np.zeros((5, 5))
    adjacency[tuple(ARRAYS["edges"].T)] = 2
    dropped = {"edges": None, "node_features": None}
    return dropped | csr_parts(adj, adjacency) | csr_parts(attr, ARRAYS["node_features"])


def test_an_untidy_file_gives_a_tidy_dataset(pairs_in):
    data = load(save())
    assert (data.name, data.num_nodes, data.metric) == ("toy", 5, "accuracy")
    assert pairs_in(data) == [(0, 1), (1, 3)]
    assert data.graph.idtype == torch.int64
    assert data.features.dtype == torch.float32
    assert data.features.tolist() == ARRAYS["node_features"].tolist()
    assert data.labels.tolist() == [0, 1, 0, 2, -1]
    assert data.splits[0].train.tolist() == [True, True, False, False, False]


SAME_DATA = {
    "float ids": {"edges": ARRAYS["edges"].astype(np.float32)},
    "uint8 ids": {"edges": ARRAYS["edges"].astype(np.uint8)},
    "uint64 ids": {"edges": ARRAYS["edges"].astype(np.uint64)},
    "big-endian": {
        "edges": ARRAYS["edges"].astype(">i8"),
        "node_features": ARRAYS["node_features"].astype(">f4"),
    },
    "column-major": {"node_features": np.asfortranarray(ARRAYS["node_features"])},
    "edges in columns": {"edges": ARRAYS["edges"].T},
    "two edges in edge_index": {"edges": None, "edge_index": [[0, 3], [1, 1]]},
    "aliases": {
        "node_features": None,
        "X": ARRAYS["node_features"],
        "node_labels": None,
        "y": ARRAYS["node_labels"],
    },
    "NaN label": {"node_labels": [0, 1, 0, 2, NAN]},
    "label column": {"node_labels": ARRAYS["node_labels"][:, None].astype(np.int8)},
    "text labels": {"node_labels": ["a", "b", "a", "c", ""]},
    "flat 0/1 mask": {"train_masks": None, "train_mask": [1, 1, 0, 0, 0]},
    "mask in a column": {"val_masks": None, "valid_mask": ARRAYS["val_masks"].T},
    "unrelated keys": {"clean_edges": [[0, 99]], "idx_to_node": {"a": 1}, "class_names": {0: "a"}},
    "CSR": csr_changes(),
    "CSR, dotted keys": csr_changes("adj_matrix.", "attr_matrix."),
}


@pytest.mark.parametrize("changes", SAME_DATA.values(), ids=SAME_DATA)
def test_other_spellings_give_the_same_data(changes):
    assert load(save(**changes)).fingerprint() == load(save()).fingerprint()


@pytest.mark.parametrize("edges", [None, [], np.empty((0, 2))])
def test_only_labels_are_needed(edges):
    data = load(save(edges=edges, node_features=None, clean_edges=[[0, 1]], **NO_MASKS))
    assert (data.graph.num_nodes(), data.graph.num_edges()) == (5, 0)
    assert (data.features, data.splits) == (None, ())


@pytest.mark.parametrize(
    ("labels", "names", "expected", "expected_names"),
    [
        ([5, 1000000, 1, 5, -1], None, [1, 2, 0, 1, -1], ("1", "5", "1000000")),
        ([b"dog", b"cat", b"dog", b"dog", b""], None, [1, 0, 1, 1, -1], ("cat", "dog")),
        ([True, False, True, True, False], None, [1, 0, 1, 1, 0], ("0", "1")),
        ([0, 2, 0, 2, -1], ["a", "b", "c"], [0, 2, 0, 2, -1], ("a", "b", "c")),
        ([1, 2, 1, 2, -1], ["a", "b"], [0, 1, 0, 1, -1], ("a", "b")),
    ],
)
def test_classes_are_numbered_and_named(labels, names, expected, expected_names):
    data = load(save(node_labels=labels, class_names=names))
    assert (data.labels.tolist(), data.class_names) == (expected, expected_names)


def test_multi_label_targets():
    data = load(save(node_labels=[[0, 1], [1, NAN], [1, 1], [0, -1], [NAN, NAN]]))
    assert (data.multilabel, data.num_classes, data.metric) == (True, 2, "rocauc")
    assert data.labels.dtype == torch.float32
    assert data.labels.nan_to_num(9).tolist() == [[0, 1], [1, 9], [1, 1], [0, 9], [9, 9]]
    assert data.splits[0].train.tolist() == [True, True, False, False, False]


def test_a_file_can_declare_its_metric():
    assert load(save(metric="f1")).metric == "f1"


def test_one_mask_serves_all_splits_and_absent_masks_are_empty():
    data = load(save(train_masks=np.eye(2, 5), val_masks=None))
    assert [split.train.nonzero().item() for split in data.splits] == [0, 1]
    assert [split.test.nonzero().item() for split in data.splits] == [3, 3]
    assert not data.splits[1].val.any()


BAD = {
    "'edges', row 1: node id -1 is out of range": {"edges": [[0, 1], [-1, 2]]},
    "'edges', row 0: node id 5 is out of range": {"edges": [[0, 5]]},
    "'edges', row 0, column 1: 1.5 is not": {"edges": [[0, 1.5]]},
    "'edges', row 0, column 0: nan is not": {"edges": [[NAN, 1]]},
    "18446744073709551615 is not": {"edges": np.array([[0, 2**64 - 1]], dtype=np.uint64)},
    "'edges': the shape is [1, 3]": {"edges": [[0, 1, 2]]},
    "'edges': the values have type": {"edges": [["a", "b"]]},
    "'node_features', row 4, column 0: nan": {"node_features": [[0], [0], [0], [0], [NAN]]},
    "row 0, column 0: 1e+60 is too large for float32": {"node_features": np.full((5, 1), 1e60)},
    "'node_features': the shape is [4, 2], but there are 5": {"node_features": np.ones((4, 2))},
    "'node_features': it holds pickled": {"node_features": np.full((5, 1), None)},
    "'node_labels', row 2: -2 is not a label": {"node_labels": [0, 1, -2, 0, 0]},
    "'node_labels', row 1: inf is not": {"node_labels": [0, np.inf, 1, 0, 0]},
    "'node_labels', row 0, column 0: 2 is not a target": {"node_labels": np.full((5, 2), 2)},
    "'node_labels': the shape is []": {"node_labels": 3},
    "at least two classes": {"node_labels": [1, 1, 1, 1, -1]},
    "2 class names do not fit 3 classes": {"class_names": ["a", "b"]},
    "Did you mean 'node_labels'": {"node_labels": None, "node_lables": [0] * 5},
    "Did you mean 'node_features'": {"node_features": None, "feature_matrix": np.eye(5)},
    "Did you mean 'edges'": {"edges": None, "adj_list": np.eye(5)},
    "Did you mean 'train_masks'": NO_MASKS | {"training": [0, 1]},
    "Did you mean 'test_masks'": {"test_masks": None, "tset_masks": [0] * 5},
    "Did you mean 'accuracy'": {"metric": "acuracy"},
    "split 0: train and test overlap in 1 of the nodes, first at node 1": {
        "test_masks": [0, 1, 0, 0, 0]
    },
    "like a list of node ids": {"train_masks": [0, 1, 2, 3, 4]},
    "'train_masks': the shape is [2]": {"train_masks": [0, 1]},
    "2 masks, but 3 splits": {"train_masks": np.eye(3, 5), "val_masks": np.zeros((2, 5))},
    "no training mask": {"train_masks": None},
    "no training node has a label": {"train_masks": [0, 0, 0, 0, 1]},
    "'adj_indptr' is missing": csr_changes() | {"adj_indptr": None},
    "'adj_*': the parts do not make a CSR": csr_changes() | {"adj_indices": [1, 0, 2, 99]},
    "'attr_*': the parts do not make a CSR": csr_changes() | {"attr_indptr": [0, 6, 2, 4, 6, 8]},
    "Give a square matrix": csr_changes() | csr_parts("adj_", np.eye(4)),
    "GB of memory": csr_changes() | {"attr_shape": [5, 10**13]},
    "'attr_*', row 0, column 0: 1e+60 is too large": csr_changes()
    | {"attr_data": np.full(8, 1e60)},
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("message", BAD)
def test_bad_input_gives_one_error_that_names_the_place(message):
    with pytest.raises(DataError, match=r"^toy\.npz") as error:
        load(save(**BAD[message]))
    assert message in str(error.value)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-30], lambda b: b"a,b\n1,2\n", lambda b: b[:220] + b"?" + b[221:]],
    ids=["empty", "truncated", "text", "flipped byte"],
)
def test_damaged_files(damage):
    path = save()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=r"toy\.npz cannot be read"):
        load(path)


@pytest.mark.parametrize(
    ("path", "sizes"),
    [
        ("heterophilous/minesweeper.npz", (10_000, 39_402, 2, 10)),
        ("gnn_benchmark/amazon_electronics_photo.npz", (7650, 119_081, 8, 0)),
        ("prognn/cora.npz", (2708, 5278, 7, 0)),
        ("prognn/polblogs.npz", (1490, 16_715, 2, 0)),
    ],
)
def test_public_files_have_their_published_sizes(shared_data, path, sizes):
    data = load(shared_data / path)
    assert (data.num_nodes, data.graph.num_edges() / 2, data.num_classes, len(data.splits)) == sizes
