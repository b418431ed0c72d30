"""The models inside the tools of DGL and torch."""

from itertools import product

import dgl
import pytest
import torch
import torch.nn.functional as F
from dgl.nn import GNNExplainer, HeteroGraphConv

from dgl_gsl import accelerate
from dgl_gsl.errors import DataError
from dgl_gsl.nn import GCN, VGCN, DIFFormer, DIFFormerConv, node_positions, node_profiles
from tests import dense, toy


def users_and_films():
    return dgl.heterograph(
        {
            ("user", "follows", "user"): (dense.SOURCE, dense.TARGET),
            ("user", "rates", "film"): ([0, 1, 1, 5], [0, 0, 2, 2]),
        },
        {"user": dense.NODES, "film": 4},
    )


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("kernel", ["simple", "advanced"])
@pytest.mark.parametrize("as_block", [False, True])
def test_hetero_graph_conv_equals_the_dense_formula(as_block, kernel):
    graph = users_and_films()
    layers = {
        "follows": DIFFormerConv(5, 4, 2, kernel),
        "rates": DIFFormerConv((5, 3), 4, 1, kernel, graph_term="sum"),
    }
    conv = dense.randomised(HeteroGraphConv(layers))
    feat = {"user": dense.leaf(dense.NODES, 5), "film": dense.leaf(4, 3)}
    weight, homogeneous = dense.leaf(4, positive=True), dense.awkward_graph()
    if as_block:
        graph.nodes["user"].data["degree"] = dense.adjacency(homogeneous).fill_diagonal_(0).sum(1)
        graph = dgl.to_block(graph, {kind: graph.nodes(kind) for kind in graph.ntypes})
    found = conv(graph, feat, mod_kwargs={"rates": {"edge_weight": weight}})

    layer, inputs = layers["rates"], [*feat.values(), weight]
    users, films = layer.resize(feat["user"]), layer.resize_target(feat["film"])
    ratings = users.new_zeros(4, dense.NODES).index_put(graph.edges(etype="rates")[::-1], weight)
    totals = ratings.sum(dim=1, keepdim=True)
    attention = dense.rownorm(dense.omega(layer.query(films), layer.key(users), kernel))
    mix = attention + ratings / (totals + (totals == 0))
    mixed = 0.5 * films + 0.5 * mix @ (users + users @ layer.value_change[0].T)
    expected = F.layer_norm(mixed, (4,), layer.norm.weight, layer.norm.bias)
    dense.assert_same_value_and_gradient(found["film"], expected, inputs)
    expected = layers["follows"](homogeneous, feat["user"])
    dense.assert_same_value_and_gradient(found["user"], expected, inputs)


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("users", [0, 1, 3])
@pytest.mark.parametrize("form", ["sum", "joint"])
def test_a_relation_may_have_fewer_sources_than_destinations(form, users):
    edges = torch.arange(users), torch.arange(users) + 5
    graph = dgl.heterograph({("user", "rates", "film"): edges}, {"user": users, "film": 50})
    layer = dense.randomised(DIFFormerConv(8, 8, graph_term=form))
    source, target = dense.leaf(users, 8), dense.leaf(50, 8)
    omega = dense.omega(layer.query(target), layer.key(source), "simple")
    links = torch.zeros(50, users).index_put(edges[::-1], torch.ones(()))
    mix = dense.rownorm(omega + links) if form == "joint" else dense.rownorm(omega) + links
    mixed = 0.5 * target + 0.5 * mix @ (source + source @ layer.value_change[0].T)
    expected = F.layer_norm(mixed, (8,), layer.norm.weight, layer.norm.bias)
    dense.assert_same_value_and_gradient(layer(graph, (source, target)), expected, [source, target])


