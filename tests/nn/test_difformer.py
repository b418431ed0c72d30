import dgl
import pytest
import torch
import torch.nn.functional as F

from dgl_gsl._cpu import jit
from dgl_gsl.errors import SettingError
from dgl_gsl.nn import DIFFormer, DIFFormerConv
from tests import dense


def dense_omegas(layer, z, kernel, graph):
    queries, keys = (part(z).chunk(layer.num_heads, dim=1) for part in (layer.query, layer.key))
    mask = 1 if graph is None else dense.same_graph(graph)
    return [mask * dense.omega(q, k, kernel) for q, k in zip(queries, keys, strict=True)]


def dense_layer(layer, z, kernel, form, graph, weight):
    messages = []
    for omega, change in zip(
        dense_omegas(layer, z, kernel, graph), layer.value_change, strict=True
    ):
        mix = dense.rownorm(omega)
        if graph is not None:
            looped = dense.looped(graph, weight)
            if form == "joint":
                mix = dense.rownorm(omega + looped)
            elif form == "sum":
                mix = mix + dense.normalised(looped)
            else:
                gate = layer.gate_logit.sigmoid()
                mix = gate * mix + (1 - gate) * dense.normalised(looped)
        messages.append(mix @ (z + z @ change.T))
    mixed = 0.7 * z + 0.3 * torch.stack(messages).mean(dim=0)
    return F.layer_norm(mixed, z.shape[1:], layer.norm.weight, layer.norm.bias)


def batch_of_three():
    return dgl.batch(
        [dense.awkward_graph(), dgl.graph(([], []), num_nodes=1), dgl.graph(([0], [2]))]
    )


GRAPHS = {
    "none": lambda: None,
    "unweighted": dense.awkward_graph,
    "weighted": lambda: dense.awkward_graph(torch.int32),
    "edgeless": lambda: dgl.graph(([], []), num_nodes=dense.NODES),
    "batch": batch_of_three,
}


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("kind", GRAPHS)
@pytest.mark.parametrize("form", ["gated", "sum", "joint"])
@pytest.mark.parametrize(("kernel", "heads"), [("simple", 1), ("simple", 3), ("advanced", 2)])
def test_the_model_equals_the_dense_formula(kernel, heads, form, kind):
    graph = GRAPHS[kind]()
    feat = dense.leaf(dense.NODES if graph is None else graph.num_nodes(), 5)
    feat.data[4] = 0
    weights = [dense.leaf(graph.num_edges(), positive=True)] if kind == "weighted" else []
    model = dense.randomised(DIFFormer(5, 4, 3, 2, heads, kernel, graph_term=form, tau=0.3))

    z = model.encoder_norm(model.encoder(feat)).relu()
    for layer in model.layers:
        z = dense_layer(layer, z, kernel, form, graph, *weights or [None])
    dense.assert_same_value_and_gradient(
        model(graph, feat, *weights), model.output(z), [feat, *weights, *model.parameters()]
    )


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize(("width", "heads"), [(1, 1), (16, 4), (70, 2), (256, 1)])
def test_a_layer_equals_the_dense_formula_at_any_width(width, heads):
    graph = dgl.rand_graph(33, 100)
    layer, z = dense.randomised(DIFFormerConv(width, width, heads, tau=0.3)), dense.leaf(33, width)
    expected = dense_layer(layer, z, "simple", "gated", graph, None)
    dense.assert_same_value_and_gradient(layer(graph, z), expected, [z, *layer.parameters()])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("width", "heads"), [(20, 1), (35, 2)])
@pytest.mark.parametrize("sizes", [[230], [1, 40, 0, 7, 120, 30, 2, 25, 33, 0]])
def test_a_layer_equals_the_dense_formula_across_tiles(sizes, width, heads, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)  # each takes its share in turn
    monkeypatch.setattr(jit, "_has_threads", lambda: False)
    graph = dgl.batch(
        [dgl.graph((torch.arange(n), torch.arange(n).roll(1)), num_nodes=n) for n in sizes]
    )
    layer = dense.randomised(DIFFormerConv(width, width, heads, tau=0.3))
    z = dense.leaf(sum(sizes), width)
    expected = dense_layer(layer, z, "simple", "gated", graph, None)
    dense.assert_same_value_and_gradient(layer(graph, z), expected, [z, *layer.parameters()])


