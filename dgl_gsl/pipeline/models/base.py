"""The settings that every model has."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

if TYPE_CHECKING:
    from dgl_gsl.training import Objective, Problem

Rate = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, lt=1)]


class ModelSettings(BaseModel):
    """A subclass names its own settings and defaults, and says how to build its objective."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: PositiveInt = 300
    patience: NonNegativeInt = 100
    lr: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 5e-4
    hidden: PositiveInt = 64
    layers: PositiveInt = 2
    dropout: Rate = 0.5
    input_dropout: Rate | None = None
    scaling: Literal["auto", "standard", "unit", "sum", "none"] = "auto"

    @abstractmethod
    def build(self, problem: Problem) -> Objective:
        """A fresh model, with its loss and its predictions."""

    def check_size(self, num_nodes: int, num_edges: int) -> None:
        """Refuse a graph that is past this model's limits."""

    def network_arguments(self, problem: Problem) -> dict[str, Any]:
        return {
            "in_feats": problem.features.shape[1],
            "hidden_feats": self.hidden,
            "out_feats": problem.num_classes,
            "num_layers": self.layers,
            "dropout": self.dropout,
            "input_dropout": self.input_dropout,
        }
