"""Direction and relation type in the messages of DIFFormer and VGCN."""

from dataclasses import replace

import dgl
import pytest
import torch
import torch.nn.functional as F

from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.nn import VGCN, DIFFormer, DIFFormerConv, EdgePrior, TypedEdges
from dgl_gsl.nn.typed_messages import TypedMessages
from dgl_gsl.ops.pairs import encode, pairs_of
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.ops.typed_edges import TypedAdjacency
from dgl_gsl.pipeline import MODELS
from dgl_gsl.pipeline.problems import batches_of
from dgl_gsl.training import Problem, Validation, fit
from tests import dense

RELATIONS = torch.tensor([0, 2, 0, 0, 2, 2, 0, 2, 0])  # of three, so one never occurs
GRAPH = dense.awkward_graph()
EDGES = TypedEdges.of_graph(GRAPH, RELATIONS)
NETWORKS = ["residual", "separate", "gcn", "pagerank"]
POWERS = torch.tensor([1, 3])


def dense_messages(module, edges, weight, z):
    """R-GCN's sum, with a full matrix for each type."""
    a = torch.zeros(edges.num_types, len(z), len(z), dtype=torch.float64)
    a = a.index_put((edges.types, edges.target, edges.source), weight, accumulate=True)
    a = a / ((1 + a.sum(dim=2, keepdim=True)) * (1 + a.sum(dim=(0, 2))[:, None])).sqrt()
    into = torch.cat([module.into.weight.T, module.into.bias[None]])
    maps = [into @ g.diag() @ module.out_of.weight.T for g in module.gates.view(len(a), -1)]
    return sum(a_t @ F.pad(z, (0, 1), value=1) @ w_t for a_t, w_t in zip(a, maps, strict=True))


@pytest.mark.parametrize("samples_of_z", [1, 2])
def test_the_messages_match_the_dense_formula(each_path, samples_of_z):
    module, z = dense.randomised(TypedMessages(3, 6)), dense.leaf(7, samples_of_z, 3)
    own, sampled = dense.leaf(18, positive=True), dense.leaf(18, 2, positive=True)
    factor = sampled * (torch.arange(18) % 5 > 0)[:, None]
    ours = module(TypedAdjacency(replace(EDGES, weight=own).times(factor), z), z)
    expected = [dense_messages(module, EDGES, own * factor[:, s], z[:, -s]) for s in (0, 1)]
    inputs = z, own, sampled, *module.parameters()
    dense.assert_same_value_and_gradient(ours, torch.stack(expected, dim=1), inputs)


@pytest.mark.parametrize("update", ["none", "residual"])
def test_a_layer_adds_them_to_its_message(update):
    layer = DIFFormerConv(3, 3, kernel="none", tau=0.3, update=update, num_edge_types=6)
    layer, z = dense.randomised(layer), dense.leaf(7, 3)
    u = z if update == "none" else layer.norm(z)
    message = dense.normalised(dense.looped(GRAPH)) @ u @ layer.value_maps()[0].T
    message = message + dense_messages(layer.typed, EDGES, torch.ones(18).double(), u)
    if update == "none":
        expected = layer.norm(0.7 * z + 0.3 * message)
    else:
        expected = z + 2 * (0.7 * layer.own_map(u) + 0.3 * message).relu()
    ours = layer(GRAPH, z, typed_edges=EDGES)
    dense.assert_same_value_and_gradient(ours, expected, [z, *layer.typed.parameters()])


def test_a_model_starts_as_it_would_be_without_types():
    feat, typed, plain = torch.randn(7, 3), DIFFormer(3, 4, 2, num_edge_types=6), DIFFormer(3, 4, 2)
    found = typed.load_state_dict(plain.state_dict(), strict=False)
    assert all(".typed." in name for name in found.missing_keys)
    assert typed.eval()(GRAPH, feat, typed_edges=EDGES).equal(plain.eval()(GRAPH, feat))


