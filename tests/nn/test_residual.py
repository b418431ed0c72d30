"""The residual update, the labels as input and the amortised posterior, against dense formulas."""

import dgl
import pytest
import torch
import torch.nn.functional as F

from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.nn import VGCN, DIFFormer, DIFFormerConv
from dgl_gsl.ops.pairs import decode
from tests import dense

KNOWN = torch.tensor([0, -1, 2, 1, -1, -1, 0])


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("kernel", ["simple", "none"])
def test_the_residual_layer_equals_its_dense_formula(kernel):
    graph, z = dense.awkward_graph(), dense.leaf(dense.NODES, 4)
    weight = dense.leaf(graph.num_edges(), positive=True)
    layer = dense.randomised(DIFFormerConv(4, 4, 1, kernel, tau=0.3, update="residual"))
    u = layer.norm(z)
    own, value = layer.own_map(u), u @ layer.value_change[0].T
    message = dense.normalised(dense.looped(graph, weight)) @ value
    if kernel == "simple":
        attention = dense.rownorm(dense.omega(layer.query(own), layer.key(u), kernel))
        message = torch.lerp(message, attention @ value, layer.gate_logit.sigmoid())
        torch.testing.assert_close(layer.attention(graph, z, torch.arange(len(z))), attention)
    inputs = z, weight, *(p for p in layer.parameters() if p.requires_grad)
    expected = z + 2 * (0.7 * own + 0.3 * message).relu()
    dense.assert_same_value_and_gradient(layer(graph, z, weight), expected, inputs)


def test_fifteen_residual_layers_learn_what_only_depth_can_see():
    """Each node must tell the class of its path's first node, up to 5 edges away."""
    paths, length = 4, 6
    graph = dgl.batch([dgl.graph((range(length - 1), range(1, length)))] * paths)
    graph, classes = dgl.graph(graph.edges()), (torch.arange(paths) % 2).repeat_interleave(length)
    feat = F.one_hot(classes).float() * (torch.arange(paths * length) % length == 0)[:, None]
    model = DIFFormer(2, 16, 2, 15, dropout=0, update="residual", attention_layers=1)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(80):
        optimizer.zero_grad()
        F.cross_entropy(model(graph, feat), classes).backward()
        optimizer.step()
    assert model(graph, feat).argmax(1).equal(classes)
    assert [layer.kernel is not None for layer in model.layers] == [False] * 14 + [True]


def test_inference_and_blocks_give_the_whole_graphs_logits():
    graph, feat = dgl.to_bidirected(dgl.rand_graph(7, 20)).remove_self_loop(), torch.randn(7, 5)
    model = DIFFormer(5, 4, 3, kernel="none", update="residual", with_labels=True).eval()
    whole = model(graph, feat, known_labels=KNOWN)
    streamed = model.inference(graph, feat, known_labels=KNOWN, batch_size=3)
    torch.testing.assert_close(streamed, whole)
    graph.ndata["degree"], seeds = graph.in_degrees(), torch.tensor([4, 2])
    nodes, _, blocks = dgl.dataloading.NeighborSampler([-1, -1]).sample_blocks(graph, seeds)
    for block in blocks:
        block.srcdata["degree"] = graph.in_degrees()[block.srcdata[dgl.NID]]
    torch.testing.assert_close(model(blocks, feat[nodes], known_labels=KNOWN[nodes]), whole[seeds])


@pytest.mark.parametrize("as_tags", [False, True])
def test_in_training_a_label_is_either_settled_or_hidden_from_the_whole_model(as_tags):
    graph, feat = dense.awkward_graph(), torch.randn(7, 5)
    model = DIFFormer(5, 8, 3, dropout=0, update="residual", with_labels=True)

    def logits(first_label, seed):
        known = torch.cat([torch.tensor([first_label]), KNOWN[1:]])
        tags = F.one_hot(known.clamp(min=0), 3).float().masked_fill(known[:, None] < 0, torch.nan)
        torch.manual_seed(seed)
        return model(graph, feat, known_labels=tags if as_tags else known)

    hidden = []
    for seed in range(12):
        one, other = logits(0, seed), logits(1, seed)
        hidden.append(one.equal(other))
        assert hidden[-1] or min(one[0].softmax(0)[0], other[0].softmax(0)[1]) > 1 - 1e-6
    assert set(hidden) == {False, True}


def test_known_labels_are_checked():
    graph, feat = dense.awkward_graph(), torch.randn(7, 5)
    model = DIFFormer(5, 4, 3, with_labels=True)
    for labels, cause in ((None, r"takes known_labels.*\[7\]"), (KNOWN + 1, "row 2: 3 must be")):
        with pytest.raises(DataError, match=cause):
            model(graph, feat, known_labels=labels)
    with pytest.raises(SettingError, match="with_labels=True"):
        DIFFormer(5, 4, 3)(graph, feat, known_labels=KNOWN)
    with pytest.raises(SettingError, match="residual for known_labels"):
        VGCN(graph, feat, 4, 3, known_labels=KNOWN)


