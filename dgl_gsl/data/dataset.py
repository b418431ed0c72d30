"""The one dataset type: a graph whose nodes have labels, or many graphs with a label each."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl.data.arrays import Array, as_categories, as_cells, as_graph, as_numpy, as_text
from dgl_gsl.data.edge_lists import as_edges, count_nodes
from dgl_gsl.data.labels import as_labels, has_only_positives, suited_metric
from dgl_gsl.data.links import Links
from dgl_gsl.data.matrices import as_dense, as_features
from dgl_gsl.data.memory import require_memory_for_graph
from dgl_gsl.data.molecules import Molecules
from dgl_gsl.data.splits import PARTS, Split, as_splits, draw_split, with_stand_ins
from dgl_gsl.errors import DataError, SettingError, describe_unknown
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.tasks import Categorical, Ranking, Regression, Task, task_of

DECLARABLE_METRICS = (*Categorical.metrics, *Regression.metrics)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A graph with its features, labels and splits.

    Build one with `load` or `from_arrays`, which check it; vary it with `dataclasses.replace`.

    graph: both directions of each pair, and no loops, duplicates or ndata. Ids are int64, or
        int32 from 5 million pairs up, as long as they fit.
    features: float32 [N, D] as they were given, or None.
    labels: int64 [N] class indices, −1 if unknown; or float32 [N, T] of 0 and 1, NaN if unknown;
        or, with the metric rmse, float32 [N, 1] of any numbers. With no labels, all are −1.
    class_names: a name for each class, or for each of the T tasks. Empty with no labels.
        If only one class has labels, it is class 1, and the rest are class 0, "(unlabelled)".
    splits: the stored splits, if any, without their unlabelled nodes.
    metric: what the data is meant to be scored by.
    ogb_name: the name that OGB's evaluator knows the data by.
    note: what the data says about itself, to be shown beside its scores.
    molecules: if set, labels and splits have a row for each graph, `graph` is their DGL batch, and
        `features` holds the atoms' categories.
    node_ids: the users' own ids, as an Arrow array of text. With None, nodes go by their numbers.
    strengths: the pairs' weights, if there are any.
    reading: for tables, which column became what.
    links: the edges as they were given, unless they are bare pairs with no direction. Replacing
        the graph alone drops them, since they would give the old one away.
    kinds: int64 [N] positions in `kind_names`, −1 if unknown, where nodes are of several kinds.
    texts: the columns of names, sentences or tokens, each an Arrow array with a text for each node.
    display_names: an Arrow array of text, with a name to show for each node.
    notices: a sentence on each thing that loading left out or added.
    sparse_features: a scipy CSR array of float32 [N, D], for features that are wide, mostly zero
        and too large to hold densely. `features` is then None.
    """

    name: str
    graph: dgl.DGLGraph
    features: Tensor | None
    labels: Tensor
    class_names: tuple[str, ...]
    splits: tuple[Split, ...] = ()
    metric: str = "accuracy"
    ogb_name: str | None = None
    note: str | None = None
    molecules: Molecules | None = None
    node_ids: Any = None
    strengths: Strengths | None = None
    reading: Mapping[str, Any] | None = None
    links: Links | None = None
    kinds: Tensor | None = None
    kind_names: tuple[str, ...] = ()
    texts: Mapping[str, Any] = field(default_factory=dict)
    display_names: Any = None
    notices: tuple[str, ...] = ()
    sparse_features: Any = None

    def __post_init__(self) -> None:
        if self.links is not None and self.links.graph is not self.graph:
            links = replace(self.links, graph=self.graph) if self.links.graph is None else None
            object.__setattr__(self, "links", links)

    @classmethod
    def from_arrays(
        cls,
        name: str = "data",
        *,
        labels: Array | None = None,
        features: Array | None = None,
        edges: Array | None = None,
        edge_weights: Array | None = None,
        train: Array | None = None,
        val: Array | None = None,
        test: Array | None = None,
        class_names: Array | None = None,
        metric: str | None = None,
        places: Mapping[str, str] | None = None,
        task: str | None = None,
        num_nodes: int | None = None,
        directed: bool | None = None,
        edge_data: Mapping[str, Array] | None = None,
        kinds: Array | None = None,
        texts: Mapping[str, Array] | None = None,
        display_names: Array | None = None,
    ) -> "Dataset":
        """Check and convert arrays, tensors or lists.

        The nodes are counted by `num_nodes`, or else by the labels, the features or the edges.
        `edges` is [E, 2] or [2, E], with optional `edge_weights` [E]; or a sparse matrix [N, N].
        By default they are `directed`, unless each is listed both ways, or lower node first.
        `edge_data` has a row for each edge, under "relation", "sign", "time" or any other name.
        `texts` has a text, None or a list of tokens for each node, under each name.
        `train`, `val` and `test` are masks, [N] or [splits, N].
        `places` says, for error messages, where an argument (or "splits") was read from.
        """
        arguments = ("labels", "features", "edges", *PARTS, "metric", "kinds", "display_names")
        where = {argument: f"{name}, {argument}" for argument in arguments}
        where |= {"splits": name, **(places or {})}
        if metric is not None and metric not in DECLARABLE_METRICS:
            fault = describe_unknown("metric", metric, DECLARABLE_METRICS)
            raise DataError(f"{where['metric']}: {fault}")
        if labels is None:
            count = count_nodes(features, edges, where) if num_nodes is None else num_nodes
            require_memory_for_graph(count, 0, name)
            labels, class_names = np.full(count, -1), None
        task = "number" if metric in Regression.metrics else task
        labels, class_names = as_labels(labels, class_names, where["labels"], task)
        if len(class_names) == 1 and metric in Categorical.metrics:
            raise DataError(
                f"{where['metric']}: the labels are numbers, which {metric} cannot score. Give no "
                "metric; or, if they are classes, add --task classes."
            )
        if has_only_positives(class_names) and metric not in (None, *Ranking.metrics):
            raise DataError(
                f"{where['metric']}: only one class has labels, which {metric} cannot score. "
                f"Give no metric, or {' or '.join(Ranking.metrics)}."
            )
        if num_nodes not in (None, len(labels)):
            raise DataError(
                f"{where['labels']}: there are {len(labels)} labels for {num_nodes} nodes. "
                "Give one label for each node, with -1 for unknown."
            )
        num_nodes, masks = len(labels), {"train": train, "val": val, "test": test}
        given = edges, edge_weights, edge_data or {}, directed
        pairs, strengths, links = as_edges(*given, num_nodes, where["edges"])
        splits = as_splits(masks, labels, where) if class_names else ()
        notices = []
        if not class_names and any(mask is not None for mask in masks.values()):
            notices.append(f"{where['splits']}: the split is left out, as no node has a label.")

        def by_node(values: Array, place: str) -> np.ndarray:
            array = as_numpy(values, place)
            if array.size != len(labels):
                raise DataError(f"{place}: there are {array.size} values for {len(labels)} nodes.")
            return array.ravel()

        codes, kind_names = None, tuple[str, ...]()
        if kinds is not None:
            codes, kind_names = as_categories(by_node(kinds, where["kinds"]), np.int64)
        if display_names is not None:
            display_names = as_text(by_node(display_names, where["display_names"]))
        dense, sparse = as_features(features, num_nodes, where["features"])
        cells = {key: as_cells(x, num_nodes, f"{name}, {key}") for key, x in (texts or {}).items()}
        return cls(
            name,
            as_graph(pairs, num_nodes),
            dense,
            labels,
            class_names,
            splits,
            metric or suited_metric(labels, class_names, splits),
            strengths=strengths,
            links=links,
            kinds=torch.from_numpy(codes) if len(kind_names) > 1 else None,
            kind_names=kind_names if len(kind_names) > 1 else (),
            texts=dict(sorted(cells.items())),
            display_names=display_names,
            notices=tuple(notices),
            sparse_features=sparse,
        )

    @property
    def num_nodes(self) -> int:
        return len(self.labels) if self.molecules is None else self.graph.num_nodes()

    @property
    def num_features(self) -> int:
        """The width of `features` or of `sparse_features`."""
        matrix = self.features if self.sparse_features is None else self.sparse_features
        return 0 if matrix is None else int(matrix.shape[1])

    @property
    def num_classes(self) -> int:
        """The number of classes, or of tasks if the data is multi-label."""
        return len(self.class_names)

    @property
    def has_labels(self) -> bool:
        return bool(self.class_names)

    @property
    def only_positives(self) -> bool:
        """Whether only one class has labels, so that a run ranks the other nodes."""
        return has_only_positives(self.class_names)

    @property
    def task(self) -> Task:
        return Ranking() if self.only_positives else task_of(self.labels, self.metric)

    @property
    def multilabel(self) -> bool:
        return not self.task.is_exclusive

    def with_dense_features(self) -> "Dataset":
        """With any `sparse_features` in `features`, however large that is."""
        if self.sparse_features is None:
            return self
        dense = torch.from_numpy(as_dense(self.sparse_features, self.name))
        return replace(self, features=dense, sparse_features=None)

    def fingerprint(self) -> str:
        """A hash of the graph, features, labels and splits. Names play no part."""
        masks = [getattr(split, part) for split in self.splits for part in PARTS]
        bonds = () if self.molecules is None else (self.molecules.bonds, self.molecules.atom_counts)
        weights = () if self.strengths is None else (torch.from_numpy(self.strengths.values),)
        digest = hashlib.sha256()
        for tensor in (*self.graph.edges(), self.features, self.labels, *masks, *bonds, *weights):
            if tensor is not None:
                digest.update(f"{tensor.dtype}{list(tensor.shape)}".encode())
                digest.update(tensor.detach().cpu().numpy().ravel().data)
        if (matrix := self.sparse_features) is not None:
            digest.update(f"sparse{list(map(int, matrix.shape))}".encode())
            for part in (matrix.indptr.astype("i8"), matrix.indices.astype("i8"), matrix.data):
                digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()[:16]

    def choose_split(self, seed: int, index: int | None = None) -> Split:
        """Stored split number `index`, else number `seed` mod splits, else a drawn one."""
        count = len(self.splits)
        if index is None and count:
            index = seed % count
        if index is not None and not 0 <= index < count:
            cure = f"Choose from 0 to {count - 1}." if count else "Name none to have one drawn."
            raise SettingError(f"There is no split {index}: {self.name} stores {count}. {cure}")
        split = draw_split(self.labels, seed) if index is None else self.splits[index]
        if self.only_positives:
            return with_stand_ins(split, self.labels == 1, seed if index is None else index)
        return split

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, nodes={self.num_nodes}, pairs={self.graph.num_edges() // 2}, "
            f"features={self.num_features}, classes={self.num_classes}, splits={len(self.splits)})"
        )