def test_layer_wise_inference_and_hooked_layers_give_the_same():
    model = dense.randomised(DIFFormer(3, 4, 2, update="residual", num_edge_types=6))
    feat, edges = dense.leaf(7, 3), replace(EDGES)
    with torch.inference_mode():  # what this caches must still serve in training
        streamed = model.inference(GRAPH, feat, typed_edges=edges, batch_size=2)
    model.layers[0].register_forward_hook(lambda *_: None)
    logits = model(GRAPH, feat, typed_edges=edges)
    logits.sum().backward()
    torch.testing.assert_close(logits, streamed)


def test_the_edges_among_some_nodes_keep_their_types_and_weights():
    nodes, edges = torch.tensor([3, 6, 0, 2]), replace(EDGES, weight=torch.arange(18.0))
    part = edges.among(nodes)
    inside = torch.isin(edges.source, nodes) & torch.isin(edges.target, nodes)
    ours = torch.stack([nodes[part.source], nodes[part.target], part.types, part.weight])
    expected = torch.stack([edges.source, edges.target, edges.types, edges.weight])[:, inside]
    assert ours[:, part.weight.argsort()].equal(expected)


def test_every_parameter_has_a_gradient_on_a_batch_with_no_edge(each_path):
    """Workers exchange their gradients as one array."""
    feat = torch.randn(7, 3)
    model = VGCN(GRAPH, feat, 4, 2, network="residual", candidates=0, typed_edges=EDGES)
    model(feat, torch.tensor([0, 4, 6])).sum().backward()
    assert all(p.grad.isfinite().all() for p in model.network.parameters())


@pytest.mark.parametrize("batch", [None, torch.tensor([3, 1, 0, 2])])
@pytest.mark.parametrize("network", NETWORKS)
def test_a_typed_edge_comes_up_with_its_pair(network, batch, monkeypatch):
    feat, options = dense.leaf(7, 3), {"prior": EdgePrior(0.6), "num_samples": 2}
    model = dense.randomised(VGCN(GRAPH, feat, 4, 2, network=network, typed_edges=EDGES, **options))
    monkeypatch.setattr(model, "_sample", lambda logits, _: logits.sigmoid()[:, None] ** POWERS)
    posterior, nodes = model.posterior_graph(), torch.arange(7) if batch is None else batch
    chance = dense.adjacency(posterior, posterior.edata["probability"])[nodes][:, nodes]
    graph, edges = (
        dgl.graph(chance.nonzero(as_tuple=True), num_nodes=len(nodes)),
        EDGES.among(nodes),
    )
    logits = model(feat, batch)
    for ours, weight in zip(logits.unbind(1), (chance**power for power in POWERS), strict=True):
        typed = replace(edges, weight=weight[edges.source, edges.target])
        given = graph, feat[nodes], weight[graph.edges()]
        torch.testing.assert_close(ours, model.network(*given, typed_edges=typed))
        assert not ours.allclose(model.network(*given, typed_edges=typed.times(0 * typed.weight)))


def test_your_own_network_gets_the_typed_edges_of_each_sample():
    seen = []

    class Network(torch.nn.Module):
        def forward(self, graph, feat, edge_weight, typed_edges):
            of_pairs = edge_weight[graph.edge_ids(typed_edges.source, typed_edges.target)]
            seen.append(typed_edges.weight)
            torch.testing.assert_close(typed_edges.weight, of_pairs)
            return feat

    feat = torch.randn(7, 2)
    VGCN(GRAPH, feat, 4, 2, network=Network(), prior=EdgePrior(0.5), typed_edges=EDGES)(feat)
    assert len(seen) == 3
    assert not seen[0].allclose(seen[1])


