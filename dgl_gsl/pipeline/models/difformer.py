"""Settings of DIFFormer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, PositiveInt

from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.models.base import LearningRate, ModelSettings, Share

if TYPE_CHECKING:
    from dgl_gsl.training import Objective, Problem

ADVANCED_KERNEL_MAX_NODES = 50_000


class DifformerSettings(ModelSettings):
    """All-pair diffusion at linear cost, with the graph as an optional prior."""

    few_label_decay = 0.15
    word_dropout = 0.7
    dropout_range = (0.2, 0.7)

    lr: LearningRate = 0.003
    layers: PositiveInt = 4
    heads: PositiveInt = 1
    kernel: Literal["simple", "advanced"] = "simple"
    slope: Annotated[float, Field(gt=0, le=1)] = 1.0
    graph_term: Literal["gated", "sum", "joint"] = "gated"
    tau: Share | None = None
    use_graph: bool = True

    def check_size(self, num_nodes: int) -> None:
        if self.kernel == "advanced" and num_nodes > ADVANCED_KERNEL_MAX_NODES:
            raise SettingError(
                f"The advanced kernel takes quadratic time, and is limited to "
                f"{ADVANCED_KERNEL_MAX_NODES:,} nodes; this graph has {num_nodes:,}. "
                "kernel=simple with slope=0.47 is nearly the same kernel, in linear time."
            )

    def build(self, problem: Problem) -> Objective:
        from dgl_gsl.nn import DIFFormer
        from dgl_gsl.training import SupervisedObjective

        model = DIFFormer(
            **self.network_arguments(problem),
            **self.model_dump(include={"kernel", "slope", "graph_term", "tau"}),
            num_heads=self.heads,
        )
        has_graph = self.use_graph and problem.graph.num_edges() > 0
        return SupervisedObjective(model, problem.graph if has_graph else None, problem)
