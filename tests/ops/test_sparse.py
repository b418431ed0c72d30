import subprocess
import sys

import dgl
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gsl.ops.overlap import adamic_adar
from dgl_gsl.ops.pairs import count_pairs, decode, graph_of
from dgl_gsl.ops.propagation import Adjacency, pagerank, with_self_loops
from dgl_gsl.ops.sparse import edge_dots, plain_edge_dots, plain_weighted_sum, weighted_sum
from tests import dense


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("implementation", [weighted_sum, plain_weighted_sum])
def test_weighted_sum_matches_the_dense_formula(implementation, idtype):
    graph = dense.awkward_graph(idtype)
    # As many samples as columns: the shape at which broadcasting mistakes are silent.
    x, weight = dense.leaf(dense.NODES, 3, 3), dense.leaf(graph.num_edges(), 3)
    weight.data[2] = 0
    expected = torch.stack([dense.adjacency(graph, weight[:, s]) @ x[:, s] for s in range(3)], 1)
    dense.assert_same_value_and_gradient(implementation(graph, x, weight), expected, (x, weight))


@pytest.mark.parametrize("implementation", [edge_dots, plain_edge_dots])
def test_edge_dots_match_the_dense_formula(implementation):
    x, y = dense.leaf(dense.NODES, 2, 4), dense.leaf(dense.NODES, 2, 4)
    expected = torch.einsum("jsf,isf->jis", x, y)[dense.SOURCE, dense.TARGET]
    ours = implementation(dense.awkward_graph(), x, y)
    dense.assert_same_value_and_gradient(ours, expected, (x, y))


@pytest.mark.parametrize("implementation", [weighted_sum, plain_weighted_sum])
def test_weighted_sum_starts_from_its_initial_value(implementation):
    graph = dense.awkward_graph()
    x, initial = dense.leaf(dense.NODES, 1, 3), dense.leaf(dense.NODES, 1, 3)
    weight = dense.leaf(graph.num_edges(), 1)
    expected = initial + (dense.adjacency(graph, weight[:, 0]) @ x[:, 0])[:, None]
    ours = implementation(graph, x, weight, initial)
    dense.assert_same_value_and_gradient(ours, expected, (x, weight, initial))


def test_pagerank_matches_the_dense_formula():
    graph = dense.awkward_graph()
    x, weight = dense.leaf(dense.NODES, 1, 3), dense.leaf(graph.num_edges(), 1, positive=True)
    z = x[:, 0]
    for _ in range(4):
        z = 0.8 * dense.normalised(dense.looped(graph, weight[:, 0])) @ z + 0.2 * x[:, 0]
    dense.assert_same_value_and_gradient(pagerank(graph, weight, x, 4, 0.2)[:, 0], z, (x, weight))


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
    assert torch.autograd.gradgradcheck(lambda x, w: weighted_sum(graph, x, w), inputs)


@given(st.integers(1, 300), st.integers(0, 900), st.booleans(), st.integers(0, 99))
def test_propagation_matches_the_dense_formula_on_any_graph(nodes, edges, weighted, seed):
    torch.manual_seed(seed)
    graph = dgl.graph(tuple(torch.randint(nodes, (2, edges))), num_nodes=nodes)
    x, weight = dense.leaf(nodes, 4), dense.leaf(edges, positive=True)
    used = weight if weighted else None
    ours = Adjacency(graph, used, like=x).propagate(x[:, None])[:, 0]
    expected = dense.normalised(dense.looped(graph, used)) @ x
    dense.assert_same_value_and_gradient(ours, expected, (x, weight))


def test_adding_self_loops_changes_nothing():
    graph = dense.awkward_graph()
    x, weight = dense.leaf(dense.NODES, 1, 2), dense.leaf(graph.num_edges(), positive=True)
    torch.testing.assert_close(
        Adjacency(*with_self_loops(graph, weight), like=x).propagate(x),
        Adjacency(graph, weight, like=x).propagate(x),
    )


def test_all_zero_weights_give_finite_values_and_gradients():
    graph = dense.awkward_graph()
    weight = torch.zeros(graph.num_edges(), requires_grad=True)
    x = torch.randn(dense.NODES, 1, 2)
    out = Adjacency(graph, weight, like=x).propagate(x)
    out.sum().backward()
    assert out.isfinite().all()
    assert weight.grad.isfinite().all()


def test_a_kernel_leaves_the_thread_count_alone():
    script = (
        "import torch; from dgl_gsl.ops.dropout import dropout; torch.set_num_threads(1);"
        "dropout(torch.ones(9), 0.5); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"
