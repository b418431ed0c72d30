"""Settings of DIFFormer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, PositiveInt

from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.models.base import LearningRate, ModelSettings, Share, Size

if TYPE_CHECKING:
    from dgl_gsl.training import Objective, Problem

ADVANCED_KERNEL_MAX_NODES = 50_000


class DifformerSettings(ModelSettings):
    """All-pair diffusion at linear cost, with the graph as an optional prior."""

    few_label_decay = 0.15
    word_dropout = 0.7
    dropout_range = (0.2, 0.7)
    search_space = ModelSettings.search_space | {
        "weight_decay": (1e-4, 0.5),
        "layers": [1, 2, 4, 8],
        "tau": (0.1, 0.9),
    }

    lr: LearningRate = 0.003
    layers: PositiveInt = 4
    heads: PositiveInt = 1
    kernel: Literal["simple", "advanced"] = "simple"
    slope: Annotated[float, Field(gt=0, le=1)] = 1.0
    graph_term: Literal["gated", "sum", "joint"] = "gated"
    tau: Share | None = None
    use_graph: bool = True

    def count_parameters(self, size: Size) -> int:
        return self.hidden * (
            size.features + size.classes + 3 * self.layers * self.heads * self.hidden
        )

    def training_bytes(self, size: Size) -> float:
        is_fused = self.kernel == "simple" and self.graph_term != "joint"
        states = self.layers * (3 if is_fused else 4 + 6 * self.heads) + 8
        return 4 * size.nodes * (size.features + states * self.hidden) + 80 * size.pairs

    def check_size(self, size: Size) -> None:
        super().check_size(size)
        if size.many_graphs and not self.use_graph:
            raise SettingError("use_graph=false is for one graph. In molecules, bonds are input.")
        is_too_large = size.nodes > ADVANCED_KERNEL_MAX_NODES and not size.many_graphs
        if self.kernel == "advanced" and is_too_large:
            operations = 14 * size.nodes**2 * self.hidden * self.heads * self.layers
            raise SettingError(
                f"The advanced kernel takes quadratic time, and is limited to "
                f"{ADVANCED_KERNEL_MAX_NODES:,} nodes. This graph has {size.nodes:,}, so one step "
                f"would take {operations / 1e12:,.0f} trillion operations. "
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
