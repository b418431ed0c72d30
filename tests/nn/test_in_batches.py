"""Both models on parts of a graph: DGL's blocks, node batches, and inference in batches."""

import dgl
import pytest
import torch

from dgl_gsl.errors import DataError
from dgl_gsl.nn import VGCN, DIFFormer, DIFFormerConv, EdgePrior
from dgl_gsl.ops.blocks import block_adjacency
from dgl_gsl.ops.pairs import decode
from tests import dense, toy


def loader(graph, nodes, fanouts, size):
    sampler = dgl.dataloading.NeighborSampler(fanouts)
    return dgl.dataloading.DataLoader(graph, nodes, sampler, batch_size=size, shuffle=True)


def with_degrees(graph):
    graph.ndata["degree"] = graph.in_degrees()
    return graph


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", ["gated", "joint"])
@pytest.mark.parametrize("size", [1, 3, 99])
@pytest.mark.usefixtures("each_path")
def test_difformers_inference_equals_its_forward_pass(idtype, weighted, form, size):
    graph, feat = dense.awkward_graph(idtype), dense.leaf(dense.NODES, 5)
    weight = dense.leaf(graph.num_edges(), positive=True) if weighted else None
    model = dense.randomised(DIFFormer(5, 4, 3, 3, 2, graph_term=form))
    expected = model(graph, feat, weight)
    ours = model.train().inference(graph, feat, weight, batch_size=size)
    torch.testing.assert_close(ours, expected)


@pytest.mark.parametrize("network", ["pagerank", "separate", "gcn", "mlp"])
@pytest.mark.parametrize("size", [1, 3, 99])
@pytest.mark.usefixtures("each_path")
def test_vgcn_predicts_the_same_in_batches(network, size):
    feat = dense.leaf(dense.NODES, 5)
    options = {"network": network, "num_samples": 1, "prior": EdgePrior(0.7, 0.2), "bias": True}
    model = dense.randomised(VGCN(dense.awkward_graph(), feat, 4, 3, **options))

    def predictions(size):
        torch.manual_seed(1)
        methods = model.predict_on_mean_graph, model.predict, model.uncertainty
        return [method(feat, batch_size=size) for method in methods]

    torch.testing.assert_close(predictions(size), predictions(None))


def test_a_block_with_degrees_estimates_the_whole_graphs_rows_without_bias():
    graph, nodes = with_degrees(toy.dataset().graph), torch.arange(5, 25)
    x = torch.rand(toy.NODES, 1, 2, dtype=torch.float64)
    expected = (dense.normalised(dense.looped(graph)) @ x[:, 0])[nodes]

    def rows(fanout):
        inputs, _, (block,) = dgl.dataloading.NeighborSampler([fanout]).sample(graph, nodes)
        block.srcdata["degree"] = graph.ndata["degree"][inputs]
        return block_adjacency(block, None, x).propagate(x[inputs])[:, 0]

    dgl.seed(0)
    torch.testing.assert_close(rows(-1), expected)
    mean = torch.stack([rows(2) for _ in range(300)]).mean(dim=0)
    torch.testing.assert_close(mean, expected, atol=0.05, rtol=0)


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"kernel": "advanced"}, {"graph_term": "joint"}], ids=str)
def test_a_model_on_blocks_of_all_nodes_equals_the_whole_graphs(options, weighted):
    graph, feat = dgl.add_self_loop(with_degrees(toy.dataset().graph)), dense.leaf(toy.NODES, 4)
    model, weight = (
        DIFFormer(4, 4, 3, 2, 2, **options),
        dense.leaf(graph.num_edges(), positive=True),
    )
    ((inputs, outputs, blocks),) = loader(graph, graph.nodes(), [-1, -1], toy.NODES)
    expected = dense.randomised(model)(graph, feat, weight if weighted else None)[outputs]
    weights = [weight[block.edata[dgl.EID]] for block in blocks] if weighted else None
    ours = model(blocks, feat[inputs], weights)
    dense.assert_same_value_and_gradient(ours, expected, [feat, weight])


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("has_degrees", [False, True])
def test_a_weighted_block_has_the_whole_graphs_rows_or_else_the_mean(has_degrees):
    graph, nodes = toy.dataset().graph, torch.arange(5, 25)
    x, weight = dense.leaf(toy.NODES, 2), dense.leaf(graph.num_edges(), positive=True)
    inputs, _, (block,) = dgl.dataloading.NeighborSampler([-1]).sample(graph, nodes)
    if has_degrees:
        block.srcdata["degree"] = graph.in_degrees()[inputs]
        block.srcdata["weighted_degree"] = dense.adjacency(graph, weight).sum(dim=1)[inputs]
    normalise = dense.normalised if has_degrees else dense.rownorm
    expected = (normalise(dense.looped(graph, weight)) @ x)[nodes]
    adjacency = block_adjacency(block, weight[block.edata[dgl.EID]], x)
    ours = adjacency.propagate(x[inputs, None])[:, 0]
    dense.assert_same_value_and_gradient(ours, expected, [x, weight])


