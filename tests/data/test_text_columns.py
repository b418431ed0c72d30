"""Text reaches `Dataset.texts` by every way in, and ids reach no model."""

import hashlib
import uuid

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy.io import savemat

from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.data.sheets.loading import load_tables
from dgl_gsl.errors import DataError, DataWarning

pytestmark = pytest.mark.filterwarnings("error::dgl_gsl.errors.DataWarning")

COUNT = 200
RNG, ROWS = np.random.default_rng(0), np.arange(COUNT)
WORDS = ["ash", "birch", "cedar", "elm", "fir", "oak", "pine", "yew", "łoza", "松"]
LISTS = [RNG.choice(WORDS[:3], size, replace=False).tolist() for size in [2, 0, 1, 3] * 50]
TEXTS = {
    "bio": [" ".join(RNG.choice(WORDS, 6)) + ', "so".' if row else "" for row in ROWS],
    "name": [" ".join(RNG.choice(WORDS, 3)).title() for _ in ROWS],
    "trees": ["|".join(items) for items in LISTS],
}
EDGES = np.column_stack([ROWS[:-1], ROWS[1:]])
HASHES = [hashlib.md5(bytes(row)).hexdigest() for row in range(COUNT)]


def frames(**columns):
    nodes = pd.DataFrame({"id": ROWS, "label": ROWS % 2, **columns})
    return nodes, pd.DataFrame(EDGES, columns=["source", "target"])


def read(**columns):
    return load_tables(Tables(*frames(**columns)))


def networkx(**columns):
    graph = nx.path_graph(COUNT)
    for row in range(COUNT):
        graph.nodes[row].update(group=row % 2, **{key: x[row] for key, x in columns.items()})
    return graph


def written(suffix):
    nodes, edges = frames(**TEXTS)
    path, arrays = f"data.{suffix}", {"y": ROWS % 2, "edges": EDGES}
    if suffix == "npz":
        np.savez(path, **arrays, **TEXTS)
    elif suffix == "mat":
        savemat(path, arrays | {key: np.array(x, object) for key, x in TEXTS.items()})
    elif suffix in ("graphml", "gml"):
        getattr(nx, f"write_{suffix}")(networkx(**TEXTS), path)
        return Tables(path, label="group")
    elif suffix == "xlsx":
        with pd.ExcelWriter(path) as book:
            nodes.to_excel(book, sheet_name="nodes", index=False)
            edges.to_excel(book, sheet_name="edges", index=False)
    else:
        getattr(nodes, f"to_{suffix}")(path, index=False)
    return path


def cells_of(data):
    return {name: text.to_pylist() for name, text in data.texts.items()}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "graphml", "gml", "npz", "mat"])
def test_every_file_gives_the_same_text(suffix):
    data = load(written(suffix))
    assert cells_of(data) == TEXTS
    assert data.display_names.to_pylist() == TEXTS["name"]


@pytest.mark.parametrize("lists", [LISTS, [list(map(len, items)) for items in LISTS]])
def test_a_list_of_tokens_stays_in_one_cell(lists):
    expected = [str(list(map(str, items))).replace("'", '"') if items else "" for items in lists]
    assert cells_of(read(trees=lists)) == {"trees": expected}
    assert cells_of(load(Tables(networkx(trees=lists), label="group"))) == {"trees": expected}


def test_arrays_take_gaps_lists_and_any_kind_of_column():
    texts = {
        "arrow": pa.array(["a b", None, "c"]),
        "lists": [["a", "b"], [], {"d", "c"}],
        "pandas": pd.Series(["a b", None, "c"], dtype="string"),
        "plain": [b"a b", float("nan"), "c"],
    }
    expected = dict.fromkeys(texts, ["a b", "", "c"]) | {"lists": ["a|b", "", "c|d"]}  # noqa: RUF024
    assert cells_of(Dataset.from_arrays(labels=[0, 1, 0], texts=texts)) == expected
    with pytest.raises(DataError, match="data, bio: there are 2 values for 3 nodes"):
        Dataset.from_arrays(labels=[0, 1, 0], texts={"bio": ["a", "b"]})


def test_pygs_graphs_give_their_text():
    pyg = pytest.importorskip("torch_geometric.data")
    given = {"y": torch.tensor(ROWS % 2), "num_nodes": COUNT, "bio": TEXTS["bio"], "trees": LISTS}
    expected = {key: TEXTS[key] for key in ("bio", "trees")}
    assert cells_of(load(pyg.Data(edge_index=torch.tensor(EDGES.T), **given))) == expected

    mixed = pyg.HeteroData(user=given, film={"num_nodes": 2, "bio": ["A saga", "A farce"]})
    mixed["user", "rates", "film"].edge_index = torch.tensor([[0, 1], [0, 1]])
    assert cells_of(load(mixed)) == {
        "bio": ["A saga", "A farce", *TEXTS["bio"]],
        "trees": ["", "", *TEXTS["trees"]],
    }


