import subprocess
import sys
import weakref

import dgl
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gsl._cpu.formats import COO
from dgl_gsl.ops.overlap import adamic_adar
from dgl_gsl.ops.pairs import count_pairs, decode, graph_of
from dgl_gsl.ops.propagation import adjacency_of, with_self_loops
from dgl_gsl.ops.sparse import SparseMatrix, entry_dots
from tests import dense


def awkward_pattern(mirrored):
    return COO(dense.TARGET, dense.SOURCE, (dense.NODES, dense.NODES), mirrored)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("width", [1, 3, 64, 70])
@pytest.mark.parametrize(("of_x", "of_values", "of_initial"), [(3, 3, 3), (1, 3, 1), (3, 1, 3)])
def test_the_product_matches_the_dense_formula(mirrored, width, of_x, of_values, of_initial):
    # As many samples as columns is the shape at which broadcasting mistakes are silent.
    x, initial = dense.leaf(dense.NODES, of_x, width), dense.leaf(dense.NODES, of_initial, width)
    values = dense.leaf(len(dense.SOURCE), of_values)
    values.data[2] = 0
    a = torch.stack([dense.adjacency(dense.awkward_graph(), v) for v in values.T])
    expected = initial + ((a + a.mT if mirrored else a) @ x.transpose(0, 1)).transpose(0, 1)
    ours = SparseMatrix(awkward_pattern(mirrored), values).times(x, initial)
    dense.assert_same_value_and_gradient(ours, expected, (x, values, initial))


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("of_x", "width"), [(2, 1), (2, 4), (1, 1), (1, 130)])
def test_entry_dots_match_the_dense_formula(mirrored, of_x, width):
    x, y = dense.leaf(dense.NODES, of_x, width), dense.leaf(dense.NODES, 2, width)
    every = torch.einsum("jsf,isf->jis", x.expand_as(y), y)
    expected = (every + every.transpose(0, 1) if mirrored else every)[dense.SOURCE, dense.TARGET]
    ours = entry_dots(awkward_pattern(mirrored), x, y)
    dense.assert_same_value_and_gradient(ours, expected, (x, y))


def test_inputs_too_large_for_the_cache_match_the_dense_formula():
    graph = dgl.rand_graph(2100, 9000)
    x, weight = dense.leaf(2100, 1, 256), dense.leaf(9000, positive=True)
    expected = dense.looped(graph, weight) @ x[:, 0]
    ours = adjacency_of(graph, weight, like=x).multiply(x)[:, 0]
    dense.assert_same_value_and_gradient(ours, expected, (x, weight))


def test_what_is_known_of_a_graph_follows_its_changes():
    graph, x = dgl.graph(([0], [1]), num_nodes=3), dense.leaf(3, 1, 2)
    with torch.inference_mode():
        adjacency_of(graph, None, like=x).propagate(x)
    for _ in range(2):
        ours = adjacency_of(graph, None, like=x).propagate(x)[:, 0]
        expected = dense.normalised(dense.looped(graph)) @ x[:, 0]
        dense.assert_same_value_and_gradient(ours, expected, [x])
        graph.add_edges([1], [2])


def test_what_is_known_of_a_graph_is_freed_with_it():
    graph = dense.awkward_graph()
    known = weakref.ref(adjacency_of(graph, None, like=torch.ones(1)))
    assert known() is adjacency_of(graph, None, like=torch.ones(1))
    del graph
    assert known() is None


def test_pagerank_matches_the_dense_formula():
    graph = dense.awkward_graph()
    x, weight = dense.leaf(dense.NODES, 1, 3), dense.leaf(graph.num_edges(), 1, positive=True)
    z = x[:, 0]
    for _ in range(4):
        z = 0.8 * dense.normalised(dense.looped(graph, weight[:, 0])) @ z + 0.2 * x[:, 0]
    dense.assert_same_value_and_gradient(
        adjacency_of(graph, weight, x).pagerank(x, 4, 0.2)[:, 0], z, (x, weight)
    )


@pytest.mark.parametrize(("density", "tolerance"), [(0.05, 1e-9), (0.6, 0.4)])
def test_adamic_adar_is_exact_below_the_hub_bound_and_close_above(density, tolerance):
    every_pair = np.arange(count_pairs(400))
    linked = every_pair[np.random.default_rng(0).random(len(every_pair)) < density]
    weights = torch.rand(len(linked), dtype=torch.float64)
    a = dense.adjacency(graph_of(linked, 400), weights.repeat(2))
    expected = (a / (2 + a.sum(dim=0)).log() @ a)[decode(every_pair[::97])]
    ours = adamic_adar(linked, weights, 400, every_pair[::97])
    torch.testing.assert_close(ours, expected, rtol=tolerance, atol=0)


def test_second_derivatives_are_right():
    graph = dense.awkward_graph()
    inputs = dense.leaf(dense.NODES, 1, 2), dense.leaf(graph.num_edges(), 1)
    assert torch.autograd.gradgradcheck(lambda x, w: adjacency_of(graph, w, x).multiply(x), inputs)


@given(st.integers(1, 300), st.integers(0, 900), st.booleans(), st.integers(0, 99))
def test_propagation_matches_the_dense_formula_on_any_graph(nodes, edges, weighted, seed):
    torch.manual_seed(seed)
    graph = dgl.graph(tuple(torch.randint(nodes, (2, edges))), num_nodes=nodes)
    x, weight = dense.leaf(nodes, 4), dense.leaf(edges, positive=True)
    used = weight if weighted else None
    ours = adjacency_of(graph, used, like=x).propagate(x[:, None])[:, 0]
    expected = dense.normalised(dense.looped(graph, used)) @ x
    dense.assert_same_value_and_gradient(ours, expected, (x, weight))


def test_adding_self_loops_changes_nothing():
    graph = dense.awkward_graph()
    x, weight = dense.leaf(dense.NODES, 1, 2), dense.leaf(graph.num_edges(), positive=True)
    torch.testing.assert_close(
        adjacency_of(*with_self_loops(graph, weight), like=x).propagate(x),
        adjacency_of(graph, weight, like=x).propagate(x),
    )


def test_all_zero_weights_give_finite_values_and_gradients():
    graph = dense.awkward_graph()
    weight = torch.zeros(graph.num_edges(), requires_grad=True)
    x = torch.randn(dense.NODES, 1, 2)
    out = adjacency_of(graph, weight, like=x).propagate(x)
    out.sum().backward()
    assert out.isfinite().all()
    assert weight.grad.isfinite().all()


def test_a_kernel_leaves_the_thread_count_alone():
    script = (
        "import torch; from dgl_gsl.ops.dropout import dropout; torch.set_num_threads(1);"
        "dropout(torch.ones(9), 0.5); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"
