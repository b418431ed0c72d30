"""All the evidence of one dataset, side by side: as a network's input, and as a table for trees.

Whatever is made of labels is cross-fitted. The training nodes are dealt into folds, and a node's
loss is only ever taken on rows that were made without the labels of its fold.
"""

from collections.abc import Iterator
from copy import copy
from functools import cached_property, partial

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.evidence.columns import EMBEDDING_LENGTH, Columns
from dgl_gsl.evidence.context import context_of
from dgl_gsl.evidence.edges import Edges
from dgl_gsl.evidence.fitted import Fitted
from dgl_gsl.evidence.nearby import nearby_labels
from dgl_gsl.evidence.probes import linear_errors
from dgl_gsl.evidence.surroundings import Surroundings
from dgl_gsl.evidence.targets import Targets
from dgl_gsl.evidence.tokens import fit_guess
from dgl_gsl.features.labels import Fold
from dgl_gsl.ops.pairs import decode, graph_of, pairs_of
from dgl_gsl.ops.significance import standard_errors_gained
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.repair.auditor import Context
from dgl_gsl.transforms.repair import repaired_pairs

# A step learns from one fold, so few are best. Trees read all at once, and more hide less.
_FOLDS, _FOLDS_FOR_A_TABLE = 3, 8
_MOST_DEALS, _NUMBERS_FOR_FOLDS = 4, 1 << 26
_LABEL_LENGTH = 2.0
_POSITIONS_IN_A_TABLE, _MOST_NUMBERS_KEPT = 32, 1 << 24
_ONE_STRANGER_IN, _FEWEST_ROWS_FOR_STRANGERS = 16, 500
_FEWEST_TO_PROBE, _MOST_GUESSES_KEPT = 20, 1 << 19
_CLEAR_GAIN, _LARGE_SHARE = 3.0, 0.3  # in standard errors, and of the error

_FoldId = tuple[int, int, int]  # the number of folds, the deal, and the fold's place in it