@pytest.mark.parametrize("kind", ["difformer", "difformer with degrees", "vgcn"])
def test_the_models_learn_in_a_dgl_loader_loop(kind):
    data = toy.dataset()
    graph, feat, labels, split = data.graph, data.features, data.labels, data.splits[0]
    graph = with_degrees(graph) if "degrees" in kind else graph
    model = VGCN(graph, feat, 16, 3, "shared") if kind == "vgcn" else DIFFormer(6, 16, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(10):
        for inputs, outputs, blocks in loader(graph, torch.arange(30), [3, 3], 10):
            if kind == "vgcn":
                assert len(model(feat, blocks)) == len(outputs)
                loss = model.loss(feat, labels, split.train, batch=blocks)
            else:
                loss = torch.nn.functional.cross_entropy(
                    model(blocks, feat[inputs]), labels[outputs]
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    out = model.predict(feat, batch_size=9) if kind == "vgcn" else model.inference(graph, feat)
    assert (out.argmax(dim=1) == labels)[split.test].float().mean() > 0.8


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("posterior", ["free", "shared", "smooth"])
def test_a_node_batch_is_the_dense_model_on_its_subgraph(posterior, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "uniform_", lambda x, *a, **k: x.fill_(0.5))  # no noise
    feat, nodes = dense.leaf(dense.NODES, 5), torch.tensor([5, 0, 3, 1])
    options = {"prior": EdgePrior(0.7, 0.2), "rank": 2, "dropout": 0}
    model = dense.randomised(VGCN(dense.awkward_graph(), feat, 4, 3, posterior, **options))
    a = torch.zeros(dense.NODES, dense.NODES, dtype=torch.float64)
    a[decode(model.edges.support.keys)] = (model.edges.logits() / 0.5).sigmoid()
    a = dense.normalised((a + a.T + torch.eye(dense.NODES))[nodes][:, nodes])
    first, second = model.network.weights
    expected = a @ (a @ feat[nodes] @ first.T).relu() @ second.T
    dense.assert_same_value_and_gradient(
        model(feat, nodes)[:, 0], expected, list(model.parameters())
    )


def test_both_terms_of_a_batch_estimate_those_of_the_whole_graph(monkeypatch):
    monkeypatch.setattr("dgl_gsl.nn.vgcn._PAIRS_FOR_THE_KL", 40)
    data = toy.dataset()
    given = data.features.double(), data.labels, data.splits[0].train
    model = dense.randomised(VGCN(data.graph, given[0], 4, 3, network="mlp"))
    whole = model.elbo(*given)
    batches = (torch.randperm(toy.NODES)[:30] for _ in range(400))
    parts = [model.elbo(*given, batch=nodes, share=1 / 3) for nodes in batches]
    for term in ("log_likelihood", "kl"):
        draws = torch.stack([getattr(part, term) for part in parts]).detach()
        assert (
            abs(draws.mean() - getattr(whole, term))
            < 4 * draws.std() / 20
            < 0.1 * abs(draws.mean())
        )


def test_bad_batches_are_refused():
    data = toy.dataset()
    inputs, _, blocks = next(iter(loader(data.graph, torch.arange(9), [2], 9)))
    with pytest.raises(DataError, match="2 fanouts"):
        DIFFormer(6, 4, 3)(blocks, data.features[inputs])
    with pytest.raises(DataError, match="a list of 1 tensors"):
        DIFFormer(6, 4, 3, 1)(blocks, data.features[inputs], torch.ones(blocks[0].num_edges()))
    with pytest.raises(DataError, match="each once"):
        VGCN(data.graph, data.features, 4, 3)(data.features, torch.tensor([1, 1]))
    block = dgl.to_block(dgl.graph(([0] * 9, range(9))), torch.arange(9), include_dst_in_src=False)
    with pytest.raises(DataError, match="destinations first"):
        DIFFormerConv(2, 2)(block, torch.ones(1, 2))
