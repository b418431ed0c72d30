"""Damage for the audit to find: fakes of several kinds, rings of accounts, meaningless columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dgl_gsl.data import Dataset
from dgl_gsl.features.inputs import similarity_features
from dgl_gsl.ops.neighbours import neighbour_pairs
from dgl_gsl.ops.pairs import Keys, decode, distinct, graph_of, pair_set, pairs_of

ACCOUNTS = 20
Draw = Callable[[Dataset, int, np.random.Generator], Keys]


def _uniform(data: Dataset, count: int, rng: np.random.Generator) -> Keys:
    return pair_set(*rng.integers(data.num_nodes, size=(2, count)))


def _by_degree(data: Dataset, count: int, rng: np.random.Generator) -> Keys:
    return pair_set(*rng.choice(data.graph.edges()[0].numpy(), (2, count)))


def _at_victims(data: Dataset, count: int, rng: np.random.Generator) -> Keys:
    victims = rng.choice(data.num_nodes, count // 10, replace=False)
    return pair_set(rng.choice(victims, count), rng.integers(data.num_nodes, size=count))


def _look_alikes(data: Dataset, count: int, rng: np.random.Generator) -> Keys:
    alike = neighbour_pairs(similarity_features(data.features), 40)
    first, second = (data.labels.numpy()[ends] for ends in decode(alike))
    return rng.choice(alike[first != second], count, replace=False)


def _across(data: Dataset, count: int, rng: np.random.Generator) -> Keys:
    """In a two-sided graph whose one side has the lower numbers."""
    return pair_set(*(rng.choice(np.unique(x), count) for x in decode(pairs_of(data.graph))))


FAKES: dict[str, Draw] = {
    "uniform": _uniform,
    "degree": _by_degree,
    "victims": _at_victims,
    "alike": _look_alikes,
    "across": _across,
}


def with_fakes(data: Dataset, kind: str, rate: float, seed: int) -> Dataset:
    """A fake copies the weight, type and time of a random link."""
    real = pairs_of(data.graph)
    fakes = FAKES[kind](data, int(rate * len(real)), np.random.default_rng(seed))
    graph = graph_of(distinct(real, fakes), data.num_nodes)
    links = data.links and data.links.moved_to(graph, seed)
    return replace(data, graph=graph, links=links, strengths=None)


class Ring(NamedTuple):
    """among: the chance that two accounts link.
    targets, to_targets: how many obscure nodes they link to, and the chance of each such link.
    cover, popular: each account's links to so many of the busiest nodes; with 0, to any by degree.
    """

    among: float = 0.0
    targets: int = 0
    to_targets: float = 1.0
    cover: int = 3
    popular: int = 100


def with_ring(
    nodes: pd.DataFrame, edges: pd.DataFrame, ring: Ring, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The accounts are the last rows. Each new row copies the other cells of a random old one."""
    rng = np.random.default_rng(seed)
    degree = pd.concat([edges.source, edges.target]).value_counts().sort_index()
    degree = degree.sort_values(ascending=False, kind="stable")
    accounts = nodes.id.max() + 1 + np.arange(ACCOUNTS)
    targets = rng.choice(degree.index[degree <= 3], ring.targets, replace=False)
    popular = degree.head(ring.popular) ** 0 if ring.popular else degree
    pairs = [(a, b) for a in accounts for b in accounts[accounts > a] if rng.random() < ring.among]
    pairs += [(a, b) for a in accounts for b in targets if rng.random() < ring.to_targets]
    for account in accounts:
        cover = rng.choice(popular.index, ring.cover, replace=False, p=popular / popular.sum())
        pairs += [(account, node) for node in cover]
    source, target = np.transpose(pairs)
    new_nodes = nodes.sample(ACCOUNTS, random_state=seed).assign(id=accounts)
    new_edges = edges.sample(len(pairs), random_state=seed).assign(source=source, target=target)
    return pd.concat([nodes, new_nodes]), pd.concat([edges, new_edges])
