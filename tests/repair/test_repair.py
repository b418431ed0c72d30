"""The fitted prior and its audit, on graphs whose fakes are known."""

import dgl
import numpy as np
import pytest
import torch

from dgl_gsl.data import load
from dgl_gsl.errors import DataError
from dgl_gsl.evaluation import score_audit
from dgl_gsl.nn import GCN, VGCN
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import contains, distinct, encode, graph_of, pair_set, pairs_of
from dgl_gsl.repair import EdgeAudit, budget, fit_prior
from dgl_gsl.repair.belief import Belief, BelievedGraph
from dgl_gsl.repair.cross_fitted import CrossFitted
from dgl_gsl.repair.pair_features import Queries
from dgl_gsl.transforms import AddEdges, EdgeChanges, RemoveEdges, RepairGraph
from tests import dense, toy


@pytest.fixture(scope="module")
def digits():
    return load("digits")


def fitted(data, graph, **changes):
    split = data.splits[0]
    given = {"feat": data.features, "labels": data.labels}
    masks = {"train_mask": split.train, "val_mask": split.val}
    return fit_prior(graph, **given | masks | changes)


@pytest.mark.parametrize(
    "changes",
    [{}, {"val_mask": None}, {"labels": None, "train_mask": None}, {"feat": None}],
    ids=["all", "no validation", "no labels", "no features"],
)
def test_the_audit_finds_fakes_and_their_share(digits, changes):
    graph, truth = AddEdges(0.5).apply(digits.graph)
    prior = fitted(digits, graph, **changes)
    assert score_audit(prior.audit, truth)["fake_auroc"] > 0.97
    assert prior.audit.fake_share == pytest.approx(1 / 3, abs=0.05)
    is_fake = torch.from_numpy(contains(truth.added, prior.audit.keys))
    assert prior.audit.real_probability[is_fake].mean() < 0.15
    assert prior.probabilities[is_fake].mean() < 0.15


def test_the_budget_for_large_graphs_finds_them_too(digits, monkeypatch):
    monkeypatch.setattr(budget, "LARGE_GRAPH_SIZE", 0)
    graph, truth = AddEdges(1).apply(digits.graph)
    assert score_audit(fitted(digits, graph).audit, truth)["fake_auroc"] > 0.97


def test_removed_edges_lead_the_missing_ones_and_none_is_called_fake(digits):
    graph, truth = RemoveEdges(0.3).apply(digits.graph)
    audit = fitted(digits, graph).audit
    assert score_audit(audit, truth)["missing_precision_at_100"] > 0.5
    assert audit.fake_share < 0.02


def test_a_wholly_random_graph_gets_no_share(digits):
    graph = graph_of(pair_set(*torch.randint(digits.num_nodes, (2, 8000))), digits.num_nodes)
    audit = fitted(digits, graph).audit
    assert (audit.fake_share, audit.fake_share_interval) == (None, None)
    assert "look like chance" in audit.withheld
    assert audit.suspects(1)[1] >= 0.5


def test_fakes_that_gather_at_a_few_nodes_are_found(digits):
    spam = pair_set(torch.randint(20, (3000,)), torch.randint(digits.num_nodes, (3000,)))
    graph = graph_of(distinct(pairs_of(digits.graph), spam), digits.num_nodes)
    truth = EdgeChanges.between(digits.graph, graph)
    assert score_audit(fitted(digits, graph).audit, truth)["fake_auroc"] > 0.93


def test_with_no_graph_the_learned_edges_join_like_classes(digits):
    prior = fitted(digits, None)
    agree = digits.labels[prior.pairs[:, 0]] == digits.labels[prior.pairs[:, 1]]
    assert prior.probabilities[agree].sum() > 0.85 * prior.probabilities.sum() > digits.num_nodes
    assert prior.audit.fake_share is None


def test_labels_outside_the_masks_are_never_read(digits):
    scrambled = torch.where(digits.splits[0].test, -99, digits.labels)
    first, second = (fitted(digits, digits.graph, labels=y) for y in (digits.labels, scrambled))
    assert first.probabilities.equal(second.probabilities)
    assert first.audit.real_probability.equal(second.audit.real_probability)


def test_a_pair_is_described_the_same_whether_or_not_it_is_linked():
    keys, x = pair_set(*torch.randint(40, (2, 150))), dense.unit(torch.randn(40, 8))
    features, rows = CrossFitted(Queries(keys[:1], keys[:0], keys[:0]), x, x, folds=4, seed=0), []
    for linked in (keys, keys[1:]):
        half = torch.full((len(linked),), 0.5)
        graph = BelievedGraph(linked, PairGraph(linked, 40), half, most_steps=6)
        belief = Belief(graph, half, lambda kept, g=graph: g.smooth(x, kept).softmax(1))
        rows.append(features(lambda belief=belief: belief))
    torch.testing.assert_close(*rows)


def test_audit_scores_match_a_worked_example():
    probability = torch.tensor([0.1, 0.9, 0.3, 0.2, 0.6, 0.7], dtype=torch.float64)
    audit = EdgeAudit(np.arange(6), torch.arange(6) < 4, probability, 0.3)
    assert score_audit(audit, EdgeChanges(added=np.array([0, 2]), removed=np.array([5]))) == {
        "true_fake_share": 0.5,
        "fake_auroc": 0.75,
        "fake_precision_at_100": 0.5,
        "fake_precision_at_k": 0.5,
        "missing_precision_at_100": 0.5,
        "missing_precision_at_k": 1.0,
    }


