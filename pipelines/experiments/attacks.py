"""An attack that knows the repair node by node, and the simplest defence to set beside that repair.

The repair cuts links that nothing supports. So this attack links each victim to a tight group of
another class, whose members then are each other's shared neighbours. It knows every label.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dgl_gsl.features.inputs import similarity_features
from dgl_gsl.ops.pairs import Keys, decode, graph_of, pair_set, pairs_of
from dgl_gsl.pipeline import State
from pipelines.experiments.measures import scores_of, trained
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.store import Row

# isort: split
import torch

JACCARD = "gcn-jaccard"
_VICTIMS, _LINKS, _LEAST_DEGREE = 100, 5, 4
_LEAST_JACCARD = 0.01


def defended(run: Run, folders: Folders) -> Row:
    """A case that ends in `+groups` is attacked here, and `+victims` only scores the same nodes."""
    name, _, attack = run.case.partition("+")
    state = run._replace(case=name).load(folders)
    if attack:
        attacked = with_groups(state)
        state = attacked if attack == "groups" else replace(state, split=attacked.split)
    if run.model == JACCARD:
        state, run = without_unlike_pairs(state), run._replace(model="gcn")
    return scores_of(trained(run, state))


def with_groups(state: State) -> State:
    """The victims become the test set. Each gets the group of a node that has features like its."""
    data, rng = state.dataset, np.random.default_rng(state.seed)
    pairs, labels = pairs_of(data.graph), data.labels.numpy()
    low, high = decode(pairs)
    within = sp.csr_array((labels[low] == labels[high], (low, high)), (data.num_nodes,) * 2)
    within = (within + within.T).astype(np.float32)
    within.eliminate_zeros()
    degree, features = data.graph.in_degrees().numpy(), similarity_features(data.features).numpy()
    can_lead = within.sum(axis=1) >= _LINKS - 1
    candidates = np.flatnonzero(state.split.test.numpy() & (degree >= _LEAST_DEGREE))
    victims, added = rng.choice(candidates, min(_VICTIMS, len(candidates)), replace=False), []
    for victim in victims:
        is_foreign = can_lead & (labels != labels[victim])
        leader = np.where(is_foreign, features @ features[victim], -np.inf).argmax()
        friends = within[[leader]].indices
        friends = friends[degree[friends].argsort(kind="stable")]  # the quiet ones pull hardest
        added += [(victim, other) for other in (leader, *friends[: _LINKS - 1])]
    test = torch.from_numpy(np.isin(np.arange(data.num_nodes), victims))
    state = _with_pairs(state, np.union1d(pairs, pair_set(*np.array(added).T)))
    return replace(state, split=replace(state.split, test=test))


def without_unlike_pairs(state: State) -> State:
    """GCN-Jaccard (Wu et al., 2019): links whose ends have hardly a word in common go."""
    pairs, has = pairs_of(state.dataset.graph), (state.dataset.features != 0).numpy()
    first, second = (has[ends] for ends in decode(pairs))
    shared, either = (first & second).sum(axis=1), (first | second).sum(axis=1)
    return _with_pairs(state, pairs[shared >= _LEAST_JACCARD * either])


def _with_pairs(state: State, pairs: Keys) -> State:
    data = replace(state.dataset, graph=graph_of(pairs, state.dataset.num_nodes), links=None)
    return replace(state, dataset=data, changes=None)
