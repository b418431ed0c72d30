"""The repair node by node, under attacks that touch no validation node."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch

from dgl_gsl.data import Dataset
from dgl_gsl.ops.pairs import contains, pair_set
from dgl_gsl.pipeline import explain, predict, run
from dgl_gsl.repair import FittedPrior, fit_prior
from dgl_gsl.repair.node_doubt import sieges
from dgl_gsl.training import Problem

NODES, CLASSES, VICTIMS = 480, 4, np.arange(300, 480, 9)
IDS = np.arange(NODES)
QUICK = {"epochs": 40, "update": "none", "lr": 0.01}


def fakes_at_the_victims():
    """Six links each, to unlabelled nodes of the next class that are not linked to each other."""
    rng, others = np.random.default_rng(1), np.setdiff1d(IDS[200:], VICTIMS)
    pools = (others[others % CLASSES == (victim + 1) % CLASSES][::3] for victim in VICTIMS)
    return np.c_[VICTIMS.repeat(6), np.concatenate([rng.choice(x, 6, False) for x in pools])]


def arrays(is_attacked, labels=IDS % CLASSES):
    """Each class is a ring, where a node is linked to the next two."""
    edges = np.concatenate([np.c_[IDS, (IDS + k * CLASSES) % NODES] for k in (1, 2)])
    edges = np.r_[edges, fakes_at_the_victims()] if is_attacked else edges
    noise = np.random.default_rng(0).normal(size=(NODES, 8))
    masks = {"train": IDS < 100, "val": (IDS >= 100) & (IDS < 200), "test": np.isin(IDS, VICTIMS)}
    features = 1.5 * np.eye(CLASSES, 8)[IDS % CLASSES] + noise
    return {"features": features, "labels": labels, "edges": np.sort(edges, axis=1), **masks}


def prior_of(data):
    split = data.splits[0]
    return fit_prior(data.graph, data.features, data.labels, split.train, split.val, context=None)


@cache
def attacked():
    return Dataset.from_arrays("rings", **arrays(True))


def test_a_siege_matches_its_definition():
    rng = np.random.default_rng(0)
    ends = np.unique(np.sort(rng.integers(40, size=(200, 2)), axis=1), axis=0).T
    classes, is_known = rng.integers(3, size=41), rng.random(41) < 0.3
    is_weak, expected = rng.random(ends.shape[1]) < 0.7, np.zeros_like(ends, bool)
    for node, camp in product(range(41), range(3)):
        leads_to = [(ends == node) & (classes[ends[::-1]] == c) for c in range(3)]
        has_rival = any(leads_to[c].sum() >= 2 for c in range(3) if c != camp)
        may_be = camp != classes[node] or (has_rival and not is_known[node])
        if may_be and (leads_to[camp] & is_weak).sum() >= max(4, 0.3 * (ends == node).sum()):
            expected |= leads_to[camp]
    found = sieges(*map(torch.from_numpy, (ends, is_weak, classes, is_known)), fewest=4)
    assert 0.1 < expected.mean() < 0.9
    assert (found.numpy() == expected).all()


def test_the_fakes_go_in_every_trial_and_the_other_links_stay():
    prior = FittedPrior.from_tensors(prior_of(attacked()).as_tensors())
    is_fake = torch.from_numpy(contains(pair_set(*fakes_at_the_victims().T), prior.audit.keys))
    as_given = prior.with_observed_at(0.99)
    for weights in (prior.probabilities, as_given.probabilities):
        assert weights[is_fake].mean() < 0.2
    assert as_given.probabilities[prior.audit.observed & ~is_fake].mean() > 0.95


def test_a_clean_graph_is_left_as_given():
    assert prior_of(Dataset.from_arrays("rings", **arrays(False))).for_a_fixed_graph() is None


def test_nothing_is_doubted_where_neighbours_differ_by_nature():
    labels = np.random.default_rng(2).integers(CLASSES, size=NODES)
    assert prior_of(Dataset.from_arrays("rings", **arrays(True, labels))).trust is None


def test_difformer_saves_the_victims_unless_its_prior_is_fixed():
    repaired, fixed = (
        run(attacked(), "difformer", settings=QUICK | {"prior": prior}, progress=False)
        for prior in ("fitted", "fixed")
    )
    assert repaired.chosen["repair"]["links_cut_by_node"] >= 5 * len(VICTIMS)
    assert repaired.test_score >= fixed.test_score + 0.2
    assert "repair" not in fixed.chosen
    assert fixed.own_repair is None


@pytest.mark.parametrize(
    ("model", "settings"), [("difformer", {}), ("auto", {"members": "labelprop,difformer"})]
)
def test_a_saved_run_keeps_its_repair_on_its_own_graph_and_a_grown_one(model, settings):
    given = arrays(True)
    np.savez("own.npz", **given)
    state = run("own.npz", model, settings={"epochs": 8, **settings}, out="run", progress=False)
    assert state.own_repair is not None

    np.savez("grown.npz", **given | {"edges": np.r_[given["edges"], [[0, 3 * CLASSES]]]})
    for data, nodes, most in ((None, IDS, 0.001), ("grown.npz", VICTIMS, 0.03)):
        again = predict("run", data).iloc[:, -CLASSES:].to_numpy()
        assert abs(again - state.probabilities.numpy())[nodes].max() < most


def test_a_link_that_difformers_repair_added_is_a_neighbour_in_an_explanation(monkeypatch):
    prior = replace(prior_of(attacked()), is_damaged=True)
    place = int((~prior.audit.observed).nonzero()[0])
    prior.probabilities[place] = 0.9
    monkeypatch.setattr(Problem, "kept_prior", lambda *_, **__: prior)
    np.savez("own.npz", **arrays(True))
    settings = {"epochs": 2, "update": "none", "layers": 1, "lr": 0.01}
    run("own.npz", "difformer", settings=settings, out="run", progress=False)
    node, other = prior.pairs[place].tolist()
    found = explain("run", node).weights.neighbours.set_index("node")
    assert found["observed"][str(other)] == 0
