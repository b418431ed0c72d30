import os
import subprocess
import sys
import weakref

import dgl
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_gsl import accelerate
from dgl_gsl.ops.overlap import adamic_adar
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import count_pairs, decode, encode, graph_of, pair_set
from dgl_gsl.ops.propagation import adjacency_of, with_self_loops
from dgl_gsl.ops.sparse import sddmm, spmm
from dgl_gsl.ops.subgraphs import node_subgraph
from tests import dense

PAIRS = pair_set(dense.SOURCE, dense.TARGET)


def by_sample(matrices, x):
    return (torch.stack(matrices) @ x.transpose(0, 1)).transpose(0, 1)


# As many samples as columns is the shape at which broadcasting mistakes are silent.
@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("width", [1, 3, 64, 70])
@pytest.mark.parametrize(("of_x", "of_weight"), [(3, 3), (1, 3), (3, 1), (3, 0)])
def test_spmm_matches_the_dense_formula(width, of_x, of_weight):
    graph, x = dense.awkward_graph(), dense.leaf(dense.NODES, of_x, width)
    weight = dense.leaf(graph.num_edges(), of_weight)
    weight.data[2] = 0
    expected = by_sample(
        [dense.adjacency(graph, w) for w in weight.T] or [dense.adjacency(graph)], x
    )
    ours = spmm(graph, x, weight if of_weight else None)
    dense.assert_same_value_and_gradient(ours, expected, (x, weight))


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("width", [1, 3, 64, 70])
@pytest.mark.parametrize(("of_x", "of_weight", "of_plus"), [(3, 3, 3), (1, 3, 1), (3, 1, 3)])
@pytest.mark.parametrize("method", ["multiply", "propagate", "neighbour_mean"])
def test_a_graph_of_pairs_matches_the_dense_formula(method, width, of_x, of_weight, of_plus):
    x, plus = (dense.leaf(dense.NODES, samples, width) for samples in (of_x, of_plus))
    weights, eye = dense.leaf(len(PAIRS), of_weight, positive=True), torch.eye(dense.NODES)
    formula = {
        "multiply": lambda a: a + eye,
        "propagate": lambda a: dense.normalised(a + eye),
        "neighbour_mean": lambda a: a / a.sum(dim=1, keepdim=True).clamp(min=1),
    }[method]
    graph = graph_of(PAIRS, dense.NODES)
    expected = plus + by_sample(
        [formula(dense.adjacency(graph, w.repeat(2))) for w in weights.T], x
    )
    ours = getattr(PairGraph(PAIRS, dense.NODES).adjacency(weights), method)(x, plus)
    dense.assert_same_value_and_gradient(ours, expected, (x, weights, plus))


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize(("of_x", "width"), [(2, 1), (2, 4), (1, 1), (1, 130)])
def test_sddmm_matches_the_dense_formula(of_x, width):
    x, y = dense.leaf(dense.NODES, of_x, width), dense.leaf(dense.NODES, 2, width)
    expected = torch.einsum("jsf,isf->jis", x.expand_as(y), y)[dense.SOURCE, dense.TARGET]
    dense.assert_same_value_and_gradient(sddmm(dense.awkward_graph(), x, y), expected, (x, y))


@pytest.mark.usefixtures("each_path")
def test_a_subgraph_of_pairs_has_each_pair_among_its_nodes_once():
    keys, nodes = np.arange(count_pairs(30))[::3], torch.randperm(30)[:12]
    part, chosen = PairGraph(keys, 30).among(nodes)
    np.testing.assert_array_equal(
        encode(*(nodes[ends] for ends in decode(part.keys))), keys[chosen]
    )
    expected = dense.adjacency(graph_of(keys, 30))[nodes][:, nodes]
    assert dense.adjacency(graph_of(part.keys, 12)).equal(expected)
    assert dense.adjacency(node_subgraph(graph_of(keys, 30, loops=True), nodes)).equal(expected)


def test_the_neighbour_lists_do_not_depend_on_the_accelerator():
    pairs = PairGraph(np.arange(count_pairs(30))[::3], 31)
    with accelerate(False):
        expected = pairs.neighbour_lists()
    with accelerate(True):
        np.testing.assert_equal(pairs.neighbour_lists(), expected)


