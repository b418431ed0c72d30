"""What a model may see of a run's data."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import mul

import dgl
import torch
from torch import Tensor

from dgl_gsl.data.molecules import Molecules
from dgl_gsl.errors import SettingError
from dgl_gsl.evidence import Evidence
from dgl_gsl.features.inputs import is_bag_of_words
from dgl_gsl.features.labels import Fold
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.ops.pairs import graph_of
from dgl_gsl.ops.propagation import with_self_loops
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.ops.typed_edges import TypedEdges
from dgl_gsl.repair import FittedPrior, fit_prior
from dgl_gsl.repair.auditor import Context
from dgl_gsl.repair.proxy import quantile_classes
from dgl_gsl.tasks import Categorical, Task, class_shares, task_of
from dgl_gsl.training.checkpoints import Checkpoints
from dgl_gsl.training.validation import Validation

_LIKELY = 0.5


@dataclass(frozen=True)
class Problem:
    """What a model may see. Every label outside `train_nodes` is marked unknown.

    `validation` is for making choices, and `derived` says that the graph gave features.
    With `folds`, those hold the training labels, so a loss must use `for_a_step`, and whatever
    keeps a node's features must take the `label_free` ones. `evidence` is what they were made of.
    With a `batch_size`, all of this stays on the CPU, and each batch moves to the model. With
    `molecules`, the labels and the "nodes" are those of whole graphs.

    After the step Repair, a model that learns its edges has the `prior`. For any other, `graph`
    holds the pairs of `repair`, whose weights multiply the data's own `strengths`.
    """

    graph: dgl.DGLGraph
    features: Tensor
    labels: Tensor
    train_nodes: Tensor
    num_classes: int
    validation: Validation
    derived: bool = False
    scaling: Scaling | None = None
    strengths: Strengths | None = None
    folds: tuple[Fold, ...] = ()
    batch_size: int | None = None
    molecules: Molecules | None = None
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    prior: FittedPrior | None = None
    repair: Strengths | None = None
    typed_edges: TypedEdges | None = None
    fitted_task: Task | None = None  # a saved run's, since new data lacks its training labels
    evidence: Evidence | None = None
    label_free: Tensor | None = None
    known_priors: dict[bool, FittedPrior] | None = None  # other runs' fits, by whether audited

    @cached_property
    def task(self) -> Task:
        task = task_of(self.labels, self.validation.metric)
        return self.fitted_task or task.fitted_to(self.labels[self.train_nodes])

    def class_shares(self) -> Tensor:
        """Of the training labels."""
        return class_shares(self.labels[self.train_nodes], self.num_classes)

    def for_a_step(self) -> tuple[Tensor, Tensor]:
        """The features and the training nodes that one loss may use."""
        if not self.folds:
            return self.features, self.train_nodes
        fold = self.folds[int(torch.randint(len(self.folds), ()))]
        return fold.features, fold.nodes

    def table(self, with_graph: bool = True) -> tuple[Tensor, Tensor]:
        """For a model that reads one row at a time: all rows, and those of `train_nodes`.

        The second never hold their own label. Unless `with_graph`, only a node's own columns count.
        """
        if self.evidence is not None:
            return self.evidence.table(with_graph)
        features = self.features.cpu()
        of_train = features.clone() if self.folds else features
        for fold in self.folds:
            of_train[fold.nodes] = fold.features[fold.nodes].cpu()
        return features, of_train[self.train_nodes.cpu()]

    @cached_property
    def has_words(self) -> bool:
        if self.evidence is None:
            return is_bag_of_words(self.features)
        return self.evidence.columns.has_words

    def without_labels(self) -> Tensor:
        return self.features if self.label_free is None else self.label_free

    def likeness(self) -> Tensor | None:
        """The features by which a prior judges links. With None, it goes by the graph alone."""
        if not self.derived:
            return self.features
        return None if self.evidence is None else self.evidence.likeness()

    def kept_prior(
        self, seed: int, shared: FittedPrior | None = None, audited: bool = True
    ) -> FittedPrior:
        """The checkpoint's prior, else the `shared` one, else one that the first worker fits."""

        def fit() -> FittedPrior:
            validation, labels = self.validation, self.labels.cpu().clone()
            labels[validation.nodes] = validation.labels
            if not isinstance(self.task, Categorical):
                labels = quantile_classes(labels, self.train_nodes.cpu())
            masks = self.train_nodes, validation.nodes
            context = None
            if audited:
                context = Context() if self.evidence is None else self.evidence.context()
            return fit_prior(
                self.graph, self.likeness(), labels, *masks, seed=seed, context=context
            )

        def fit_once() -> FittedPrior:
            known = {} if self.known_priors is None else self.known_priors
            return known.get(True) or known.get(audited) or known.setdefault(audited, fit())

        kept = self.checkpoints.keep("prior", lambda: (shared or fit_once()).as_tensors())
        return FittedPrior.from_tensors(kept)

    def repaired(self, pairs: Strengths) -> "Problem":
        graph = graph_of(pairs.keys, self.graph.num_nodes(), self.graph.idtype)
        return replace(self, graph=graph, repair=pairs)

    def with_likely_pairs(self) -> "Problem":
        """For what reads no weights, and would count a doubtful pair in full: only likely ones."""
        if self.repair is None:
            return self
        likely = self.repair.keys[self.repair.values >= _LIKELY]
        graph = graph_of(likely, self.graph.num_nodes(), self.graph.idtype)
        return replace(self, graph=graph, repair=None)

    def weights_on(self, graph: dgl.DGLGraph | None, nodes: Tensor | None = None) -> Tensor | None:
        """A weight for each edge, or None if all are 1. A subgraph comes with its `nodes`."""
        factors = [pairs for pairs in (self.strengths, self.repair) if pairs is not None]
        if graph is None or not factors:
            return None
        ends = [ids if nodes is None else nodes[ids.cpu()] for ids in graph.edges()]
        return reduce(mul, (pairs.between(*ends) for pairs in factors)).to(self.features.device)

    def looped_graph(self) -> dgl.DGLGraph:
        return with_self_loops(self.graph_beside_features())[0]

    def graph_beside_features(self) -> dgl.DGLGraph:
        """The graph on the features' device, as DGL's layers need it. `graph` is on the CPU."""
        return graph_on(self.graph, self.features.device)


def graph_on(graph: dgl.DGLGraph, device: torch.device) -> dgl.DGLGraph:
    try:
        return graph.to(device)
    except dgl.DGLError as error:
        raise SettingError(
            f"This model runs on DGL's layers, and this build of DGL cannot use {device}. "
            "Install a CUDA build of DGL, or train on the CPU."
        ) from error