def test_vgcn_starts_at_the_fitted_prior_and_training_moves_it(digits):
    graph, feat, train = AddEdges(1)(digits.graph), digits.features / 16, digits.splits[0].train
    prior = fitted(digits, graph)
    model = VGCN(graph, feat, 16, 10, prior=prior, network="pagerank")

    def beliefs():
        learned = model.posterior_graph()
        return learned.edata["probability"][learned.edge_ids(*prior.pairs.T)].double()

    torch.testing.assert_close(beliefs(), prior.probabilities, atol=1e-6, rtol=0)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(10):
        optimizer.zero_grad()
        model.loss(feat, digits.labels, train).backward()
        optimizer.step()
    assert (beliefs() - prior.probabilities).abs().max() > 0.01


def test_the_transform_helps_a_plain_gcn(digits):
    split, feat = digits.splits[0], digits.features / 16
    noisy = AddEdges(4)(digits.graph).int()
    noisy.ndata.update(feat=feat, label=digits.labels, train_mask=split.train, val_mask=split.val)
    repaired = RepairGraph()(noisy)
    assert (repaired.idtype, set(repaired.ndata)) == (torch.int32, set(noisy.ndata))
    assert not noisy.edata
    source, target = repaired.edges()
    assert (
        repaired.edata["observed"].numpy().tolist()
        == contains(pairs_of(noisy), encode(source, target)).tolist()
    )

    def accuracy(graph, weight):
        model = GCN(64, 32, 10, dropout=0)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
        for _ in range(40):
            optimizer.zero_grad()
            logits = model(graph, feat, weight)
            torch.nn.functional.cross_entropy(
                logits[split.train], digits.labels[split.train]
            ).backward()
            optimizer.step()
        return (logits.argmax(dim=1) == digits.labels)[split.test].float().mean()

    assert accuracy(repaired, repaired.edata["weight"]) > accuracy(noisy, None) + 0.03


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x, y: fit_prior(None, None), "a graph, features or both"),
        (lambda g, x, y: fit_prior(g, x, y), "together"),
        (lambda g, x, y: fit_prior(g, x, y, y >= 0, y > 0), "overlap"),
        (lambda g, x, y: fit_prior(g, x[:3]), "3 rows"),
        (lambda g, x, y: fit_prior(dgl.batch([g, g]), None), "batch"),
        (lambda g, x, y: RepairGraph("h")(g), r"no ndata\['h'\]"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(DataError, match=message):
        call(dense.awkward_graph(), torch.randn(7, 3), torch.arange(7) % 2)


def test_placeholder_features_count_as_none(digits):
    ones, none = (fitted(digits, digits.graph, feat=x) for x in (torch.ones(1797, 3), None))
    assert ones.probabilities.equal(none.probabilities)


def test_with_no_labels_a_tree_keeps_its_edges():
    children = np.arange(1, 121)
    prior = fit_prior(graph_of(pair_set((children - 1) // 3, children), 121), None)
    assert prior.probabilities[prior.audit.observed].min() > 0.9


def test_with_neither_edges_nor_features_no_edge_is_invented():
    assert len(fit_prior(dgl.graph(([], []), num_nodes=50), None).pairs) == 0


def test_duplicate_features_make_no_hubs():
    assert fit_prior(None, torch.eye(3).repeat(400, 1)).pairs.flatten().bincount().max() < 120


def test_the_smooth_posterior_starts_at_a_prior_per_pair(digits):
    prior = fitted(digits, digits.graph)
    learned = VGCN(digits.graph, digits.features, 8, 10, "smooth", prior=prior).posterior_graph()
    beliefs = learned.edata["probability"][learned.edge_ids(*prior.pairs.T)]
    torch.testing.assert_close(beliefs.double(), prior.probabilities, atol=0.01, rtol=0)


@pytest.mark.parametrize("graph", ["small", "huge", "edgeless"])
@pytest.mark.parametrize("features", ["numbers", "words", "none"])
@pytest.mark.parametrize("labels", [{}, {"labels": None, "train_mask": None}], ids=["on", "off"])
def test_the_fit_neither_follows_nor_sets_the_default_dtype(graph, features, labels, monkeypatch):
    kinds = {"numbers": torch.randn(toy.NODES, 6), "words": torch.rand(toy.NODES, 40) < 0.2}
    data = toy.dataset(
        features=kinds.get(features), **{"edges": None} if graph == "edgeless" else {}
    )
    if graph == "huge":
        monkeypatch.setattr(budget, "HUGE_GRAPH_PAIRS", 100)
    usual, set_default = fitted(data, data.graph, **labels), torch.set_default_dtype
    monkeypatch.delattr(torch, "set_default_dtype")
    set_default(torch.float64)
    try:
        again = fitted(data, data.graph, **labels)
    finally:
        set_default(torch.float32)
    torch.testing.assert_close(
        again.as_tensors(), usual.as_tensors(), rtol=0, atol=0, equal_nan=True
    )
