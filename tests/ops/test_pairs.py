from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gsl.ops import neighbours
from dgl_gsl.ops.pairs import count_pairs, decode, encode, pair_set, sample_free_pairs
from tests import dense


@given(st.integers(0, 2**31 - 2), st.integers(1, 2**31 - 1))
def test_keys_round_trip_for_any_int32_ids(u, v):
    ends = np.array([[min(u, v - 1), 0, v - 1], [v, v, v]], dtype=np.int32)
    np.testing.assert_array_equal(decode(encode(ends[1], ends[0])), ends)


@given(st.integers(2, 12), st.data())
def test_free_pairs_are_new_and_distinct(nodes, data):
    total = count_pairs(nodes)
    taken = data.draw(st.sets(st.integers(0, total - 1)))
    count = data.draw(st.integers(0, total - len(taken)))
    keys = np.array(sorted(taken), dtype=np.int64)
    drawn = set(sample_free_pairs(nodes, keys, count, np.random.default_rng(0)))
    assert len(drawn) == count
    assert drawn <= set(range(total)) - taken


def test_free_pairs_are_uniform():
    rng, taken = np.random.default_rng(0), np.array([0, 1, 5, 9])
    counts = Counter(key for _ in range(3000) for key in sample_free_pairs(5, taken, 2, rng))
    assert list(counts.values()) == pytest.approx([1000] * 6, rel=0.1)


def exact_pairs(x, k):
    similarity = (dense.unit(x) @ dense.unit(x).T).fill_diagonal_(-2)
    return pair_set(np.arange(len(x)).repeat(k), similarity.topk(k).indices.flatten().numpy())


def test_neighbours_match_the_dense_search_and_skip_zero_rows():
    x = torch.randn(600, 8)
    found = neighbours.neighbour_pairs(torch.cat([x, torch.zeros(5, 8)]), 3)
    np.testing.assert_array_equal(found, exact_pairs(x, 3))


def test_the_approximate_search_finds_most_neighbours(monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_UP_TO_ROWS", 100)
    x = torch.randn(3000, 8)
    assert np.isin(exact_pairs(x, 3), neighbours.neighbour_pairs(x, 3)).mean() > 0.9
