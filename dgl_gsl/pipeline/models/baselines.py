"""Settings of the baselines."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import PositiveInt

from dgl_gsl.pipeline.models.base import Inputs, ModelSettings

if TYPE_CHECKING:
    from dgl_gsl.training import Objective, Problem


class GcnSettings(ModelSettings):
    """Graph convolutional network (baseline)."""

    def build(self, problem: Problem) -> Objective:
        from dgl_gsl.nn import GCN
        from dgl_gsl.training import SupervisedObjective

        model = GCN(**self.network_arguments(problem))
        return SupervisedObjective(model, problem.looped_graph(), problem)


class GatSettings(ModelSettings):
    """Graph attention network (baseline)."""

    word_dropout = 0.6
    dropout_range = (0.6, 0.6)

    heads: PositiveInt = 8
    """Attention heads, among which `hidden` is split."""

    def build(self, problem: Problem) -> Objective:
        from dgl_gsl.nn import GAT
        from dgl_gsl.training import SupervisedObjective

        model = GAT(**self.network_arguments(problem), num_heads=self.heads)
        return SupervisedObjective(model, problem.looped_graph(), problem)


class SageSettings(ModelSettings):
    """GraphSAGE with the mean aggregator (baseline)."""

    fanout: PositiveInt | None = None
    """Neighbours sampled for each node and layer in training; by default all are used."""

    def build(self, problem: Problem) -> Objective:
        from dgl_gsl.nn import GraphSAGE
        from dgl_gsl.training import SupervisedObjective

        model = GraphSAGE(**self.network_arguments(problem), fanout=self.fanout)
        return SupervisedObjective(model, problem.graph_beside_features(), problem)


class MlpSettings(ModelSettings):
    """Multi-layer perceptron, which ignores the graph (baseline)."""

    def inputs(self) -> Inputs:
        return super().inputs()._replace(evidence=self.evidence or "columns")

    def build(self, problem: Problem) -> Objective:
        from dgl_gsl.nn import MLP
        from dgl_gsl.training import SupervisedObjective

        return SupervisedObjective(MLP(**self.network_arguments(problem)), None, problem)
