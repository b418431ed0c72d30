import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dgl_gsl.data import load
from dgl_gsl.evaluation import score_audit
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import pairs_of
from dgl_gsl.repair import fit_prior
from dgl_gsl.repair.leave_one_out import LeaveOneOut
from dgl_gsl.repair.pair_features import Queries
from dgl_gsl.transforms import AddEdges
from tests import toy


def test_a_pair_is_described_the_same_whether_or_not_it_is_linked():
    keys, embedding = pairs_of(toy.dataset().graph), F.normalize(torch.randn(toy.NODES, 5))

    def features(linked):
        adjacency = PairGraph(linked, toy.NODES, batch_size=7).adjacency(torch.ones(len(linked)))
        return LeaveOneOut(Queries(linked, keys[:0], keys[:0]), adjacency, embedding).of

    without = [features(np.delete(keys, i))(keys[i : i + 1], False) for i in range(len(keys))]
    torch.testing.assert_close(features(keys)(keys, True), torch.cat(without), atol=1e-4, rtol=0)


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("has_features", [False, True])
def test_the_sampled_fit_finds_fakes_and_their_share(has_features, has_labels, monkeypatch):
    monkeypatch.setattr("dgl_gsl.repair.budget.HUGE_GRAPH_PAIRS", 100)
    data = load("digits")
    graph, changes = AddEdges(0.5).apply(data.graph)
    labels = (data.labels, data.splits[0].train, data.splits[0].val) if has_labels else ()
    prior = fit_prior(graph, data.features if has_features else None, *labels)
    assert score_audit(prior.audit, changes)["fake_auroc"] > (0.95 if has_features else 0.8)
    assert prior.audit.fake_share == pytest.approx(1 / 3, abs=0.1)
    assert prior.rule.cut is not None
