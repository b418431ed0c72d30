import doctest

import dgl
import pytest
import torch
import torch.nn.functional as F

from dgl_gsl.errors import DataError
from dgl_gsl.nn import GAT, GCN, MLP, GraphPredictor, GraphSAGE, baselines, graph_predictor
from tests import dense


def gcn_layer(layer, graph, h, weight):
    return dense.normalised(dense.looped(graph, weight)) @ h @ layer.weight + layer.bias


def sage_layer(layer, graph, h, weight):
    count = dense.adjacency(graph).sum(dim=1, keepdim=True).clamp(min=1)
    return layer.fc_self(h) + layer.fc_neigh(dense.adjacency(graph, weight) @ h / count)


def gat_layer(layer, graph, h, weight):
    heads = []
    parts = layer.fc(h).chunk(layer.attn_l.shape[1], dim=1)
    for x, left, right in zip(parts, layer.attn_l[0], layer.attn_r[0], strict=True):
        score = F.leaky_relu(x @ left + (x @ right)[:, None], 0.2).exp()
        total = (dense.looped(graph) * score).sum(dim=1, keepdim=True)
        heads.append(dense.looped(graph, weight) * score / total @ x)
    return torch.cat(heads, dim=1) + layer.bias


FORMULAS = {
    GCN: (gcn_layer, F.relu),
    GAT: (gat_layer, F.elu),
    GraphSAGE: (sage_layer, F.relu),
    MLP: (lambda layer, graph, h, weight: layer(h), F.relu),
}
each_kind = pytest.mark.parametrize("kind", FORMULAS)


def formula(model, graph, feat, weight):
    dense_layer, activation = FORMULAS[type(model)]
    hidden = activation(dense_layer(model.layers[0], graph, feat, weight))
    return dense_layer(model.layers[1], graph, hidden, weight)


def full_blocks(graph, seeds):
    graph.ndata["degree"] = graph.remove_self_loop().in_degrees()
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(2)
    sources, _, blocks = sampler.sample_blocks(graph, torch.tensor(seeds, dtype=graph.idtype))
    return sources.long(), blocks


@pytest.mark.parametrize("weighted", [False, True])
@each_kind
def test_each_baseline_equals_its_dense_formula(kind, weighted):
    graph, model = dense.awkward_graph(), dense.randomised(kind(5, 16, 3))
    feat, weight = dense.leaf(dense.NODES, 5), dense.leaf(graph.num_edges(), positive=True)
    used = weight if weighted else None
    expected = formula(model, graph, feat, used)
    inputs = [feat, weight, *model.parameters()]
    dense.assert_same_value_and_gradient(model(graph, feat, used), expected, inputs)


def test_graphsage_samples_neighbours_only_in_training():
    star = dgl.graph((torch.arange(1, 30), torch.zeros(29, dtype=torch.int64)))
    model, feat = GraphSAGE(4, 4, 2, 1, dropout=0, fanout=1), torch.randn(30, 4)
    layer, sampled = model.layers[0], model(star, feat)[0]
    with_one_neighbour = layer.fc_self(feat[0]) + layer.fc_neigh(feat[1:])
    assert (with_one_neighbour - sampled).abs().sum(dim=1).min() < 1e-5
    torch.testing.assert_close(model.eval()(star, feat)[0], with_one_neighbour.mean(dim=0))


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", FORMULAS)
def test_full_blocks_give_their_rows_of_the_dense_formula(kind, weighted, idtype):
    graph, model = dense.awkward_graph(idtype), dense.randomised(kind(5, 16, 3))
    feat, weight = dense.leaf(dense.NODES, 5), dense.leaf(graph.num_edges(), positive=True)
    seeds = [6, 2, 0]
    sources, blocks = full_blocks(graph, seeds)
    weights = [weight[block.edata[dgl.EID]] for block in blocks] if weighted else None
    of_links = (dense.adjacency(graph, weight) * (1 - torch.eye(dense.NODES))).sum(dim=1)
    for block in blocks if weighted else ():
        block.srcdata["weighted_degree"] = of_links[block.srcdata[dgl.NID]]
    expected = formula(model, graph, feat, weight if weighted else None)[seeds]
    ours = model(blocks, feat[sources], weights)
    dense.assert_same_value_and_gradient(ours, expected, [feat, weight, *model.parameters()])


