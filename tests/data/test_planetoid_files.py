import pickle
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from dgl_gsl.data import load
from dgl_gsl.errors import DataError


def write_planetoid(folder, stem="cora", protocol=2, **changes):
    """Six nodes. The test ids are not sorted and skip node 4, as CiteSeer's do."""
    classes = np.eye(2, dtype=np.int32)
    parts = {
        "allx": sp.csr_matrix([[1.0], [2.0], [3.0]]),
        "ally": classes[[0, 1, 0]],
        "y": classes[[0, 1]],
        "tx": sp.csr_matrix([[6.0], [4.0]]),
        "ty": classes[[0, 1]],
        "graph": defaultdict(list, {0: [1, 1], 1: [0], 3: [3], 4: [5], 5: [4]}),
    }
    Path(folder).mkdir(parents=True)
    for part, content in (parts | changes).items():
        Path(folder, f"ind.{stem}.{part}").write_bytes(pickle.dumps(content, protocol))
    Path(folder, f"ind.{stem}.test.index").write_text("5\n3\n")


@pytest.mark.parametrize(
    ("folder", "stem", "protocol"),
    [
        ("", "cora", 2),
        ("planetoid", "cora", 3),
        ("cora", "cora", 4),
        ("cora_v2_d697a464", "cora_v2", 2),
    ],
)
def test_files_are_found_and_put_in_node_order(folder, stem, protocol, pairs_in):
    write_planetoid(Path("root", folder), stem, protocol)
    before = set(Path("root").rglob("*"))
    data = load("cora", "root")
    assert data.features.flatten().tolist() == [1, 2, 3, 4, 0, 6]
    assert data.labels.tolist() == [0, 1, 0, 1, -1, 0]
    assert pairs_in(data) == [(0, 1), (4, 5)]
    masks = vars(data.splits[0]).values()
    assert [mask.nonzero().flatten().tolist() for mask in masks] == [[0, 1], [2], [3, 5]]
    assert set(Path("root").rglob("*")) == before


def test_a_download_goes_to_the_home_folder_once(server):
    write_planetoid("source", "cora_v2")
    server.files["/dataset/cora_v2.zip"] = Path(
        shutil.make_archive("z", "zip", "source")
    ).read_bytes()
    assert load("cora").fingerprint() == load("cora").fingerprint()
    assert len(server.requests) == 1
    assert Path("home/datasets/cora/ind.cora_v2.graph").is_file()


def test_a_pickle_cannot_run_code():
    class MakesAFile:
        def __reduce__(self):
            return open, ("marker", "w")

    write_planetoid("root", graph=MakesAFile())
    with pytest.raises(DataError, match=r"ind\.cora\.graph.*open, which is not plain data"):
        load("cora", "root")
    assert not Path("marker").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ty": np.eye(3, 2)}, r"cora\.ty: the shape is \[3, 2\]"),
        ({"graph": {0: [9]}}, r"cora\.graph, row 0: node id 9"),
        ({"graph": [1, 2]}, "no dict of neighbour lists"),
        ({"allx": {}}, r"cora\.allx: the values have type"),
    ],
)
def test_files_that_disagree(changes, message):
    write_planetoid("root", **changes)
    with pytest.raises(DataError, match=message):
        load("cora", "root")


def test_a_truncated_or_missing_file_is_named(server):
    write_planetoid("root")
    path = Path("root/ind.cora.tx")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match=r"ind\.cora\.tx cannot be read"):
        load("cora", "root")
    path.unlink()
    with pytest.raises(DataError, match=r"ind\.cora\.tx is missing"):
        load("cora", "root")
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "shape", "pairs", "train", "unlabelled"),
    [("cora", (2708, 1433), 5278, 140, 0), ("citeseer", (3327, 3703), 4552, 120, 15)],
)
def test_the_public_graphs(shared_data, name, shape, pairs, train, unlabelled):
    data = load(name, shared_data)
    source, target = data.graph.edges()
    assert (data.features.shape, len(source)) == (shape, 2 * pairs)
    assert [int(mask.sum()) for mask in vars(data.splits[0]).values()] == [train, 500, 1000]
    assert (data.labels < 0).sum() == unlabelled
    # Test rows in the wrong order would bring this down to chance.
    agree = data.labels[source] == data.labels[target]
    assert agree[data.splits[0].test[source]].float().mean() > 0.7
