"""The audit's own stage, on generated graphs whose fakes are known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from dgl_gsl.auditing import audit_dataset
from dgl_gsl.data import Dataset
from dgl_gsl.errors import DataError
from dgl_gsl.ops.neighbours import neighbour_pairs
from dgl_gsl.ops.overlap import shared_neighbours, symmetric_matrix
from dgl_gsl.ops.pairs import contains, decode, distinct, encode, ends_of, graph_of, pair_set
from dgl_gsl.ops.ranking import area_under_roc
from dgl_gsl.repair import EdgeAudit, budget, fit_prior
from dgl_gsl.repair.auditor import Context, Trait
from dgl_gsl.repair.auditor.chance import rewired
from dgl_gsl.repair.auditor.features import AuditFeatures
from dgl_gsl.repair.auditor.kinds import Kinds
from dgl_gsl.repair.auditor.mixture import weigh_traits
from tests import toy

NODES, GROUPS = 400, 20
GROUP = np.arange(NODES) % GROUPS


def communities(count=2400):
    rng = np.random.default_rng(0)
    source = rng.integers(NODES, size=count)
    return pair_set(source, (source + GROUPS * rng.integers(NODES, size=count)) % NODES)


def columns():
    return 2 * np.eye(GROUPS)[GROUP] + np.random.default_rng(1).normal(size=(NODES, GROUPS))


def two_sided(count=2500):
    """Users, from 0 to 299, rate the films of their taste."""
    rng = np.random.default_rng(0)
    users = rng.integers(300, size=count)
    return pair_set(users, 300 + users % 5 + 5 * rng.integers(20, size=count))


def audited(*keys, pairs=None, **arrays):
    data = Dataset.from_arrays(edges=ends_of(distinct(*keys)), **arrays)
    return audit_dataset(data, pairs=pairs)


def auroc(audit, real):
    observed = audit.observed.numpy()
    return area_under_roc(
        audit.real_probability.numpy()[observed], contains(real, audit.keys[observed])
    )


@cache
def with_uniform_fakes():
    keys = distinct(
        communities(), pair_set(*np.random.default_rng(2).integers(NODES, size=(2, 500)))
    )
    return keys, audited(keys, features=columns())


def test_uniform_fakes_get_their_share_and_a_reason():
    keys, audit = with_uniform_fakes()
    least, most = audit.fake_share_interval
    assert least < 1 - len(communities()) / len(keys) < most < least + 0.15
    assert auroc(audit, communities()) > 0.95
    places = audit.top(True, 20)
    counts = shared_neighbours(keys, NODES, audit.keys[places]).int().tolist()
    for reason, count in zip(audit.reasons(places), counts, strict=True):
        assert reason.startswith(f"{count or 'no'} shared neighbour")
        assert count or "would be usual" in reason


def test_meaningless_columns_and_asked_pairs_change_nothing():
    (keys, audit), rng = with_uniform_fakes(), np.random.default_rng(3)
    asked = ends_of(pair_set(*rng.integers(NODES, size=(2, 3000))))
    again = audited(keys, features=np.c_[columns(), rng.normal(size=(NODES, 4))], pairs=asked)
    assert again.fake_share == pytest.approx(audit.fake_share, abs=1e-3)
    places = np.searchsorted(again.keys, audit.keys)
    torch.testing.assert_close(
        again.real_probability[places], audit.real_probability, atol=0.01, rtol=0
    )
    asked = asked[~contains(keys, encode(*asked.T))]
    scores = again.real_probability.numpy()[again.places_of(asked[:, ::-1])]
    assert area_under_roc(scores, np.equal(*GROUP[asked].T)) > 0.97


def test_an_audit_survives_storage():
    audit = with_uniform_fakes()[1]
    stored = EdgeAudit.from_tensors(audit.as_tensors(), audit.fake_share)
    places, nodes = np.arange(len(audit.keys)), np.arange(NODES)
    assert stored.fake_share_interval == audit.fake_share_interval
    assert stored.reasons(places) == audit.reasons(places)
    assert stored.node_reasons(nodes) == audit.node_reasons(nodes)


@pytest.mark.parametrize("large_from", [10**6, 0], ids=["small", "large"])
def test_nodes_that_gather_fakes_are_the_most_suspect(large_from, monkeypatch):
    monkeypatch.setattr(budget, "LARGE_GRAPH_SIZE", large_from)
    rng = np.random.default_rng(4)
    audit = audited(
        communities(), pair_set(rng.integers(5, size=200), rng.integers(NODES, size=200))
    )
    assert auroc(audit, communities()) > 0.95
    assert set(audit.node_suspicion.topk(5).indices.tolist()) == set(range(5))
    assert audit.node_reasons([0])[0].endswith("links are unexpected")


def test_fakes_between_look_alikes_are_found():
    features = torch.tensor(columns() - np.eye(GROUPS)[GROUP]).float()
    alike = neighbour_pairs(features, 4)
    fakes = alike[np.not_equal(*GROUP[ends_of(alike)].T)][::2]
    audit = audited(communities(), fakes, features=features)
    assert auroc(audit, communities()) > 0.95
    assert "look alike, but little else" in audit.reasons(audit.top(True, 1))[0]


@pytest.mark.parametrize("shape", ["among themselves", "at the same nodes"])
def test_a_ring_leads_the_suspect_nodes(shape):
    rng, ring = np.random.default_rng(6), NODES + np.arange(15)
    obscure = ring[-1] + np.arange(1, 7)
    others = rng.choice(ring, 90) if shape == "among themselves" else np.tile(obscure, 15)
    cover = pair_set(ring.repeat(3), rng.integers(NODES, size=45))
    audit = audited(communities(), pair_set(ring.repeat(6), others), cover)
    assert set(ring) <= set(audit.node_suspicion.topk(25).indices.tolist())
    assert "vouch for each other" in audit.node_reasons(ring[:1])[0]
    assert audit.real_probability[audit.places_of([[ring[1], others[6]]])] < 0.5


def tastes(count, users, films, ratings, stray):
    """Each taste has so many users and films. A `stray` share of the ratings go to any film."""
    rng, raters = np.random.default_rng(count), np.arange(count * users).repeat(ratings)
    is_stray = rng.random(len(raters)) < stray
    taste = np.where(is_stray, rng.integers(count, size=len(raters)), raters % count)
    return pair_set(raters, count * (users + rng.integers(films, size=len(raters))) + taste)


@pytest.mark.parametrize("shape", [(4, 30, 15, 8, 0), (6, 12, 6, 4, 0.05), (12, 60, 30, 6, 0.1)])
def test_a_few_tastes_among_users_and_films_are_no_rings(shape):
    audit = audited(tastes(*shape))
    assert audit.node_suspicion.max() < 0.5
    assert not any("vouches" in x for x in audit.reasons(audit.top(True)))


def test_accounts_that_rate_the_same_films_are_a_ring():
    accounts, films = 630 + np.arange(15), 645 + np.arange(8)
    cover = pair_set(accounts.repeat(2), np.random.default_rng(0).integers(450, 630, 30))
    ring = pair_set(accounts.repeat(8), np.tile(films, 15))
    suspicion = audited(tastes(3, 150, 60, 8, 0.1), ring, cover).node_suspicion
    assert suspicion[:450].max() < 0.5  # no other user
    assert suspicion[:630].max() < suspicion[630:].min()


def test_a_burst_in_time_gives_fakes_away():
    rng = np.random.default_rng(7)
    real = communities(900)
    keys = distinct(real, pair_set(*rng.integers(NODES, size=(2, 200))))
    times = np.where(contains(real, keys), rng.random(len(keys)), 0.5 + rng.random(len(keys)) / 1e3)
    plain, timed = audited(keys), audited(keys, edge_data={"time": times})
    assert 1 - auroc(timed, real) < (1 - auroc(plain, real)) / 2
    assert "from the same short period" in timed.reasons(timed.top(True, 1))[0]


def test_a_trait_counts_only_if_it_is_no_chance():
    rng = np.random.default_rng(8)
    is_fake = rng.random(4000) < 0.1
    p, degrees = rng.random(4000) * np.where(is_fake, 1, 0.05), np.zeros((2, 4000))
    noise = Trait(rng.integers(6, size=4000).astype(np.int8), tuple("abcdef"))
    assert not weigh_traits([noise], p, degrees)[0].any()
    shifts, phrases = weigh_traits([noise, Trait(is_fake.astype(np.int8), ("g", "h"))], p, degrees)
    assert shifts[is_fake].max() < -2 < 2 < shifts[~is_fake].min()
    assert set(phrases[is_fake]) == {7}


@pytest.mark.parametrize("kinds", [None, np.arange(400) >= 300], ids=["undeclared", "declared"])
def test_two_sides_get_no_link_within_one(kinds):
    rng = np.random.default_rng(9)
    fakes = pair_set(rng.integers(300, size=200), rng.integers(300, 400, 200))
    audit = audited(two_sided(), fakes, kinds=kinds, pairs=[[0, 5]])
    users, films = audit.missing()[0].T
    assert (users < 300).all()
    assert (films >= 300).all()
    assert (users % 5 == films % 5)[:100].all()
    assert auroc(audit, two_sided()) > 0.85
    assert audit.reasons(audit.places_of([[0, 5]])) == ["nodes of these kinds never link"]
    assert not any("shared" in x for x in audit.reasons(audit.top(True, 20)))


def test_the_audit_leaves_the_prior_as_it_was_and_adds_pairs_that_can_link(monkeypatch):
    monkeypatch.setattr(budget, "LARGE_GRAPH_SIZE", 0)  # for its fewer rounds
    graph = graph_of(two_sided(300), 400)
    bare, prior = (fit_prior(graph, None, context=x) for x in (None, Context()))
    places = np.searchsorted(prior.audit.keys, bare.audit.keys)
    assert prior.probabilities[places].equal(bare.probabilities)
    assert np.delete(prior.probabilities.numpy(), places).max() < 2e-4
    assert ((prior.audit.missing()[0] >= 300).sum(dim=1) == 1).all()


def test_sides_are_found_despite_a_few_links_within_them():
    def kinds_of(*keys):
        keys = distinct(*keys)
        return Kinds(keys, None, NODES, symmetric_matrix(keys, np.ones(len(keys), "f"), NODES))

    within = pair_set(*np.random.default_rng(10).integers(300, size=(2, 40)))
    across = pair_set(np.arange(300), 300 + np.arange(300) // 3)
    kinds = kinds_of(two_sided(), across, within)
    assert kinds.can_link(two_sided()).all()
    assert not kinds.can_link(within).any()
    assert not kinds_of(communities(500)).are_two_sided


def test_with_hardly_any_cycle_only_unequal_sides_count():
    def is_two_sided(keys):
        matrix = symmetric_matrix(keys, np.ones(len(keys), np.float32), 40)
        return Kinds(keys, None, 40, matrix).are_two_sided

    assert not is_two_sided(pair_set(np.arange(40), np.arange(1, 41) % 40))
    assert is_two_sided(pair_set(np.arange(35), 35 + np.arange(35) % 5))


def test_rewired_pairs_are_unlinked_and_keep_the_kinds_and_the_degrees():
    rng = np.random.default_rng(11)
    keys = pair_set(rng.integers(300, size=1500), 300 + (100 * rng.random(1500) ** 2).astype(int))
    drawn, _ = rewired(keys, keys % 3, (np.arange(400) >= 300) * 1, 20_000, rng)
    users, films = decode(drawn)
    assert not contains(keys, drawn).any()
    assert users.max() < 300 <= films.min()
    assert np.corrcoef(np.bincount(films)[300:], np.bincount(decode(keys)[1])[300:])[0, 1] > 0.95


def test_a_pair_is_spread_over_without_its_own_link():
    keys, x = communities(600), torch.nn.functional.normalize(torch.randn(NODES, 8))
    tables = []
    for linked in (keys, keys[1:]):
        features = AuditFeatures(linked, NODES, (x, x), budget.audit_budget_for(NODES, 600), seed=0)
        given = features.folds_of(keys[:1]), np.zeros(len(linked)), np.random.default_rng(0)
        tables.append(features(keys[:1], *given).described()[:, 2:])
    torch.testing.assert_close(*tables)


def test_shared_neighbours_are_the_square_of_the_adjacency(each_path):
    keys, pairs = communities(), np.arange(0, 70_000, 13)
    dense = symmetric_matrix(keys, np.ones(len(keys)), NODES).toarray()
    assert shared_neighbours(keys, NODES, pairs).tolist() == (dense @ dense)[decode(pairs)].tolist()


@pytest.mark.parametrize(
    "edges",
    [
        [(0, k) for k in range(1, 60)],
        [(k, k + 1) for k in range(60)],
        [(2 * k, 2 * k + 1) for k in range(40)],
        [(a, b) for a in range(8) for b in range(8, 16)],
        [(0, 1), (1, 2)],
    ],
    ids=["star", "path", "matching", "all across", "tiny"],
)
def test_a_graph_with_nothing_to_learn_from_gets_no_share(edges):
    audit = audit_dataset(Dataset.from_arrays(edges=edges), pairs=[[0, 2]])
    assert audit.fake_share is None
    assert audit.withheld
    assert audit.real_probability.isfinite().all()
    assert audit.suspects(1)[1] >= 0.5
    assert all(audit.reasons(np.arange(len(audit.keys))))


def test_a_huge_graph_is_audited_from_the_priors_evidence(monkeypatch):
    keys = with_uniform_fakes()[0]
    monkeypatch.setattr(budget, "HUGE_GRAPH_PAIRS", 100)
    audit = audited(keys, features=columns(), pairs=[[0, 380], [0, 381]])
    alike, unlike = audit.real_probability[audit.places_of([[0, 380], [0, 381]])]
    assert auroc(audit, communities()) > 0.9
    assert alike > unlike
    assert len(audit.node_suspicion) == NODES
    assert len(audited(two_sided()).missing()[0]) == 0


@pytest.mark.parametrize(
    ("pairs", "message"),
    [([[0, 90]], "out of range"), ([[1, 2], [3, 3]], "row 1"), ([0, 1], r"\[n, 2\]")],
)
def test_bad_pairs_are_refused(pairs, message):
    with pytest.raises(DataError, match=message):
        audit_dataset(replace(toy.dataset(), features=None), pairs=pairs)