def typed_call(graph=GRAPH, edges=EDGES, types=6):
    DIFFormer(3, 4, 2, 1, num_edge_types=types)(graph, torch.randn(7, 3), typed_edges=edges)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: replace(EDGES, num_types=5), "types must be integers from 0 to 4"),
        (lambda: replace(EDGES, num_nodes=5), "source, row 8: node id 5 is out of range"),
        (lambda: replace(EDGES, weight=-torch.ones(18)), "the weight is negative"),
        (lambda: TypedEdges.of_graph(GRAPH, RELATIONS[1:]), "but there are 9 edges"),
        (lambda: TypedEdges.of_graph(GRAPH, RELATIONS, 2), "integers from 0 to 1"),
        (lambda: typed_call(edges=None), "a call needs typed_edges"),
        (lambda: typed_call(edges=RELATIONS), "must be dgl_gsl.nn.TypedEdges"),
        (lambda: typed_call(edges=replace(EDGES, num_nodes=8)), "for 8 nodes, but there are 7"),
        (lambda: typed_call(types=0), "built with num_edge_types=0"),
        (lambda: typed_call([dgl.to_block(GRAPH, torch.arange(7))]), "not for blocks"),
        (lambda: VGCN(GRAPH, torch.eye(7), 4, 2, network="mlp", typed_edges=EDGES), "another"),
    ],
)
def test_what_does_not_fit_is_refused(call, cause):
    with pytest.raises((DataError, SettingError), match=cause):
        call()


def generated(shows_in, nodes=240, degree=16, every=2):
    """Links join uniform pairs, and the columns are noise. Not even degrees tell the classes.

    With "direction", links run from a class to the next of three, or either way within one. With
    "relation", a link's type is whether its ends share their class.
    """
    classes, ids = torch.randperm(nodes) % 3, torch.arange(nodes)
    source, target = torch.randint(nodes, (2, nodes * degree // 2))
    gap = (classes[target] - classes[source]) % 3
    if shows_in == "direction":
        ends = torch.where(gap == 2, torch.stack([target, source]), torch.stack([source, target]))
        edges = TypedEdges.of_graph(dgl.graph(tuple(ends), num_nodes=nodes))
    else:
        ends = torch.cat([source, target]), torch.cat([target, source])
        edges = TypedEdges(*ends, (gap == 0).long().repeat(2), 2, nodes)
    graph = dgl.to_bidirected(edges.as_graph().remove_self_loop())
    train, (val, test) = ids[::every], ids[ids % every > 0].tensor_split(2)
    known = torch.where(ids % every == 0, classes, -1)
    validation = Validation(val, classes[val], "accuracy")
    problem = Problem(graph, torch.randn(nodes, 1), known, train, 3, validation, typed_edges=edges)
    return problem, test, classes[test]


@pytest.mark.parametrize(("shows_in", "batch_size"), [("relation", None), ("direction", 160)])
@pytest.mark.parametrize(
    ("model", "settings"),
    [("difformer", {"update": "residual"}), ("vgcn", {"network": "residual", "prior": "fixed"})],
)
def test_classes_that_show_only_in_the_types_are_learned(model, settings, shows_in, batch_size):
    problem, test, truth = generated(shows_in)
    problem = replace(problem, batch_size=batch_size)
    objective = next(MODELS[model](hidden=16, layers=2, **settings).trials(problem, 0)).objective
    found = fit(objective, problem.validation, epochs=50, lr=0.02, batches=batches_of(problem, 0))
    assert (found.probabilities[test].argmax(dim=1) == truth).float().mean() > 0.9


def test_typed_edges_follow_a_repair():
    problem, *_ = generated("direction")
    kept = pairs_of(problem.graph)[::2]
    repair = Strengths(kept, torch.rand(len(kept)).numpy())
    trial = next(MODELS["difformer"](update="residual").trials(problem.repaired(repair), 0))
    edges = trial.objective.node_inputs["typed_edges"]
    assert set(encode(edges.source, edges.target)) == set(kept)
    assert edges.weight.equal(repair.between(edges.source, edges.target))


def test_with_few_labels_validation_chooses_between_typed_and_untyped_networks():
    problem, *_ = generated("relation", nodes=30)

    def typed(model, **settings):
        trials = MODELS[model](**settings).trials(problem, 0)
        return [any(".typed." in x for x in trial.objective.model.state_dict()) for trial in trials]

    assert typed("vgcn", prior="fixed") == [True, False, True, False, False]
    assert typed("vgcn", prior="fixed", typed_edges=False) == [False] * 4
    assert typed("difformer") == [False, True]
    assert typed("difformer", typed_edges=True) == [True, True]
