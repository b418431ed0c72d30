"""A hook, a swapped submodule, a new kernel or a user's network changes the model itself."""

import dgl
import pytest
import torch
import torch.nn.functional as F
from dgl.nn import EdgeWeightNorm, GraphConv, SAGEConv
from torch import nn

from dgl_gsl.errors import DataError
from dgl_gsl.nn import (
    GAT,
    GCN,
    VGCN,
    AdvancedKernel,
    DIFFormer,
    DIFFormerConv,
    EdgePrior,
    GraphSAGE,
    Kernel,
    SimpleKernel,
)
from tests import dense, toy


def inputs():
    return dense.awkward_graph(), dense.leaf(dense.NODES, 5)


PARTS = [
    "encoder",
    "encoder_norm",
    "layers.0",
    *(f"layers.1.{name}" for name in ("resize", "query", "key", "norm")),
    "output",
]


@pytest.mark.parametrize("name", PARTS)
def test_a_hook_sees_and_changes_its_modules_output(name):
    model, given, shift = dense.randomised(DIFFormer(5, 4, 4)), inputs(), torch.randn(4)
    stock, part = model(*given), model.get_submodule(name)
    with part.register_forward_hook(lambda module, arguments, out: out):
        dense.assert_same_value_and_gradient(model(*given), stock, list(model.parameters()))
    with part.register_forward_hook(lambda module, arguments, out: out + shift):
        assert not torch.allclose(model(*given), stock)
        torch.testing.assert_close(model.inference(*given), model(*given))


def test_every_kind_of_hook_fires_on_every_module():
    model, given = dense.randomised(DIFFormer(5, 4, 3)), inputs()
    parts = {part for part in model.modules() if part is not model.layers}
    for kind in ("forward_hook", "forward_pre_hook", "full_backward_hook"):
        fired = set()
        for part in parts:
            register = getattr(part, f"register_{kind}")
            with register(lambda module, *_, fired=fired: fired.add(module)):
                model(*given).sum().backward()
        assert fired == parts
    fired = set()
    with nn.modules.module.register_module_forward_hook(lambda module, *_: fired.add(module)):
        model(*given)
    assert fired == parts


def test_swapped_submodules_compute_their_own_formulas():
    (graph, feat), model = inputs(), DIFFormer(5, 4, 3, 2, dropout=0, tau=0.3)
    model.encoder = nn.Sequential(nn.Linear(5, 4), nn.Tanh())
    layer, model.layers[1] = model.layers[0], SAGEConv(4, 4, "mean")
    model.encoder_norm, layer.norm = nn.BatchNorm1d(4), nn.BatchNorm1d(4)
    layer.key = nn.Sequential(nn.Linear(4, 4), nn.ELU())
    model.reset_parameters()
    dense.randomised(model).train()

    z = model.encoder_norm(model.encoder(feat)).relu()
    gate, attention = (
        layer.gate_logit.sigmoid(),
        dense.omega(layer.query(z), layer.key(z), "simple"),
    )
    mix = gate * dense.rownorm(attention) + (1 - gate) * dense.normalised(dense.looped(graph))
    z = layer.norm(0.7 * z + 0.3 * mix @ (z + z @ layer.value_change[0].T))
    expected = model.output(model.layers[1](graph, z))
    dense.assert_same_value_and_gradient(model(graph, feat), expected, list(model.parameters()))
    torch.testing.assert_close(model.inference(graph, feat), model.eval()(graph, feat))


class Cubed(SimpleKernel):
    def weights(self, dots):
        return super().weights(dots) ** 3


class Sharper(AdvancedKernel):
    def weights(self, dots):
        return super().weights(4 * dots)


class Faint(Kernel):
    """Its rows sum to nearly 0, and its float32 tensor cannot meet a float64 probe."""

    ones = torch.ones(1)

    def weights(self, dots):
        return 1e-9 * (dots[..., None] @ self.ones).exp()


class Line(Kernel):
    def weights(self, dots):
        return 3 - 2 * dots


class Learned(Kernel):
    """A straight line at its start, where a shortcut would lose the gradient."""

    def __init__(self):
        super().__init__()
        self.curve = nn.Parameter(torch.zeros(()))

    def weights(self, dots):
        return 2 + dots + self.curve * dots**2


def assert_layer_follows_its_kernel(layer, sizes):
    graph = dgl.batch([dgl.rand_graph(size, size) for size in sizes])
    z, nodes = dense.leaf(sum(sizes), 4), [0, 5]
    omega = layer.kernel.weights(dense.unit(layer.query(z)) @ dense.unit(layer.key(z)).T)
    attention = dense.rownorm(omega * dense.same_graph(graph))
    mix = attention + dense.normalised(dense.looped(graph))
    expected = F.layer_norm(0.5 * z + 0.5 * mix @ z, (4,))
    inputs = [z, layer.query.weight, *layer.kernel.parameters()]
    dense.assert_same_value_and_gradient(layer(graph, z), expected, inputs)
    torch.testing.assert_close(layer.attention(graph, z, nodes), attention[nodes])


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("sizes", [[9], [4, 5], [150, 3, 120]], ids=str)
@pytest.mark.parametrize("kind", [Cubed, Sharper, Line, Learned])
def test_a_new_kernel_gives_the_model_and_its_attention_maps(kind, sizes):
    assert_layer_follows_its_kernel(
        DIFFormerConv(4, 4, 1, kind(), graph_term="sum").double(), sizes
    )


def test_the_scale_of_a_kernel_does_not_matter():
    layer, z = DIFFormerConv(4, 4, 1, Faint()), torch.randn(9, 4)
    attention = (dense.unit(layer.query(z)) @ dense.unit(layer.key(z)).T).softmax(dim=1)
    torch.testing.assert_close(layer(None, z), F.layer_norm(0.5 * z + 0.5 * attention @ z, (4,)))