def test_arrays_that_may_hold_the_labels_again_are_text_only_when_chosen():
    topics = np.array(["Neural networks", "Theory, and proofs"])[ROWS % 2]
    plain = np.array(["Neural networks", "Theory"])[ROWS % 2]
    np.savez("g.npz", y=ROWS % 2, edges=EDGES, label_text=topics, topic=plain, digest=HASHES)
    with pytest.warns(DataWarning) as heard:
        assert not load("g.npz").texts
    said = " ".join(str(warning.message) for warning in heard)
    assert "'digest' is left out, as it looks like ids" in said
    assert "left out 'label_text', 'topic'" in said
    chosen = load(Tables("g.npz", text=["topic", "digest"], ignore=["label_text"]))
    assert cells_of(chosen) == {"digest": HASHES, "topic": plain.tolist()}


IDS = {
    "facebook_id": RNG.lognormal(30, 3, COUNT).astype(int),
    "ownerID": RNG.choice(10_000, COUNT, replace=False),
    "account": RNG.integers(10**14, 10**15, COUNT),
    "ref": RNG.integers(10**9, 10**10, COUNT),
    "line": ROWS + 1,
    "signed": RNG.integers(-(2**63), 2**63 - 1, COUNT),
    "ticket": [f"{7 * row:06d}" for row in ROWS],
    "whole": [str(int(digest, 16) * 1001) for digest in HASHES],
    "shuffled": RNG.permutation(COUNT),
    "index": np.sort(RNG.choice(1000, COUNT, replace=False)),
    "token": [str(uuid.UUID(digest)) for digest in HASHES],
    "digest": HASHES,
    "alias": [f"user_{row}" for row in ROWS],
    "video": ["".join(RNG.choice(list("abcXYZ0123_"), 11)) for _ in ROWS],
}
AMOUNTS = {
    "created": RNG.integers(1.2e9, 1.7e9, COUNT),
    "seen": RNG.integers(1.2e12, 1.7e12, COUNT),
    "gdp": RNG.lognormal(23, 2, COUNT).astype(int),
    "budget": RNG.integers(10**6, 10**7, COUNT) * 10**6,
    "revenue": RNG.integers(10**12, 10**13, COUNT),
    "rank": RNG.permutation(COUNT),
    "paid": RNG.choice(10_000, COUNT, replace=False),
    "share": RNG.random(COUNT),
}


@pytest.mark.parametrize("is_file", [False, True])
def test_ids_are_left_out_and_said_to_be_and_amounts_stay(is_file):
    nodes, edges = frames(**IDS, **AMOUNTS, **TEXTS)
    nodes.to_csv("nodes.csv", index=False)
    data = load_tables(Tables("nodes.csv" if is_file else nodes, edges))
    by_kind = pd.DataFrame(data.reading["encodings"]).groupby("kind").header.agg(set)
    assert (by_kind["unused"], by_kind["number"]) == (set(IDS), set(AMOUNTS))
    assert set(data.texts) == set(TEXTS)
    (notice,) = data.notices
    assert "'account', 'alias', 'digest', 'facebook_id'" in notice
    assert "as it looks like ids. To use such a column, add --columns numeric=account" in notice


def test_what_looks_like_ids_is_used_when_named():
    nodes, edges = frames(line=IDS["line"], digest=HASHES)
    data = load(Tables(nodes, edges, numeric=["line"], text=["digest"]))
    assert (data.features[:, 0].tolist(), cells_of(data)) == ([*IDS["line"]], {"digest": HASHES})


def test_the_edges_ids_are_left_out_unless_a_run_has_settled_the_columns():
    nodes, edges = frames()
    ids = {"edge_id": IDS["ownerID"], "line": ROWS, "tx": HASHES}
    edges = edges.join(pd.DataFrame(ids | {"fee": AMOUNTS["paid"], "memo": TEXTS["bio"]}))
    data = load_tables(Tables(nodes, edges))
    assert list(data.links.columns) == ["fee", "memo"]
    assert "left out the columns 'edge_id', 'line', 'tx', as it looks like ids" in data.notices[0]
    assert "line" in load_tables(Tables(nodes, edges), data.reading).links.columns


def test_numbered_names_are_shown_and_not_learned():
    data = read(name=IDS["alias"])
    assert (data.display_names.to_pylist(), data.texts) == (IDS["alias"], {})


def test_codes_with_many_levels_are_tokens_and_no_amounts():
    codes = {
        "city_id": ROWS % 80 + 100,
        "device": [HASHES[row // 2] for row in ROWS],
        "groups": [f"{row % 70}|{row % 3}" if row % 4 == 0 else str(row % 70) for row in ROWS],
    }
    data = read(**codes, team_id=ROWS % 3)
    assert cells_of(data) == {key: list(map(str, x)) for key, x in codes.items()}
    assert set(data.features.unique().tolist()) == {0, 1}