@pytest.mark.usefixtures("each_path")
def test_the_residual_network_equals_its_dense_formula_on_each_sample():
    graph, feat = dense.awkward_graph(), dense.leaf(7, 5)
    weights = dense.leaf(graph.num_edges(), 2, positive=True)
    net = dense.randomised(VGCN(graph, feat, 4, 3, network="residual", known_labels=KNOWN).network)
    rows = F.one_hot(KNOWN + 1)[:, 1:].double()

    def expected(weight):
        z = net.encoder_norm(net.encoder(feat)).relu() + rows @ net.label_encoder.vectors
        adjacency = dense.normalised(dense.looped(graph, weight))
        for norm, own, value in zip(net.norms, net.own_maps, net.value_maps, strict=True):
            z = z + (own(norm(z)) + adjacency @ value(norm(z))).relu()
        return net.output(net.output_norm(z)) + 25 * rows

    dense.assert_same_value_and_gradient(
        net(graph, feat, weights, known_labels=KNOWN),
        torch.stack([expected(weight) for weight in weights.T], dim=1),
        [feat, weights, *net.parameters()],
    )


@pytest.mark.usefixtures("each_path")
def test_the_amortised_posterior_starts_at_the_prior_and_equals_its_dense_formula():
    feat = dense.leaf(7, 5)
    edges = VGCN(dense.awkward_graph(), feat, 4, 3, "amortised", candidates=1).edges.double()
    prior, net = edges.support.prior_logits(feat), edges.posterior
    torch.testing.assert_close(edges.logits(), prior)

    dense.randomised(edges)
    observed = edges.support.keys[edges.support.observed]
    linked = torch.zeros(7, 7, dtype=torch.float64)
    linked[decode(observed)] = 1
    linked = linked + linked.T
    degree = 1 + 0.9 * linked.sum(dim=1)
    shared = 0.9**2 * (linked / (1 + degree).log()) @ linked
    small, large = degree.minimum(degree[:, None]), degree.maximum(degree[:, None])
    cosine = shared / (small * large).sqrt()
    of_pairs = (shared + 0.05).log(), (cosine + 1e-3).log(), shared / small, small.log()
    of_pairs = torch.stack([*of_pairs, large.log()], dim=2)
    of_nodes = torch.stack([degree, 1 + linked.sum(dim=1)], dim=1).log()

    def standardised(x, among):
        return (x - among.mean(dim=0)) / among.std(dim=0, correction=0).clamp(min=0.1)

    of_degrees = net.degree_encoder(standardised(of_nodes, of_nodes))
    states = net.norm(0.1 * net.encoder(feat) + of_degrees).relu()
    a, b = net.to_factors(states), net.to_bias(states)
    change = 3 * standardised(of_pairs, of_pairs[decode(observed)]) @ net.pair_weight
    change = (change + a @ net.weight.diag() @ a.T + b + b.T)[decode(edges.support.keys)]
    expected, chosen = (1 + net.slope) * prior + change, torch.tensor([5, 0, 3])
    single = {"rtol": 1e-4, "atol": 1e-4}  # the expected graph is described in float32
    for ours, theirs in ((edges.logits(), expected), (edges.logits(chosen), expected[chosen])):
        dense.assert_same_value_and_gradient(ours, theirs, [*net.parameters()], **single)


def test_the_amortised_posterior_learns_which_pairs_mislead():
    """A column tells each node's kind. Links within a kind share a class, and the others do not."""
    nodes = torch.arange(200)
    classes, kinds = nodes % 2, nodes // 2 % 2
    source, target = torch.randint(200, (2, 3000))
    keep = (kinds[source] != kinds[target]) | (classes[source] == classes[target])
    graph = dgl.graph((source[keep], target[keep]), num_nodes=200)
    feat = torch.stack([classes + torch.randn(200), 4.0 * kinds - 2], dim=1)
    only_kinds = feat * torch.tensor([0, 1])  # by the noise, it could learn each label by heart
    options = {"candidates": 0, "beta": 1e-3, "dropout": 0, "num_layers": 1}
    model = VGCN(graph, only_kinds, 8, 2, "amortised", **options)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for step in range(160):
        model.edges.requires_grad_(step >= 80)  # to an untrained network, good pairs can look bad
        optimizer.zero_grad()
        model.loss(feat, classes, nodes).backward()
        optimizer.step()
    learned = model.posterior_graph()
    (source, target), probability = learned.edges(), learned.edata["probability"]
    within = kinds[source] == kinds[target]
    assert probability[within].mean() > 0.7
    assert probability[~within].mean() < 0.1
