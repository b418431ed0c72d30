"""What a model may see of a run's data."""

from dataclasses import dataclass, field
from functools import cached_property

import dgl
import torch
from torch import Tensor

from dgl_gsl.data.molecules import Molecules
from dgl_gsl.errors import SettingError
from dgl_gsl.features.labels import Fold
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.ops.propagation import with_self_loops
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.tasks import Task, class_shares, task_of
from dgl_gsl.training.checkpoints import Checkpoints
from dgl_gsl.training.validation import Validation


@dataclass(frozen=True)
class Problem:
    """What a model may see. Every label outside `train_nodes` is marked unknown.

    `validation` is for making choices, and `derived` says that the graph gave the features.
    With `folds`, those hold the training labels, so a loss must use `for_a_step`.
    With a `batch_size`, all of this stays on the CPU, and each batch moves to the model. With
    `molecules`, the labels and the "nodes" are those of whole graphs.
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

    @cached_property
    def task(self) -> Task:
        return task_of(self.labels, self.validation.metric).fitted_to(self.labels[self.train_nodes])

    def class_shares(self) -> Tensor:
        """Of the training labels."""
        return class_shares(self.labels[self.train_nodes], self.num_classes)

    def for_a_step(self) -> tuple[Tensor, Tensor]:
        """The features and the training nodes that one loss may use."""
        if not self.folds:
            return self.features, self.train_nodes
        fold = self.folds[int(torch.randint(len(self.folds), ()))]
        return fold.features, fold.nodes

    def weights_on(self, graph: dgl.DGLGraph | None) -> Tensor | None:
        if graph is None or self.strengths is None:
            return None
        return self.strengths.on(graph).to(self.features.device)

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