def test_inputs_too_large_for_the_cache_match_the_dense_formula():
    graph = dgl.rand_graph(2100, 9000)
    x, weight = dense.leaf(2100, 1, 256), dense.leaf(9000, positive=True)
    expected = dense.looped(graph, weight) @ x[:, 0]
    ours = adjacency_of(graph, weight, like=x).multiply(x)[:, 0]
    dense.assert_same_value_and_gradient(ours, expected, (x, weight))


@pytest.mark.usefixtures("each_path")
def test_what_is_known_of_a_graph_follows_its_changes():
    graph, x = dgl.graph(([0], [1]), num_nodes=3), dense.leaf(3, 1, 2)
    with torch.inference_mode():
        adjacency_of(graph, None, like=x).propagate(x)
    for _ in range(2):
        ours = adjacency_of(graph, None, like=x).propagate(x)[:, 0]
        expected = dense.normalised(dense.looped(graph)) @ x[:, 0]
        dense.assert_same_value_and_gradient(ours, expected, [x])
        graph.add_edges([1], [2])


@accelerate(True)
def test_what_is_known_of_a_graph_is_freed_with_it():
    graph = dense.awkward_graph()
    known = weakref.ref(adjacency_of(graph, None, like=torch.ones(1)))
    assert known() is adjacency_of(graph, None, like=torch.ones(1))
    del graph
    assert known() is None


@pytest.mark.usefixtures("each_path")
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
@pytest.mark.usefixtures("each_path")
def test_adamic_adar_is_exact_below_the_hub_bound_and_close_above(density, tolerance):
    every_pair = np.arange(count_pairs(400))
    linked = every_pair[np.random.default_rng(0).random(len(every_pair)) < density]
    weights = torch.rand(len(linked), dtype=torch.float64)
    a = dense.adjacency(graph_of(linked, 400), weights.repeat(2))
    expected = (a / (2 + a.sum(dim=0)).log() @ a)[decode(every_pair[::97])]
    ours = adamic_adar(linked, weights, 400, every_pair[::97])
    torch.testing.assert_close(ours, expected, rtol=tolerance, atol=0)


def test_adamic_adar_estimates_hubs_alike_with_and_without_the_accelerator():
    linked = np.flatnonzero(np.random.default_rng(0).random(count_pairs(400)) < 0.6)
    given = linked, torch.rand(len(linked), dtype=torch.float64), 400, np.arange(0, 70_000, 97)
    with accelerate(False):
        expected = adamic_adar(*given)
    with accelerate(True):
        torch.testing.assert_close(adamic_adar(*given), expected)


@pytest.mark.usefixtures("each_path")
def test_second_derivatives_are_right():
    graph, x = dense.awkward_graph(), dense.leaf(dense.NODES, 1, 2)
    products = {
        graph.num_edges(): lambda x, w: adjacency_of(graph, w, x).propagate(x),
        len(PAIRS): lambda x, w: PairGraph(PAIRS, dense.NODES).adjacency(w).propagate(x),
    }
    for count, product in products.items():
        assert torch.autograd.gradgradcheck(product, (x, dense.leaf(count, 2, positive=True)))


@given(st.integers(1, 300), st.integers(0, 900), st.booleans(), st.booleans(), st.integers(0, 99))
def test_propagation_matches_the_dense_formula_on_any_graph(nodes, edges, weighted, fast, seed):
    torch.manual_seed(seed)
    graph = dgl.graph(tuple(torch.randint(nodes, (2, edges))), num_nodes=nodes)
    x, weight = dense.leaf(nodes, 4), dense.leaf(edges, positive=True)
    used = weight if weighted else None
    with accelerate(fast):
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


@pytest.mark.usefixtures("each_path")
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
        "import torch; from dgl_gsl.ops.dropout import dropout; torch.set_num_threads(2);"
        "dropout(torch.ones(9), 0.5); print(torch.get_num_threads())"
    )
    variables = os.environ | {"NUMBA_NUM_THREADS": "3"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert printed.strip() == "2"
