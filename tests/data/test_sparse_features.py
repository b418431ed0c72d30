"""Features that are wide, mostly zero and large are held sparse, however they were stored."""

from dataclasses import replace
from pathlib import Path

import dgl
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.io import savemat

from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.data.first_formats import as_first_read
from dgl_gsl.data.npz import write_npz
from dgl_gsl.errors import DataError

COUNT = 40
LABELS, EDGES = np.arange(COUNT) % 2, np.column_stack([np.arange(39), np.arange(39) + 1])


def words(width, count=COUNT):
    rng = np.random.default_rng(0)
    places = np.arange(5 * count) // 5, rng.integers(width, size=5 * count)
    return sp.csr_array((rng.integers(1, 9, 5 * count), places), (count, width))


def built(features):
    return Dataset.from_arrays(labels=LABELS, edges=EDGES, features=features)


def saved(matrix, prefix="attr_"):
    parts = {prefix + x: getattr(matrix, x) for x in ("data", "indices", "indptr", "shape")}
    np.savez("g.npz", labels=LABELS, edges=EDGES, **parts)
    return "g.npz"


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr("dgl_gsl.data.matrices.MOST_DENSE_ENTRIES", 1000)


def test_a_huge_matrix_is_never_made_dense(machine_memory):
    machine_memory(5 * 10**8)  # as float32 it would take 640 MB
    matrix = words(4_000_000)
    entries = matrix.tocoo()
    places = np.stack([entries.row, entries.col])
    tensor = torch.sparse_coo_tensor(places, entries.data, matrix.shape, check_invariants=True)
    savemat("g.mat", {"X": matrix, "y": LABELS, "edges": EDGES})
    first = built(matrix)
    write_npz(first, Path("again.npz"))
    sources = "g.mat", "again.npz", built(tensor), built(entries), built(sp.csc_matrix(matrix))
    for data in (first, load(saved(matrix)), load(saved(matrix, "x_")), *map(load, sources)):
        assert (data.features, data.num_features) == (None, 4_000_000)
        assert isinstance(data.sparse_features, sp.csr_array)
        assert data.sparse_features.dtype == np.float32
        assert (data.sparse_features != matrix).nnz == 0
        assert data.fingerprint() == first.fingerprint()
    assert Dataset.from_arrays(features=tensor).num_nodes == COUNT


def test_a_small_matrix_is_dense():
    data = load(saved(words(3000)))
    assert data.sparse_features is None
    assert data.features.tolist() == words(3000).toarray().tolist()


def test_the_content_decides_and_not_the_storage(small_is_large):
    assert built(words(2000).toarray()).fingerprint() == built(words(2000)).fingerprint()
    assert built(words(2000).toarray()).features is None
    assert built(words(500)).sparse_features is None
    assert built(sp.csr_array(np.ones((COUNT, 2000)))).sparse_features is None


def test_the_fingerprint_follows_values_and_places_and_the_callers_matrix_stays(small_is_large):
    matrix = words(2000).astype(np.float32)
    moved, wider = matrix[:, ::-1], sp.hstack([matrix, sp.csr_array((COUNT, 1))])
    assert len({built(x).fingerprint() for x in (None, matrix, matrix * 2, moved, wider)}) == 5
    matrix.data[0] = 0
    assert built(matrix).fingerprint() == built(matrix.toarray()).fingerprint()
    assert matrix.data[0] == 0


@pytest.mark.parametrize(("value", "fault"), [(np.nan, "not finite"), (1e39, "too large")])
def test_a_bad_entry_is_named(small_is_large, value, fault):
    matrix = words(2000).astype(float).tolil()
    matrix[7, 1234] = value
    with pytest.raises(DataError, match=f"row 7, column 1234: .* is {fault}"):
        built(matrix)


def test_several_keys_and_kinds_lie_side_by_side(small_is_large):
    savemat("g.mat", {"words": words(2000), "age": LABELS + 20, "y": LABELS, "edges": EDGES})
    data = load(Tables("g.mat", features=["age", "words"]))
    expected = np.column_stack([LABELS + 20, words(2000).toarray()])
    assert np.array_equal(data.sparse_features.toarray(), expected)

    graph = dgl.heterograph({("a", "to", "b"): ([0, 2], [0, COUNT - 1])})
    graph.nodes["a"].data["feat"] = torch.ones(3, 2)
    graph.nodes["b"].data["feat"] = torch.tensor(words(2000).toarray())
    expected = sp.block_diag([np.ones((3, 2)), words(2000)]).toarray()
    assert np.array_equal(load(graph).sparse_features.toarray(), expected)


def test_runs_of_the_first_formats_had_them_dense(small_is_large):
    data = built(words(2000))
    dense = torch.tensor(words(2000).toarray(), dtype=torch.float32)
    then = replace(data, features=dense, sparse_features=None).fingerprint()
    for source in (data, saved(words(2000))):
        assert as_first_read(source, ["0", "1"]).fingerprint() == then
