"""All the evidence of one dataset, side by side: as a network's input, and as a table for trees.

Whatever is made of labels is cross-fitted. The training nodes are dealt into folds, and a node's
loss is only ever taken on rows that were made without the labels of its fold.
"""

import os
from copy import copy
from functools import cached_property

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.evidence.columns import EMBEDDING_LENGTH, Columns
from dgl_gsl.evidence.edges import Edges
from dgl_gsl.evidence.fitted import Fitted
from dgl_gsl.evidence.nearby import nearby_labels
from dgl_gsl.evidence.positions import carried_positions, graph_positions
from dgl_gsl.evidence.probes import linear_errors, standard_errors_gained
from dgl_gsl.evidence.targets import Targets
from dgl_gsl.evidence.tokens import fit_guess
from dgl_gsl.features.labels import Fold
from dgl_gsl.ops.pairs import Keys, contains, decode, encode, graph_of, pairs_of
from dgl_gsl.ops.propagation import Adjacency, adjacency_of

_FOLDS, _MOST_ROUNDS = int(os.environ.get("FOLDS", 3)), 4
_FOLDS_FOR_A_TABLE = 8
_NUMBERS_FOR_FOLDS = 1 << 26
_LABEL_LENGTH = float(os.environ.get("LL", 2.0))
_POSITION_LENGTH = float(os.environ.get("PL", 4.0))
_MOST_COLUMNS_SPREAD = 48
_CLEAR_GAIN = 2.0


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
        self._index, self._count = index, dataset.num_nodes
        self._tables: dict[bool, tuple[Tensor, Tensor]] = {}
        self.edges = Edges(dataset, fitted.within("edges"))
        self._given = self._adjacency = self._adjacency_of(dataset.graph)
        self.has_graph = bool(fitted.one("has_graph", lambda: dataset.graph.num_edges() > 0))
        given = scaling, text_model, fitted.within("columns"), (train, val), self._around
        self.columns = Columns(dataset, *given)

    def inputs(self, with_graph: bool) -> tuple[Tensor, tuple[Fold, ...], Tensor]:
        """A network's input for predicting, the folds for training, and the input with no label."""
        own = self.columns.inputs
        if not with_graph:
            return own, (), own
        length = EMBEDDING_LENGTH if self.columns.has_words else 1
        fixed = torch.cat([length * own, self._structure, self._positions], dim=1)
        of_labels = self._of_labels(self._train)
        blank = torch.cat([fixed, torch.zeros_like(of_labels)], dim=1)
        folds: list[Fold] = []
        if self._index is None and of_labels.shape[1]:
            rounds = min(max(_NUMBERS_FOR_FOLDS // (_FOLDS * of_labels.numel()), 1), _MOST_ROUNDS)
            for hidden, block in (x for k in range(rounds) for x in self._folds(_FOLDS, k)):
                folds.append(Fold(self._train.nodes[hidden], fixed, block))
        return torch.cat([fixed, of_labels], dim=1), tuple(folds), blank

    def table(self, with_graph: bool = True) -> tuple[Tensor, Tensor]:
        """All rows, and the training nodes' rows with their own labels left out."""
        with_graph = with_graph and bool(self.fitted.one("table_has_graph", lambda: True))
        if with_graph not in self._tables:
            self._tables[with_graph] = self._table(with_graph)
        return self._tables[with_graph]

    def _table(self, with_graph: bool) -> tuple[Tensor, Tensor]:
        fixed = [self.columns.narrow]
        if with_graph and self.has_graph:
            fixed += [self._structure, self._positions[:, :32], self._of_neighbours]
        is_small = 4 * self._count * self._train.rows.shape[1] < _NUMBERS_FOR_FOLDS // 16
        of_labels, of_train = self._cross_fitted(
            _FOLDS_FOR_A_TABLE if is_small else _FOLDS, with_graph
        )
        rows = torch.cat([*fixed, of_labels], dim=1)
        own = rows[self._train.nodes, : rows.shape[1] - of_labels.shape[1]]
        return rows, torch.cat([own, of_train], dim=1)

    def likeness(self) -> Tensor | None:
        """The features by which to judge links: the columns, unless positions say more."""
        if self.columns.inputs.shape[1] == 0:
            return None

        def columns_lead() -> bool:
            if len(self._val) < 2:
                return True
            blocks = self._smoothed_columns, self._positions_on(self._given, "given")
            columns, positions = (linear_errors(x, self._train, self._val) for x in blocks)
            return standard_errors_gained(columns, positions) < _CLEAR_GAIN

        return self.columns.inputs if self.fitted.one("columns_lead", columns_lead) else None

    def count_unplaced(self) -> tuple[int, int]:
        """How many linked nodes have no position, if positions count, and how many are linked."""
        is_linked = self._dataset.graph.in_degrees() > 0
        has_none = ~self._positions.any(dim=1) if self.fitted.reads_labels else ~is_linked
        return int((is_linked & has_none).sum()), int(is_linked.sum())

    def needs_the_graph(self) -> bool:
        """Whether the rest says much that a network could not gather from the columns."""
        if self.columns.inputs.shape[1] == 0:
            return True
        if not self.has_graph or len(self._val) < 2:
            return self.has_graph and not self.columns.has_words
        before = linear_errors(self._smoothed_columns, self._train, self._val)
        after = self._errors_with(self._smoothed_columns, self._structure, self._positions)
        if os.environ.get("SAY"):
            print(
                "probe",
                float(before.mean()),
                float(after.mean()),
                standard_errors_gained(before, after),
                self.columns.left_out,
                self.columns.inputs.shape,
                flush=True,
            )
        return standard_errors_gained(before, after) > _CLEAR_GAIN

    def repaired(self, cut: Keys) -> "Evidence":
        """That of the graph without the `cut` pairs, if it predicts better; else this one."""

        def choose() -> Keys:
            if len(cut) == 0 or len(self._val) < 2:
                return cut
            before, after = (x._errors_with() for x in (self, self._without(cut)))
            return cut if after.mean() < before.mean() else cut[:0]

        chosen = self.fitted.one("cut", choose).numpy()
        return self._without(chosen) if len(chosen) else self

    def _without(self, cut: Keys) -> "Evidence":
        if self._index is not None:
            source, target = (self._index[ends].numpy() for ends in decode(cut))
            cut = np.sort(encode(*(x[(source >= 0) & (target >= 0)] for x in (source, target))))
        pairs, other = pairs_of(self._dataset.graph), copy(self)
        other._adjacency = self._adjacency_of(graph_of(pairs[~contains(cut, pairs)], self._count))
        other._tables = {}
        for name in ("_structure", "_positions", "_of_neighbours"):
            vars(other).pop(name, None)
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

    def _folds(self, count: int, seed: int, with_graph: bool = True) -> list[tuple[Tensor, Tensor]]:
        """For each fold: which of the training nodes it holds, and what the others' labels say."""
        order = torch.randperm(len(self._train), generator=torch.Generator().manual_seed(seed))
        masks = [order % count == k for k in range(min(count, len(order)))]
        return [(x, self._of_labels(self._train.take(~x), with_graph)) for x in masks]

    def _of_labels(self, shown: Targets, with_graph: bool = True) -> Tensor:
        blocks = [self._guess(shown, with_graph)]
        if with_graph and self.has_graph:
            share = max(len(shown), 1) / max(len(self._train), 1)
            blocks.append(self._mean(blocks[0]))
            blocks.append(nearby_labels(self._adjacency, self.edges.means_by_type, shown, share))
        return _LABEL_LENGTH * torch.cat(blocks, dim=1)

    def _guess(self, shown: Targets, with_graph: bool) -> Tensor:
        """From a node's own tokens, and from those on its edges."""
        guesses = [torch.empty(self._count, 0)]
        for name, tokens in self._tokens.items():
            if with_graph or name == "own":

                def fit(tokens: sp.csr_array = tokens) -> Tensor:
                    return fit_guess(tokens, shown)

                weights = self.fitted.one(f"guess {name}", fit) if shown is self._train else fit()
                guesses.append(torch.from_numpy(tokens @ weights.numpy()))
        return torch.cat(guesses, dim=1)

    @cached_property
    def _tokens(self) -> dict[str, sp.csr_array]:
        own, on_edges = self.columns.tokens, self.edges.tokens
        found = {"own": sp.hstack(own, format="csr")} if own else {}
        return found | ({} if on_edges is None else {"edges": on_edges.weights})

    @cached_property
    def _structure(self) -> Tensor:
        """Degrees and the summaries of a node's edges."""
        degree = self._dataset.graph.in_degrees().float().log1p()[:, None]
        degrees = [degree, self._given.degree[:, 0].log(), self._mean(degree)]
        found = torch.cat([*degrees, self.edges.summaries], dim=1)
        found = self.fitted.standardised("structure", found)
        if self.edges.tokens is None:
            return found
        return torch.cat([found, EMBEDDING_LENGTH * self.edges.tokens.embedding], dim=1)

    @cached_property
    def _positions(self) -> Tensor:
        is_given = self._adjacency is self._given
        return self._positions_on(self._adjacency, "given" if is_given else "repaired")

    def _positions_on(self, adjacency: Adjacency, name: str) -> Tensor:
        if not self.has_graph:
            return torch.empty(self._count, 0)
        known = self.fitted.one(f"positions, {name}", lambda: graph_positions(adjacency).half())
        if self._index is not None:
            known = carried_positions(known.float(), self._index, adjacency)
        return _POSITION_LENGTH * known.float()

    @cached_property
    def _smoothed_columns(self) -> Tensor:
        """What a linear network would make of the columns."""
        hops = [self.columns.narrow[:, None]]
        for _ in range(4):
            hops.append(self._given.propagate(hops[-1].contiguous()))
        return torch.cat([hops[0], hops[1], hops[4]], dim=2)[:, 0]

    @cached_property
    def _of_neighbours(self) -> Tensor:
        """What a network would gather by its messages."""
        own = self.columns.narrow
        few = torch.cat([self._structure[:, :1], own], dim=1)[:, :_MOST_COLUMNS_SPREAD]
        near = self._mean(torch.cat([own, self._structure[:, :_MOST_COLUMNS_SPREAD]], dim=1))
        blocks = [near, self._mean(self._mean(few))]
        if own.shape[1] < _MOST_COLUMNS_SPREAD:
            blocks += [self._greatest(few), self._greatest(-few)]
        if len(by_type := self.edges.means_by_type) * few.shape[1] <= 2 * _MOST_COLUMNS_SPREAD:
            blocks += [torch.from_numpy(matrix @ few.numpy()) for matrix in by_type]
        return torch.cat(blocks, dim=1)

    def _around(self) -> list[Tensor]:
        if not self.has_graph:
            return []
        labels = self._train.joined(self._val).on_all(self._count)[:, :-1]
        near = [self._given.neighbour_mean(labels[:, None])[:, 0]]
        near += [torch.from_numpy(x @ labels.numpy()) for x in self.edges.means_by_type]
        return [torch.cat(near, dim=1), self._given.degree[:, 0].log()]

    def _adjacency_of(self, graph: dgl.DGLGraph) -> Adjacency:
        strengths = self._dataset.strengths
        return adjacency_of(
            graph, None if strengths is None else strengths.on(graph), torch.empty(0)
        )

    def _mean(self, x: Tensor) -> Tensor:
        return self._adjacency.neighbour_mean(x.contiguous()[:, None])[:, 0] if x.shape[1] else x

    def _greatest(self, x: Tensor) -> Tensor:
        return dgl.ops.copy_u_max(self._dataset.graph, x.contiguous()).nan_to_num(neginf=0)