def test_graphsage_does_not_sample_blocks_again():
    sources, blocks = full_blocks(dense.awkward_graph(), [2, 0])
    model, feat = GraphSAGE(4, 8, 3, dropout=0, fanout=1), torch.randn(len(sources), 4)
    torch.testing.assert_close(model(blocks, feat), model.eval()(blocks, feat))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (torch.ones(2), "a list of 2 tensors"),
        ([torch.ones(1)], "a list of 2 tensors"),
        ([torch.ones(2), torch.ones(2)], "there are 1 edges"),
        ([torch.ones(2), -torch.ones(1)], "negative"),
    ],
)
def test_bad_weights_for_blocks_are_refused(weights, message):
    sources, blocks = full_blocks(dense.awkward_graph(), [4])
    with pytest.raises(DataError, match=message):
        GraphSAGE(4, 8, 3)(blocks, torch.randn(len(sources), 4), weights)


@pytest.mark.parametrize("on_blocks", [False, True])
@pytest.mark.parametrize("absent", [[0, 6], [3, 4], range(9)], ids=["some", "a loop", "all"])
@pytest.mark.parametrize("kind", [GAT, GraphSAGE])
def test_an_edge_of_weight_0_is_absent(kind, absent, on_blocks):
    graph, model = dense.awkward_graph(), dense.randomised(kind(5, 16, 3))
    feat, free = dense.leaf(dense.NODES, 5), dense.leaf(graph.num_edges(), positive=True)
    weight = free.index_fill(0, torch.tensor(absent), 0)
    expected = formula(model, dgl.remove_edges(graph, list(absent)), feat, weight[weight > 0])
    if on_blocks:
        sources, blocks = full_blocks(graph, range(dense.NODES))
        ours = model(blocks, feat[sources], [weight[block.edata[dgl.EID]] for block in blocks])
    else:
        ours = model(graph, feat, weight)
    dense.assert_same_value_and_gradient(ours, expected, [feat, free, *model.parameters()])


def test_graphsage_never_samples_an_edge_of_weight_0():
    star = dgl.graph((torch.arange(1, 300), torch.zeros(299, dtype=torch.int64)))
    model, feat = GraphSAGE(4, 4, 2, 1, dropout=0, fanout=1), torch.randn(300, 4)
    weight, layer = torch.zeros(299).index_fill(0, torch.tensor(6), 0.5), model.layers[0]
    expected = layer.fc_self(feat[0]) + layer.fc_neigh(0.5 * feat[7])
    torch.testing.assert_close(model(star, feat, weight)[0], expected)


@each_kind
def test_eweight_is_another_name_for_edge_weight(kind):
    graph, model = dense.awkward_graph(), dense.randomised(kind(5, 16, 3))
    feat, weight = dense.leaf(dense.NODES, 5), dense.leaf(graph.num_edges(), positive=True)
    expected = formula(model, graph, feat, weight)
    torch.testing.assert_close(model(graph=graph, feat=feat, eweight=weight), expected)
    with pytest.raises(DataError, match="only one"):
        model(graph, feat, weight, eweight=weight)


@each_kind
def test_gnnexplainer_explains_a_node(kind):
    explainer = dgl.nn.GNNExplainer(kind(4, 8, 3), num_hops=2, num_epochs=2, log=False)
    _, around, _, edge_mask = explainer.explain_node(2, dense.awkward_graph(), torch.randn(7, 4))
    assert edge_mask.shape == (around.num_edges(),)
    assert edge_mask.isfinite().all()


@each_kind
def test_nodes_can_be_removed_from_a_graph_that_a_model_has_seen(kind):
    graph, model = dense.awkward_graph(), GraphPredictor(kind(8, 8, 8), 8, 1, [2], [2])
    model(graph, torch.randint(2, (7, 1)), torch.randint(2, (9, 1)))
    graph.remove_nodes([0])
    assert graph.num_nodes() == 6


def test_the_mlp_builds_no_graph(monkeypatch):
    monkeypatch.delattr(dgl, "graph")
    assert MLP(4, 8, 3)(None, torch.randn(5, 4)).shape == (5, 3)


@pytest.mark.parametrize("module", [baselines, graph_predictor])
def test_the_docstrings_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted
    assert not failed