def test_the_graphs_of_a_heterogeneous_batch_can_be_kept_apart():
    graph = users_and_films()
    conv = dense.randomised(HeteroGraphConv({name: DIFFormerConv(4, 4) for name in graph.etypes}))
    feats = [{kind: dense.leaf(graph.num_nodes(kind), 4) for kind in graph.ntypes} for _ in "ab"]
    batch, apart = dgl.batch([graph, graph]), [conv(graph, feat) for feat in feats]
    users, films = (batch.batch_num_nodes(kind) for kind in ("user", "film"))
    sizes = {"follows": {"batch_num_nodes": users}, "rates": {"batch_num_nodes": (users, films)}}

    def joined(parts):
        return {kind: torch.cat([part[kind] for part in parts]) for kind in graph.ntypes}

    torch.testing.assert_close(conv(batch, joined(feats), mod_kwargs=sizes), joined(apart))
    rates = dgl.batch([graph["rates"]] * 2)
    alone = conv.mods["rates"](rates, (joined(feats)["user"], joined(feats)["film"]))
    torch.testing.assert_close(alone, joined(apart)["film"])
    with pytest.raises(DataError, match="give a pair"):
        conv(batch, joined(feats), mod_kwargs={"rates": {"batch_num_nodes": users}})


def test_a_block_takes_a_pair_of_features():
    inputs, _, (block,) = dgl.dataloading.NeighborSampler([3]).sample(
        toy.dataset().graph, torch.arange(9)
    )
    layer, feat = dense.randomised(DIFFormerConv(5, 4)), dense.leaf(len(inputs), 5)
    dense.assert_same_value_and_gradient(layer(block, (feat, feat[:9])), layer(block, feat), [feat])
    assert not torch.allclose(layer(block, (feat, -feat[:9])), layer(block, feat))


def test_features_that_do_not_fit_two_types_are_refused():
    graph, layer = users_and_films(), DIFFormerConv(4, 4)
    with pytest.raises(DataError, match="must be a pair"):
        layer(graph["rates"], torch.ones(7, 4))
    with pytest.raises(DataError, match="7 rows, but the graph has 4"):
        layer(graph["rates"], (torch.ones(7, 4), torch.ones(7, 4)))
    with pytest.raises(DataError, match="HeteroGraphConv"):
        layer(graph, torch.ones(7, 4))


@pytest.mark.parametrize("name", ["difformer", "vgcn's network"])
def test_gnn_explainer_learns_a_mask_over_the_edges(name):
    data = toy.dataset()
    graph, feat = data.graph, data.features
    model = DIFFormer(6, 8, 3) if name == "difformer" else VGCN(graph, feat, 8, 3).network
    weight = torch.rand(graph.num_edges())
    assert model.eval()(graph, feat, eweight=weight).equal(model(graph, feat, weight))
    masks = []
    for epochs in (0, 5):
        torch.manual_seed(0)
        explainer = GNNExplainer(model, 2, num_epochs=epochs, alpha1=0, alpha2=0, log=False)
        masks.append(explainer.explain_node(4, graph, feat)[3])
    assert not torch.allclose(*masks)


def test_the_features_of_a_graph_leave_it_editable():
    for find in (node_positions, node_profiles):
        graph = dense.awkward_graph()
        find(graph, torch.randn(dense.NODES, 3))
        graph.remove_nodes([0])
        assert graph.num_nodes() == dense.NODES - 1


@pytest.mark.parametrize(
    ("name", "is_accelerated"),
    [*product(["difformer", "vgcn"], [True, False]), ("advanced, in a batch", True)],
)
@pytest.mark.slow
def test_a_compiled_model_computes_the_same(name, is_accelerated):
    graph = dgl.batch([dense.awkward_graph()] * (1 + ("batch" in name)))
    feat = torch.randn(graph.num_nodes(), 5)
    if name == "vgcn":
        model, given = VGCN(graph, feat, 4, 3, network="pagerank"), (feat,)
    else:
        kernel = "simple" if name == "difformer" else "advanced"
        model, given = DIFFormer(5, 4, 3, 1, kernel=kernel), (graph, feat)
    torch.compiler.reset()
    found = []
    for twin in (torch.compile(model, backend="aot_eager"), model):
        torch.manual_seed(1)
        with accelerate(is_accelerated):
            out = twin(*given)
        found.append([out, *torch.autograd.grad(out.square().mean(), list(model.parameters()))])
    torch.testing.assert_close(*found)


def test_the_loss_of_a_vgcn_with_a_users_network_compiles():
    data, losses = toy.dataset(), []
    model = VGCN(data.graph, data.features, 4, 3, network=GCN(6, 4, 3))
    torch.compiler.reset()
    for loss in (torch.compile(model.loss, backend="eager"), model.loss):
        torch.manual_seed(1)
        losses.append(loss(data.features, data.labels, data.splits[0].train))
    torch.testing.assert_close(*losses)