def test_zero_queries_and_keys_equal_the_dense_formula():
    layer, z = dense.randomised(DIFFormerConv(4, 4, tau=0.3)), dense.leaf(7, 4)
    z.data[2] = layer.query.bias.data[:] = layer.key.bias.data[:] = 0
    expected = dense_layer(layer, z, "simple", "gated", None, None)
    dense.assert_same_value_and_gradient(layer(None, z), expected, [z, *layer.parameters()])


def test_float32_keeps_its_digits_on_a_large_graph():
    graph, feat = (
        dgl.graph(tuple(torch.randint(20_000, (2, 60_000))), num_nodes=20_000),
        torch.randn(20_000, 8) + 1,
    )
    model, found = dense.randomised(DIFFormer(8, 32, 3)), []
    for dtype in (torch.float64, torch.float32):
        out = model.to(dtype)(graph, feat.to(dtype))
        found.append([out, *torch.autograd.grad(out.square().mean(), list(model.parameters()))])
    for exact, rounded in zip(*found, strict=True):
        assert (exact - rounded).norm() < 2e-3 * exact.norm()


@pytest.mark.parametrize("kind", ["unweighted", "batch"])
def test_second_derivatives_are_right(kind):
    model, graph = dense.randomised(DIFFormer(2, 3, 2, 2, 2)).train(), GRAPHS[kind]()

    def with_one_mask(feat):
        with torch.random.fork_rng():
            torch.manual_seed(1)
            return model(graph, feat)

    feat = dense.leaf(graph.num_nodes(), 2)
    assert torch.autograd.gradcheck(with_one_mask, feat)
    assert torch.autograd.gradgradcheck(with_one_mask, feat, fast_mode=True)


def test_a_lone_layer_can_change_the_width():
    layer, graph = dense.randomised(DIFFormerConv(5, 4, 2, tau=0.3)), dense.awkward_graph()
    feat, weight = dense.leaf(dense.NODES, 5), dense.leaf(graph.num_edges(), 1, positive=True)
    expected = dense_layer(layer, layer.resize(feat), "simple", "gated", graph, weight[:, 0])
    dense.assert_same_value_and_gradient(layer(graph, feat, weight), expected, [feat, weight])


@pytest.mark.parametrize("kernel", ["simple", "advanced"])
def test_graphs_of_a_batch_do_not_see_each_other(kernel):
    model, batch = dense.randomised(DIFFormer(5, 4, 3, kernel=kernel)), batch_of_three()
    feat = dense.leaf(batch.num_nodes(), 5)
    parts = zip(dgl.unbatch(batch), feat.split(batch.batch_num_nodes().tolist()), strict=True)
    torch.testing.assert_close(model(batch, feat), torch.cat([model(*part) for part in parts]))


@pytest.mark.parametrize("kernel", ["simple", "advanced"])
def test_attention_rows_are_the_dense_rows(kernel):
    model, graph = dense.randomised(DIFFormer(5, 4, 3, 2, 2, kernel)), batch_of_three()
    feat, nodes = dense.leaf(graph.num_nodes(), 5), [9, 0, 7]
    omegas = dense_omegas(model.layers[1], model.embed(graph, feat, depth=1), kernel, graph)
    expected = torch.stack([dense.rownorm(omega) for omega in omegas]).mean(dim=0)[nodes]
    torch.testing.assert_close(model.attention(graph, feat, nodes), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "simpel"}, "Did you mean 'simple'"),
        ({"graph_term": "gate"}, "Did you mean 'gated'"),
        ({"slope": 1.5}, "at most 1"),
        ({"tau": 1}, "below 1"),
        ({"num_heads": 0}, "num_heads"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(SettingError, match=message):
        DIFFormer(3, 4, 2, **options)