@pytest.mark.parametrize("formula", [lambda self, x: 5 - 3 * x, lambda self, x: x.exp()])
@pytest.mark.parametrize(("name", "kind"), [("simple", SimpleKernel), ("advanced", AdvancedKernel)])
def test_editing_a_stock_kernel_changes_the_model(name, kind, formula, monkeypatch):
    monkeypatch.setattr(kind, "weights", formula)
    assert_layer_follows_its_kernel(DIFFormerConv(4, 4, 1, name, graph_term="sum").double(), [9])


class DglStack(nn.Module):
    def __init__(self, *widths):
        super().__init__()
        self.norm = EdgeWeightNorm("both")
        self.first, self.second = (
            GraphConv(*sides, norm="none", bias=False) for sides in (widths[:2], widths[1:])
        )

    def forward(self, graph, feat, edge_weight):
        weight = self.norm(graph, edge_weight)
        return self.second(graph, self.first(graph, feat, edge_weight=weight).relu(), None, weight)


@pytest.mark.parametrize("batch", [None, torch.tensor([5, 0, 3, 1])], ids=["whole", "batch"])
def test_a_stack_of_dgl_layers_equals_the_stock_network(batch):
    (graph, feat), labels = inputs(), torch.arange(dense.NODES) % 3
    options = {"edge_weight": torch.rand(graph.num_edges()), "dropout": 0}
    stock = dense.randomised(VGCN(graph, feat, 4, 3, **options))
    own = VGCN(graph, feat, 4, 3, network=DglStack(5, 4, 3), **options).double().eval()
    own.edges = stock.edges
    for layer, weight in zip(
        (own.network.first, own.network.second), stock.network.weights, strict=True
    ):
        layer.weight.data = weight.data.T

    def results(model):
        torch.manual_seed(1)
        return model.loss(feat, labels, labels >= 0, batch=batch), model.predict(feat, batch_size=3)

    (ours, predicted), (expected, wanted) = results(own), results(stock)
    dense.assert_same_value_and_gradient(ours, expected, [feat, *stock.edges.parameters()])
    torch.testing.assert_close(predicted, wanted)


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_a_users_network_gets_each_sample_as_the_weights_of_one_looped_graph(idtype):
    graph, feat, calls = dense.awkward_graph(idtype), torch.randn(dense.NODES, 5), []
    model = VGCN(graph, feat, 4, 3, network=GCN(5, 4, 3), num_samples=4)
    model.network.register_forward_pre_hook(
        lambda module, given: calls.append((*given, module.training))
    )
    assert model(feat).shape == (dense.NODES, 4, 3)
    model.predict(feat, 2)
    assert [training for *_, training in calls] == [True] * 4 + [False] * 2
    assert model.network.training
    assert len({tuple(weight.tolist()) for _, _, weight, _ in calls}) == 6
    for support, _, weight, _ in calls:
        assert (support.idtype, weight.shape) == (idtype, (support.num_edges(),))
        assert dense.adjacency(support).equal(dense.looped(model.posterior_graph()))
        a = dense.adjacency(support, weight.double())
        assert a.equal(a.T)
        assert (a.diag() == 1).all()


def test_a_hook_on_a_named_network_sees_the_dgl_graph_and_changes_nothing():
    (graph, feat), seen = inputs(), []
    model = VGCN(graph, feat, 4, 3, network="pagerank").double()
    torch.manual_seed(1)
    expected = model(feat)
    model.network.register_forward_pre_hook(lambda module, given: seen.append(given))
    torch.manual_seed(1)
    torch.testing.assert_close(model(feat), expected)
    ((support, _, weights),) = seen
    assert weights.shape == (support.num_edges(), 3)


def test_vgcn_trains_a_users_network_and_the_posterior():
    data = toy.dataset()
    model = VGCN(data.graph, data.features, 8, 3, network=DglStack(6, 16, 3), refresh_every=10)
    model.reset_parameters()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(25):
        optimizer.zero_grad()
        model.loss(data.features, data.labels, data.splits[0].train, optimizer).backward()
        optimizer.step()
    hits = model.predict(data.features).argmax(dim=1) == data.labels
    assert hits[data.splits[0].test].float().mean() > 0.8
    assert model.edges.posterior.residual.abs().max() > 0


@pytest.mark.parametrize("gradient", ["reparameterised", "score"])
@pytest.mark.parametrize("kind", [GAT, GraphSAGE, DglStack])
def test_pairs_that_never_come_up_do_not_reach_a_network(kind, gradient):
    data, network = toy.dataset(), kind(6, 8, 3).eval()
    options = {"prior": EdgePrior(1 - 1e-9, 1e-12), "gradient": gradient}
    model = VGCN(data.graph, data.features, 8, 3, network=network, **options)
    looped = dgl.add_self_loop(data.graph)
    expected = network(looped, data.features, torch.ones(looped.num_edges())).softmax(dim=1)
    torch.testing.assert_close(model.predict(data.features, 2), expected)


def test_a_layer_whose_third_argument_is_something_else_gets_its_edge_weight():
    graph, feat = inputs()
    model = VGCN(graph, feat, 4, 3, network=GraphConv(5, 3)).double()
    model(feat).sum().backward()
    assert model.edges.posterior.residual.grad.any()


def test_logits_of_another_shape_are_refused():
    graph, feat = inputs()
    with pytest.raises(DataError, match=r"shape \[7, 3\], but returned \[7, 2\]"):
        VGCN(graph, feat, 4, 3, network=DglStack(5, 4, 2)).double()(feat)
