"""A part of a run's data, from which things can be removed, and the run's model on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dgl_gsl._runtime.held import holding
from dgl_gsl.data import Dataset
from dgl_gsl.evidence.surroundings import with_unplaced
from dgl_gsl.features.labels import spread_labels
from dgl_gsl.ops.pairs import Keys, contains, decode, encode, graph_of, pairs_of
from dgl_gsl.ops.propagation import adjacency_of
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.pipeline.prediction_data import problem_to_predict
from dgl_gsl.pipeline.problems import with_evidence
from dgl_gsl.pipeline.saved_run import OwnPart, SavedRun
from dgl_gsl.pipeline.state import State
from dgl_gsl.training import Finish, Problem
from dgl_gsl.training.direct import Predictor

_CPU = torch.device("cpu")
_FEWEST_NODES, _MOST_NODES = 500, 4_000
_MOST_EDGES, _MOST_NUMBERS = 200_000, 4_000_000
_LEAST_PROBABILITY = 0.05
_STEPS, _TELEPORT = 8, 0.2
_NO_PAIRS = pd.DataFrame({x: np.empty(0, int) for x in ("source", "target", "observed")})


@dataclass(frozen=True)
class Part:
    """`nodes` are its rows in the run's data, and `labels` the training labels that it shows.

    `pairs` are the rows of `edges.csv` among its nodes, with the weights that the model had.
    """

    dataset: Dataset
    pairs: pd.DataFrame
    labels: Tensor
    nodes: np.ndarray
    cut: Keys = field(default_factory=lambda: np.empty(0, np.int64))

    def used_pairs(self) -> Keys:
        """The data's links, and those that the model added."""
        added = self.pairs[self.pairs["probability"] >= _LEAST_PROBABILITY]
        return np.union1d(pairs_of(self.dataset.graph), encode(added["source"], added["target"]))

    def around(self, node: int, width: int) -> tuple["Part", np.ndarray]:
        """The part nearest to `node`, and how near each of its nodes is, by PageRank.

        `width` is that of the model's input, of which the part holds a bounded amount.
        """
        graph = graph_of(self.used_pairs(), len(self.nodes))
        start = torch.zeros(len(self.nodes), 1, 1).index_fill_(0, torch.tensor(node), 1)
        adjacency = adjacency_of(graph, None, start)
        near = adjacency.pagerank(start, _STEPS, _TELEPORT).flatten().numpy()
        is_next = adjacency.multiply(start).flatten().numpy() > 0
        # What no walk reaches is sampled, as attention needs some of all kinds of node.
        order = np.lexsort((np.random.default_rng(0).random(len(near)), -near, ~is_next))
        most = np.clip(_MOST_NUMBERS // max(width, 1), _FEWEST_NODES, _MOST_NODES)
        order = np.append(node, order[order != node])[:most]
        ranks = np.full(len(near), len(order))
        ranks[order] = np.arange(len(order))
        later_ends = np.maximum(*(ranks[x.numpy()] for x in graph.edges()))
        fits = np.bincount(later_ends, minlength=len(order))[: len(order)].cumsum() <= _MOST_EDGES
        kept = np.sort(order[fits])
        return self._among(kept), near[kept]

    def without_pairs(self, cut: Keys) -> "Part":
        data, pairs, cut = self.dataset, self.pairs, np.sort(cut)
        keys, links = pairs_of(data.graph), data.links
        if links is not None:
            is_cut = contains(cut, encode(links.source, links.target))
            links = links.take(np.flatnonzero(~is_cut))
        graph = graph_of(keys[~contains(cut, keys)], data.num_nodes)
        pairs = pairs[~contains(cut, encode(pairs["source"], pairs["target"]))]
        return replace(
            self.with_data(graph=graph, links=links), pairs=pairs, cut=np.union1d(self.cut, cut)
        )

    def without_labels(self, nodes: np.ndarray) -> "Part":
        return replace(self, labels=self.dataset.task.hide(self.labels, torch.from_numpy(nodes)))

    def with_data(self, **fields: Any) -> "Part":
        return replace(self, dataset=replace(self.dataset, **fields))

    def kept_of(self, whole: Strengths) -> Strengths:
        """Of weights on the run's whole graph, those of the pairs that are left here."""
        at, *ends = _inside(self.nodes, *decode(whole.keys))
        is_left = ~contains(self.cut, keys := encode(*ends))
        return replace(whole, keys=keys[is_left], values=whole.values[at[is_left]])

    def _among(self, nodes: np.ndarray) -> "Part":
        """Of the whole. `nodes` are sorted, so pairs keep their order."""
        data, inside = self.dataset, partial(_inside, nodes)
        if (links := data.links) is not None:
            at, source, target = inside(links.source, links.target)
            links = replace(links.take(at), source=source, target=target)
        by_node = ("features", "labels", "kinds", "sparse_features")
        dataset = replace(
            data,
            graph=graph_of(encode(*inside(*decode(pairs_of(data.graph)))[1:]), len(nodes)),
            links=links,
            strengths=data.strengths and replace(self, nodes=nodes).kept_of(data.strengths),
            texts={name: text.take(nodes) for name, text in data.texts.items()},
            **{name: x[nodes] for name in by_node if (x := getattr(data, name)) is not None},
            splits=(),
            node_ids=None,
            display_names=None,
        )
        at, source, target = inside(self.pairs["source"], self.pairs["target"])
        pairs = self.pairs.iloc[at].assign(source=source, target=target)
        return Part(dataset, pairs, self.labels[nodes], nodes)


def _inside(nodes: np.ndarray, source: Any, target: Any) -> tuple[np.ndarray, ...]:
    """The places of the pairs with both ends among `nodes`, and those ends' places there."""
    rows = np.full(nodes[-1] + 2, -1, np.int32)
    rows[nodes] = np.arange(len(nodes))
    source, target = (rows.take(np.asarray(ends), mode="clip") for ends in (source, target))
    at = np.flatnonzero((source >= 0) & (target >= 0))
    return at, source[at], target[at]


class FrozenModel:
    """Call it on a `Part` for the predictions [n, C]. VGCN takes its mean graph, free of noise.

    The `node` is placed by the links that it has left, as a new one would be. Other positions, and
    the depth of propagation, stay those of the `whole` graph.
    """

    def __init__(self, run: SavedRun, state: State, pairs: pd.DataFrame | None, node: int) -> None:
        dataset, self._run = state.require("dataset"), run
        index, labels = run.known_in(dataset)
        if len(index) == 0:
            labels = dataset.task.hide(dataset.labels, ~state.require("split").train)
        pairs = _NO_PAIRS.assign(probability=np.empty(0)) if pairs is None else pairs
        self.whole = Part(
            dataset, pairs[[*_NO_PAIRS, "probability"]], labels, np.arange(dataset.num_nodes)
        )
        is_derived = run.evidence is None and run.record["data"]["derived_features"]
        self._derived = run.problem(state, _CPU) if is_derived else None
        self.reads_labels = len(index) > 0 or bool(self._derived and self._derived.folds)
        self._evidence = run.evidence and with_unplaced(run.evidence, node)
        self._held: dict[tuple[str, int], Any] = {}
        with holding(self._held), self._rebuilt(self.whole) as (_, problem):
            self._finish = Finish.of_result(run.record, problem.task)
            self.width = problem.features.shape[1]

    @torch.no_grad()
    def __call__(self, part: Part) -> Tensor:
        with holding(self._held, torch.from_numpy(part.nodes)), self._rebuilt(part) as (model, _):
            return self._finish(model.predict(final=False))

    @contextmanager
    def _rebuilt(self, part: Part) -> Iterator[tuple[Predictor, Problem]]:
        run, problem = self._run, self._problem(part)
        problem = replace(problem, fitted_task=problem.task.restored(run.record.get("task", {})))
        with run.rebuilt(problem, _CPU, OwnPart(part.pairs, part.kept_of)) as model:
            yield model, problem

    def _problem(self, part: Part) -> Problem:
        run, data = self._run, part.dataset
        problem = problem_to_predict(run, data, part.labels, _CPU)
        if self._evidence is not None:
            index = torch.full((len(self.whole.nodes),), -1)
            index[part.nodes] = torch.arange(len(part.nodes))
            return with_evidence(problem, data, run.inputs, self._evidence, index)
        if self._derived is None:
            assert data.features is not None
            return replace(problem, features=run.scaling(data.features))
        if not self._derived.folds:
            return replace(problem, features=self._derived.features[part.nodes])
        known = problem.task.is_labelled(part.labels).nonzero().flatten()
        rows = problem.task.as_rows(part.labels[known], data.num_classes)
        blocks = self._derived.folds[0].fixed[part.nodes], spread_labels(data.graph, known, rows)
        return replace(problem, features=torch.cat(blocks, dim=1))
