import dgl
import pytest
import torch
import torch.nn.functional as F

from dgl_gsl.nn import GAT, GCN, MLP, GraphSAGE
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


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "dense_layer", "activation"),
    [
        (GCN, gcn_layer, F.relu),
        (GAT, gat_layer, F.elu),
        (GraphSAGE, sage_layer, F.relu),
        (MLP, lambda layer, graph, h, weight: layer(h), F.relu),
    ],
)
def test_each_baseline_equals_its_dense_formula(kind, dense_layer, activation, weighted):
    graph, model = dense.awkward_graph(), dense.randomised(kind(5, 16, 3))
    feat, weight = dense.leaf(dense.NODES, 5), dense.leaf(graph.num_edges(), positive=True)
    used = weight if weighted else None
    hidden = activation(dense_layer(model.layers[0], graph, feat, used))
    expected = dense_layer(model.layers[1], graph, hidden, used)
    inputs = [feat, weight, *model.parameters()]
    dense.assert_same_value_and_gradient(model(graph, feat, used), expected, inputs)


def test_graphsage_samples_neighbours_only_in_training():
    star = dgl.graph((torch.arange(1, 30), torch.zeros(29, dtype=torch.int64)))
    model, feat = GraphSAGE(4, 4, 2, 1, dropout=0, fanout=1), torch.randn(30, 4)
    layer, sampled = model.layers[0], model(star, feat)[0]
    with_one_neighbour = layer.fc_self(feat[0]) + layer.fc_neigh(feat[1:])
    assert (with_one_neighbour - sampled).abs().sum(dim=1).min() < 1e-5
    torch.testing.assert_close(model.eval()(star, feat)[0], with_one_neighbour.mean(dim=0))
