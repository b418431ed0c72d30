"""Objectives: all that the trainer knows about a model, namely its loss and its predictions."""

from dataclasses import dataclass
from typing import Protocol

import dgl
import torch
from torch import Tensor, nn

from dgl_gsl.errors import SettingError
from dgl_gsl.nn import VGCN
from dgl_gsl.ops.likelihood import class_probabilities, log_likelihood
from dgl_gsl.ops.propagation import with_self_loops
from dgl_gsl.training.validation import Validation


@dataclass(frozen=True)
class Problem:
    """What a model may see. Every label outside `train_nodes` is marked unknown.

    `validation` is for making choices, and `derived` says that the graph gave the features.
    """

    graph: dgl.DGLGraph
    features: Tensor
    labels: Tensor
    train_nodes: Tensor
    num_classes: int
    validation: Validation
    derived: bool = False

    @property
    def multilabel(self) -> bool:
        return self.labels.ndim == 2

    def graph_beside_features(self) -> dgl.DGLGraph:
        """The graph on the features' device, as DGL's layers need it. `graph` is on the CPU."""
        device = self.features.device
        try:
            return self.graph.to(device)
        except dgl.DGLError as error:
            raise SettingError(
                f"This model runs on DGL's layers, and this build of DGL cannot use {device}. "
                "Install a CUDA build of DGL, or train on the CPU."
            ) from error

    def looped_graph(self) -> dgl.DGLGraph:
        return with_self_loops(self.graph_beside_features())[0]


class Objective(Protocol):
    @property
    def model(self) -> nn.Module: ...

    def decayed_parameters(self) -> list[nn.Parameter]:
        """The parameters that weight decay acts on."""

    def loss(self, optimizer: torch.optim.Optimizer) -> Tensor: ...

    def predict(self, final: bool) -> Tensor:
        """Probabilities [N, C]. Unless `final`, a cheaper estimate will do."""


@dataclass(frozen=True)
class SupervisedObjective:
    """Cross-entropy, for any module that maps `(graph, features)` to logits."""

    model: nn.Module
    graph: dgl.DGLGraph | None
    problem: Problem

    def decayed_parameters(self) -> list[nn.Parameter]:
        # Decay would drag gates and layer norms away from their deliberate starts.
        return [parameter for parameter in self.model.parameters() if parameter.ndim > 1]

    def loss(self, optimizer: torch.optim.Optimizer) -> Tensor:
        nodes = self.problem.train_nodes
        labels = self.problem.labels[nodes]
        return -log_likelihood(self._logits()[:, None], nodes, labels).sum() / len(nodes)

    def predict(self, final: bool) -> Tensor:
        return class_probabilities(self._logits(), self.problem.multilabel)

    def _logits(self) -> Tensor:
        return self.model(self.graph, self.problem.features)


@dataclass(frozen=True)
class ElboObjective:
    """VGCN's negative ELBO. The final prediction averages `prediction_samples` graphs."""

    model: VGCN
    problem: Problem
    prediction_samples: int

    def decayed_parameters(self) -> list[nn.Parameter]:
        return list(self.model.network.parameters())  # the KL already regularises the posterior

    def loss(self, optimizer: torch.optim.Optimizer) -> Tensor:
        problem = self.problem
        return self.model.loss(problem.features, problem.labels, problem.train_nodes, optimizer)

    def predict(self, final: bool) -> Tensor:
        features = self.problem.features
        if not final:  # free of noise, so that no epoch is selected for its lucky graphs
            return self.model.predict_on_mean_graph(features)
        generator = torch.Generator(features.device).manual_seed(0)
        return self.model.predict(features, self.prediction_samples, generator)