class Evidence:
    """Each part is made when it is first asked for.

    `train` and `val` have the labels that may be used. On other data than `fitted` was fitted to,
    `index` has the new row of each of that data's nodes, or −1.
    """

    def __init__(
        self,
        dataset: Dataset,
        train: Targets,
        val: Targets,
        fitted: Fitted,
        scaling: str = "auto",
        text_model: str | None = None,
        index: Tensor | None = None,
    ) -> None:
        self.fitted, self._dataset, self._train, self._val = fitted, dataset, train, val
        self._index, self._tables = index, dict[bool, tuple[Tensor, Tensor]]()
        self._errors_of_columns: Tensor | None = None
        self._guesses: dict[tuple[str, _FoldId | None], Tensor] = {}
        self.edges = Edges(dataset, fitted.within("edges"))
        self._given = self._graph = self._surroundings(dataset.graph, dataset.strengths, "given")
        self.has_graph = bool(fitted.one("has_graph", lambda: dataset.graph.num_edges() > 0))
        given = scaling, text_model, fitted.within("columns"), (train, val), self._around
        self.columns = Columns(dataset, *given)
        self.has_columns = self.columns.inputs.shape[1] > 0

    def inputs(self) -> tuple[Tensor, tuple[Fold, ...], Tensor]:
        """A network's input for predicting, the folds for training, and the input with no label."""
        self.fitted.note_labels_are_read()
        own = self.columns.inputs
        own = EMBEDDING_LENGTH * own if self.columns.has_words else own
        fixed = torch.cat([own, self._graph.structure, self._graph.positions], dim=1)
        of_labels, folds = self._of_labels(self._train), list[Fold]()
        features = torch.cat([fixed, of_labels], dim=1)
        fixed = features[:, : fixed.shape[1]]  # a view, so that its copy is freed
        if self._index is None:
            deals = min(max(_NUMBERS_FOR_FOLDS // (_FOLDS * of_labels.numel() + 1), 1), _MOST_DEALS)
            for deal in range(deals):
                folds += [
                    Fold(self._train.nodes[x], fixed, y) for x, y in self._folds(_FOLDS, deal)
                ]
        if folds and self.has_columns and self.has_graph:
            # One fold plays a graph that is all new, where no position or nearby label is known.
            unplaced, guesses = fixed.clone(), folds[0].of_labels.clone()
            unplaced[:, -self._graph.positions.shape[1] :] = guesses[:, self._guesses_end :] = 0
            folds.append(Fold(folds[0].nodes, unplaced, guesses))
        return features, tuple(folds), torch.cat([fixed, torch.zeros_like(of_labels)], dim=1)

    def table(self, with_graph: bool = True) -> tuple[Tensor, Tensor]:
        """All rows, and the training nodes' rows with their own labels left out."""
        with_graph = (
            with_graph and self.has_graph and bool(self.fitted.one("table_has_graph", lambda: True))
        )
        table = self._tables.get(with_graph) or self._table(with_graph)
        if table[0].numel() <= _MOST_NUMBERS_KEPT:  # a larger one would crowd out the networks
            self._tables[with_graph] = table
        return table

    @property
    def given(self) -> Surroundings:
        """Those of the graph before any repair."""
        return self._given

    def needs_the_graph(self) -> bool:
        """Whether the rest adds much to what a network would gather from the columns.

        Positions let a network learn its labels by heart, which a small gain does not repay.
        """
        if not self.has_columns:
            return True
        if not self.has_graph or len(self._val) < _FEWEST_TO_PROBE:
            return self.has_graph and not self.columns.has_words
        smoothed = self._given.smoothed(self.columns.narrow)
        before = self._errors_of_columns = linear_errors(smoothed, self._train, self._val)
        after = self._errors_with(smoothed, self._graph.structure, self._graph.positions)
        is_large = bool(after.mean() < (1 - _LARGE_SHARE) * before.mean())
        return is_large and standard_errors_gained(before, after) > _CLEAR_GAIN

    def likeness(self) -> Tensor | None:
        """The features by which to judge links: the columns, unless positions clearly say more."""
        return self.columns.inputs if self.settle_likeness() else None

    def settle_likeness(self) -> bool:
        """Whether the columns lead. The choice is stored, since new data has no validation."""
        return bool(self.fitted.one("columns_lead", self._columns_lead))

    def context(self) -> Context:
        """What else the audit may know of the nodes and the links."""
        return context_of(self._dataset)

    def repaired(self, doubted: Strengths | None, distrusted: Strengths | None) -> "Evidence":
        """That of the graph with the `doubted` pairs weighed down, if it predicts better.

        Else the `distrusted` ones still are, since validation cannot see their harm.
        """

        def choose() -> dict[str, Tensor]:
            best = doubted or distrusted
            if doubted is not None and len(self._val) >= _FEWEST_TO_PROBE:
                best = min(
                    (distrusted, doubted), key=lambda x: self._times(x)._errors_with().mean().item()
                )
            best = best or Strengths(np.empty(0, np.int64), np.empty(0, np.float32))
            return {"keys": torch.from_numpy(best.keys), "weights": torch.from_numpy(best.values)}

        chosen = self.fitted.keep("repair", choose)
        return self._times(Strengths(chosen["keys"].numpy(), chosen["weights"].numpy()))

    def count_strangers(self) -> tuple[int, int]:
        """How many linked nodes have no position, if positions count; and how many are linked."""
        is_linked = self._graph.graph.in_degrees() > 0
        has_none = ~self._graph.positions.any(dim=1) if self.fitted.reads_labels else ~is_linked
        return int((is_linked & has_none).sum()), int(is_linked.sum())

    def _columns_lead(self) -> bool:
        if not self.has_columns or len(self._val) < _FEWEST_TO_PROBE:
            return self.has_columns
        labels, columns = (self._train, self._val), self._errors_of_columns
        if columns is None:
            columns = linear_errors(self._given.smoothed(self.columns.narrow), *labels)
        positions = linear_errors(self._given.positions, *labels)
        return standard_errors_gained(columns, positions) < _CLEAR_GAIN

    def _table(self, with_graph: bool) -> tuple[Tensor, Tensor]:
        fixed, graph, nodes = [self.columns.narrow], self._graph, self._train.nodes
        if with_graph:
            self.fitted.note_labels_are_read()
            positions = graph.positions[:, :_POSITIONS_IN_A_TABLE]
            fixed += [graph.structure, graph.of_neighbours(fixed[0]), positions]
        is_small = 64 * len(fixed[0]) * self._train.rows.shape[1] < _NUMBERS_FOR_FOLDS
        folds = _FOLDS_FOR_A_TABLE if is_small else _FOLDS
        of_labels, of_train = self._cross_fitted(folds, with_graph)
        own = torch.cat([x[nodes] for x in fixed], dim=1)
        if with_graph and self.has_columns and len(nodes) >= _FEWEST_ROWS_FOR_STRANGERS:
            some = slice(None, None, _ONE_STRANGER_IN)  # as for a graph that is all new
            own[some, -fixed[-1].shape[1] :] = of_train[some, self._guesses_end :] = 0
        return torch.cat([*fixed, of_labels], dim=1), torch.cat([own, of_train], dim=1)

    def _times(self, repair: Strengths | None) -> "Evidence":
        is_unread = self._index is not None and len(self._index) == 0  # no node is looked up
        if repair is None or len(repair.keys) == 0 or is_unread:
            return self
        if self._index is not None:
            source, target = (self._index[ends].numpy() for ends in decode(repair.keys))
            stays = (source >= 0) & (target >= 0)
            repair = Strengths.of_edges(source[stays], target[stays], repair.values[stays])
        pairs, own, other = pairs_of(self._dataset.graph), self._dataset.strengths, copy(self)
        kept = repaired_pairs(pairs, repair.at(pairs))
        pairs = kept.keys
        weights = kept.values if own is None else kept.values * own.at(pairs).numpy()
        graph = graph_of(pairs, self._dataset.num_nodes)
        other._graph = self._surroundings(graph, Strengths(pairs, weights), "repaired")
        other._tables = {}
        return other

    def _errors_with(self, *fixed: Tensor) -> Tensor:
        of_labels, of_train = self._cross_fitted(_FOLDS, True)
        of_labels[self._train.nodes] = of_train
        return linear_errors(torch.cat([*fixed, of_labels], dim=1), self._train, self._val)

    def _cross_fitted(self, count: int, with_graph: bool) -> tuple[Tensor, Tensor]:
        of_labels = self._of_labels(self._train, with_graph)
        of_train = of_labels[self._train.nodes]
        if self._index is None and of_labels.shape[1]:
            for hidden, block in self._folds(count, 0, with_graph):
                of_train[hidden] = block[self._train.nodes[hidden]]
        return of_labels, of_train

    def _folds(
        self, count: int, deal: int, with_graph: bool = True
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """For each fold: which of the training nodes it holds, and what the others' labels say."""
        order = torch.randperm(len(self._train), generator=torch.Generator().manual_seed(deal))
        for k in range(min(count, len(order))):
            hidden = order % count == k
            yield hidden, self._of_labels(self._train.take(~hidden), with_graph, (count, deal, k))

    def _of_labels(
        self, shown: Targets, with_graph: bool = True, fold: _FoldId | None = None
    ) -> Tensor:
        """Guesses from tokens; then their mean over the neighbours, and the nearby labels."""
        blocks = [torch.empty(self._dataset.num_nodes, 0)]
        blocks += [self._guess(x, shown, fold) for x in self._tokens if with_graph or x == "own"]
        if with_graph and self.has_graph:
            share, by_type = max(len(shown), 1) / max(len(self._train), 1), self.edges.means_by_type
            blocks.append(self._graph.mean(torch.cat(blocks, dim=1)))
            blocks.append(nearby_labels(self._graph.adjacency, by_type, shown, share))
        return _LABEL_LENGTH * torch.cat(blocks, dim=1)

    def _guess(self, name: str, shown: Targets, fold: _FoldId | None) -> Tensor:
        """No graph changes it, so the probes, the tables and the networks share it."""
        if (guess := self._guesses.get((name, fold))) is None:
            fit = partial(fit_guess, self._tokens[name], shown)
            weights = self.fitted.one(f"guess {name}", fit) if fold is None else fit()
            guess = torch.from_numpy(self._tokens[name] @ weights.numpy())
            if guess.numel() <= _MOST_GUESSES_KEPT:
                self._guesses[name, fold] = guess
        return guess

    @property
    def _guesses_end(self) -> int:
        return 2 * len(self._tokens) * self._train.rows.shape[1]

    @cached_property
    def _tokens(self) -> dict[str, sp.csr_array]:
        own, on_edges = self.columns.tokens, self.edges.tokens
        found = {"own": sp.hstack(own, format="csr")} if own else {}
        return found | ({} if on_edges is None else {"edges": on_edges.weights})

    def _around(self) -> list[Tensor]:
        """For the test of meaningless columns: the neighbours' labels, and the degree."""
        if not self.has_graph:
            return []
        labels = self._train.joined(self._val).on_all(self._dataset.num_nodes)[:, :-1]
        by_type = (torch.from_numpy(x @ labels.numpy()) for x in self.edges.means_by_type)
        near = torch.cat([self._given.mean(labels), *by_type], dim=1)
        return [near, self._given.adjacency.degree[:, 0].log()]

    def _surroundings(
        self, graph: dgl.DGLGraph, strengths: Strengths | None, name: str
    ) -> Surroundings:
        return Surroundings(graph, strengths, self.edges, self.fitted.within(name), self._index)
