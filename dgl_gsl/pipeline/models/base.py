"""The settings that every model has."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
)

if TYPE_CHECKING:
    from dgl_gsl.structure import EdgeAudit
    from dgl_gsl.training import Objective, Problem

Rate = Annotated[float, Field(ge=0, lt=1)]
LearningRate = Annotated[float, Field(gt=0, le=1000)]
Share = Annotated[float, Field(gt=0, lt=1)]

_FEW_LABELS = 500


@dataclass(frozen=True)
class Contender:
    """A model that is ready to train, with its full settings and what was chosen to fill them."""

    settings: ModelSettings
    objective: Objective
    chosen: dict[str, Any]
    name: str = ""
    audit: EdgeAudit | None = None


class ModelSettings(BaseModel):
    """A subclass names its own settings and defaults, and says how to build its objective."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    few_label_decay: ClassVar[float] = 5e-4
    word_dropout: ClassVar[float] = 0.5
    dropout_range: ClassVar[tuple[float, float]] = (0.5, 0.5)  # with many labels, and with few

    epochs: PositiveInt = 300
    patience: NonNegativeInt = 100
    lr: LearningRate = 0.01
    weight_decay: NonNegativeFloat | None = None
    hidden: PositiveInt = 64
    layers: PositiveInt = 2
    dropout: Rate | None = None
    input_dropout: Rate | None = None
    scaling: Literal["auto", "standard", "typical", "unit", "sum", "none"] = "auto"
    precision: Literal["float32", "bfloat16"] = "float32"

    @abstractmethod
    def build(self, problem: Problem) -> Objective:
        """A fresh model, with its loss and its predictions."""

    def contenders(self, problem: Problem, seed: int) -> Iterator[Contender]:
        """The models among which validation chooses, the likeliest winner first."""
        chosen = self.automatic(problem)
        settings = self.model_copy(update=chosen)
        yield Contender(settings, settings.build(problem), chosen)

    def check_size(self, num_nodes: int) -> None:
        """Refuse a graph that is past this model's limits."""

    def automatic(self, problem: Problem) -> dict[str, Any]:
        """Values for the settings that were left to the data."""
        from dgl_gsl.ops.features import is_bag_of_words

        scarcity = min(1, _FEW_LABELS / len(problem.train_nodes))
        least, most = self.dropout_range
        values = {
            "dropout": round(least + (most - least) * scarcity, 2),
            # Decay is a prior on the weights, so its share of the mean loss falls as labels grow.
            "weight_decay": self.few_label_decay * scarcity,
            # Words stand in for each other; a table's few columns do not.
            "input_dropout": self.word_dropout if is_bag_of_words(problem.features) else 0.0,
        }
        return {name: value for name, value in values.items() if getattr(self, name) is None}

    def network_arguments(self, problem: Problem) -> dict[str, Any]:
        return {
            "in_feats": problem.features.shape[1],
            "hidden_feats": self.hidden,
            "out_feats": problem.num_classes,
            "num_layers": self.layers,
            "dropout": self.dropout,
            "input_dropout": self.input_dropout,
        }
