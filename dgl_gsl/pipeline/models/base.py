"""The settings that every model has, and those of every network.

The sentence under a setting goes into docs/reference.md. None leaves a value to the run.
"""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
)

from dgl_gsl.errors import SettingError

if TYPE_CHECKING:
    from torch import Tensor

    from dgl_gsl.ops.strengths import Strengths
    from dgl_gsl.repair import EdgeAudit, FittedPrior
    from dgl_gsl.training import Objective, Problem
    from dgl_gsl.training.direct import Direct, Predictor

Rate = Annotated[float, Field(ge=0, lt=1)]
LearningRate = Annotated[float, Field(gt=0, le=1000)]
Share = Annotated[float, Field(gt=0, lt=1)]
if TYPE_CHECKING:  # `sized` or a trial fills it before anything reads it
    OpenCount = int
else:
    OpenCount = PositiveInt | None

# A run's table of pairs, by their places in another graph, and which of its nodes the run knew.
KnownPairs = Callable[[], tuple[Any, Any]]

_FEW_LABELS = 500
# A number, its gradient, Adam's two moments, and the copy from the best epoch.
BYTES_A_PARAMETER = 20


@dataclass(frozen=True)
class Trial:
    """A model that is ready to train, with its full settings and what was chosen to fill them.

    One that `trusts_damage`, taking a damaged graph as given, must lead the others clearly.
    """

    settings: Settings
    objective: Objective | Direct
    chosen: dict[str, Any]
    name: str = ""
    audit: EdgeAudit | None = None
    trusts_damage: bool = False


class Size(NamedTuple):
    """Of a dataset, and of the `memory` in bytes that training on it has."""

    nodes: int
    pairs: int
    features: int
    classes: int
    memory: int
    many_graphs: bool = False


class Inputs(NamedTuple):
    """The settings that decide what a model is given."""

    scaling: str = "auto"
    evidence: str | None = None
    text_model: str | None = None
    for_a_network: bool = True
    wrong_labels: str | None = None

    @property
    def keeps_labels(self) -> bool:
        """Whether the labels stay as given, however noisy."""
        return self.wrong_labels == "keep" or self.evidence == "features"


def _takes_weights(objective: Objective) -> bool:
    return getattr(objective, "takes_edge_weights", False)


class Settings(BaseModel):
    """What the pipeline asks of any model, a network or not."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # A run is known by its settings, so one that is newer than a stored run must not show unset.
    recorded_only_if_set: ClassVar[frozenset[str]] = frozenset(
        {"evidence", "text_model", "wrong_labels"}
    )
    search_space: ClassVar[dict[str, Any]] = {}
    uses_the_device: ClassVar[bool] = True

    scaling: Literal["auto", "standard", "typical", "unit", "sum", "none"] = "auto"
    """How to scale features; `auto` is `typical` for bags of words and otherwise `standard`."""
    evidence: Literal["all", "columns", "features"] | None = None
    """The input: `all` the evidence, only encoded `columns`, or the plain `features`."""
    text_model: str | None = None
    """A sentence-transformers model, by name or folder, that embeds the text columns."""
    wrong_labels: Literal["auto", "keep"] | None = None
    """Unless it is `keep`, training labels that are clearly noisy are corrected first."""
    batch_size: PositiveInt | None = None
    """Nodes or molecules in a mini-batch; by default memory decides whether to batch."""
    checkpoint_every: PositiveInt | None = None
    """Epochs between the checkpoints from which an interrupted run resumes."""

    @property
    def takes_labels(self) -> bool:
        """Whether it predicts from the training labels, which its run must then keep."""
        return bool(getattr(self, "known_labels", False))

    def trials(self, problem: Problem, seed: int) -> Iterator[Trial]:
        """The models among which validation chooses, the likeliest winner first."""
        raise NotImplementedError

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Predictor:
        """A run's trained model, on its own graph."""
        raise NotImplementedError

    def inputs(self) -> Inputs:
        given = self.scaling, self.evidence, self.text_model, self.uses_the_device
        return Inputs(*given, self.wrong_labels)

    def prior_for(self, problem: Problem, seed: int) -> FittedPrior | None:
        """The prior that this model fits by itself, if any."""
        return None

    def check_build(self, problem: Problem) -> None:
        """Bring on the modules' own checks, on a tiny `problem`."""

    def check_size(self, size: Size) -> None:
        """Refuse work that cannot fit, whatever the batches."""

    def training_bytes(self, size: Size) -> float:
        """Roughly, the memory of a step on the whole graph, as far as batches can lower it."""
        return 0.0

    def check_repair(self) -> None:
        """Refuse the step Repair if these settings contradict it."""

    def repaired_pairs(self, prior: FittedPrior | None) -> Strengths | None:
        """What the model trains on after Repair; None if its graph stays as given."""
        from dgl_gsl.transforms.repair import repaired_pairs

        return None if prior is None else repaired_pairs(prior.audit.keys, prior.probabilities)

    def with_chosen(self, chosen: Mapping[str, Any]) -> Self:
        """These settings, filled in by a run's `chosen`, which also holds other things."""
        fields = type(self).model_fields
        return self.model_copy(update={name: x for name, x in chosen.items() if name in fields})

    def carry_over(
        self,
        problem: Problem,
        weights: Mapping[str, Tensor],
        chosen: Mapping[str, Any],
        known: KnownPairs,
    ) -> Predictor:
        """A run's trained model, on another graph."""
        return self.restore(problem, weights)

    def sized(self, size: Size) -> Self:
        """These settings, with the largest shape that a run may choose for what was left to it."""
        return self

    def _left_open(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `values` whose setting nobody gave."""
        return {name: value for name, value in values.items() if getattr(self, name) is None}


class ModelSettings(Settings):
    """The base class of a network's settings: a subclass adds its own, and says how to `build`."""

    recorded_only_if_set = Settings.recorded_only_if_set | {
        "schedule",
        "optimizer",
        "validate_every",
    }
    few_label_decay: ClassVar[float] = 5e-4
    word_dropout: ClassVar[float] = 0.5
    dropout_range: ClassVar[tuple[float, float]] = (0.5, 0.5)  # with many labels, and with few
    for_many_graphs: ClassVar[dict[str, float]] = {
        "dropout": 0.2,
        "weight_decay": 0.0,
        "input_dropout": 0.0,
    }
    search_space: ClassVar[dict[str, Any]] = {
        "lr": (1e-3, 3e-2),
        "weight_decay": (1e-6, 1e-2),
        "dropout": (0.0, 0.8),
        "input_dropout": (0.0, 0.8),
        "hidden": [32, 64, 128],
        "layers": [2, 3],
    }

    epochs: PositiveInt = 300
    """The most epochs; the best on validation is kept, or with no validation the last."""
    patience: NonNegativeInt = 100
    """Training stops after so many epochs without a gain on validation; 0 never stops early."""
    lr: LearningRate = 0.01
    """The learning rate."""
    schedule: Literal["constant", "one-cycle"] | None = None
    """`one-cycle` warms `lr` up over 5% of the epochs, and takes it to 0 over the last 60%."""
    optimizer: Literal["adam", "muon"] | None = None
    """By default Muon for a residual network on one graph, and otherwise Adam."""
    validate_every: PositiveInt | None = None
    """Epochs between validations; only a validated epoch can be kept."""
    weight_decay: NonNegativeFloat | None = None
    """Decay of the weight matrices; by default it falls beyond 500 training labels."""
    hidden: PositiveInt = 64
    """The network's width."""
    layers: PositiveInt = 2
    """The network's depth."""
    dropout: Rate | None = None
    """The dropout rate of hidden states."""
    input_dropout: Rate | None = None
    """The dropout rate of the features; by default it is high only for bags of words."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """`bfloat16` trains in mixed precision."""

    @abstractmethod
    def build(self, problem: Problem) -> Objective:
        """A fresh model, with its loss and its predictions: all that the trainer knows of it.

        `SupervisedObjective` serves any module from `(graph, feat)` to logits, and brings batches
        and molecules. After the step Repair, the module gets the repaired weights if its `forward`
        names `edge_weight` or `eweight`.

        An objective of your own has a `model`, `decayed_parameters()`, `predict(final)` and
        `loss(optimizer, batch=None)`, which gets a `batch` only in mini-batches. `problem.task`
        gives the likelihood and the link. For repaired weights, set `takes_edge_weights = True`
        and read `problem.weights_on(graph)`.
        """

    def trials(self, problem: Problem, seed: int) -> Iterator[Trial]:
        """The models among which validation chooses, the likeliest winner first."""
        for name, chosen in self.alternatives(problem).items():
            yield self._trial(problem, chosen, name)

    def alternatives(self, problem: Problem) -> dict[str, dict[str, Any]]:
        """For each trial by name, the values of the settings that were left to the data."""
        return {"": self.automatic(problem)}

    def _trial(self, problem: Problem, chosen: dict[str, Any], name: str) -> Trial:
        settings = self.model_copy(update=chosen)
        objective = settings._objective(problem)
        if problem.repair is not None:
            chosen["repaired_graph"] = "weighted" if _takes_weights(objective) else "likely pairs"
            if not _takes_weights(objective):
                warnings.warn(
                    f"{type(objective.model).__name__} is not known to take edge_weight, so it "
                    "trains on the repaired pairs that weigh 0.5 or more, without those weights. "
                    "To use them, give SupervisedObjective a module with that argument.",
                    stacklevel=2,
                )
        return Trial(settings, objective, chosen, name)

    def check_build(self, problem: Problem) -> None:
        likeliest = next(iter(self.alternatives(problem).values()))
        self.model_copy(update=likeliest).build(problem)

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Objective:
        """A run's trained model, on its own graph."""
        objective = self.rebuild(problem, weights)
        objective.model.load_state_dict(weights)
        return objective

    def rebuild(self, problem: Problem, weights: Mapping[str, Tensor]) -> Objective:
        """A model that can load a run's `weights`. These settings include what that run chose."""
        return self._objective(problem)

    def count_parameters(self, size: Size) -> int:
        """Roughly."""
        return self.hidden * (size.features + size.classes + (self.layers - 1) * self.hidden)

    def training_bytes(self, size: Size) -> float:
        """Roughly, the memory of a step on the whole graph."""
        return size.nodes * (8 * size.features + 24 * self.layers * self.hidden) + 96 * size.pairs

    def check_size(self, size: Size) -> None:
        """Refuse work that cannot fit, whatever the batches."""
        needed = BYTES_A_PARAMETER * self.count_parameters(size)
        if needed > size.memory:
            fitting = self.hidden
            while (
                fitting > 1
                and BYTES_A_PARAMETER
                * self.model_copy(update={"hidden": fitting}).count_parameters(size)
                > size.memory / 2
            ):
                fitting //= 2
            raise SettingError(
                f"With hidden={self.hidden} and layers={self.layers}, the weights and their "
                f"optimiser need about {needed / 1e9:,.1f} GB, and there are "
                f"{size.memory / 1e9:,.1f} GB. Lower either; hidden={fitting} would fit."
            )

    def _objective(self, problem: Problem) -> Objective:
        """For many graphs, the model that `build` makes for one becomes the body of a predictor."""
        import dgl
        import torch

        from dgl_gsl.nn import GraphPredictor
        from dgl_gsl.training import SupervisedObjective

        molecules, width = problem.molecules, self.hidden
        if molecules is None:
            objective = self.build(problem)
            if problem.repair is None or _takes_weights(objective):
                return objective
            return self.build(problem.with_likely_pairs())
        graph, features = dgl.graph(([0, 1], [1, 0])), torch.empty(2, width)
        body = self.build(replace(problem, graph=graph, features=features, num_classes=width)).model
        sizes = molecules.atom_sizes, molecules.bond_sizes
        model = GraphPredictor(body, width, problem.num_classes, *sizes)
        return SupervisedObjective(model, None, problem)

    def automatic(self, problem: Problem) -> dict[str, Any]:
        """Values for the regularisers that were left to the data.

        With L training labels and s = min(1, 500 / L), the decay is s × `few_label_decay`, and
        dropout lies the share s of the way up `dropout_range`.
        """
        scarcity = min(1, _FEW_LABELS / len(problem.train_nodes))
        least, most = self.dropout_range
        values = {
            "dropout": round(least + (most - least) * scarcity, 2),
            # Decay is a prior on the weights, so its share of the mean loss falls as labels grow.
            "weight_decay": self.few_label_decay * scarcity,
            # Words stand in for each other; a table's few columns do not.
            "input_dropout": self.word_dropout if problem.has_words else 0.0,
        }
        if problem.molecules is not None:  # each label speaks about dozens of atoms
            values = dict(self.for_many_graphs)
        return self._left_open(values)

    def network_arguments(self, problem: Problem) -> dict[str, Any]:
        """The widths, the depth and the dropouts, under the names that `dgl_gsl.nn` uses."""
        return {
            "in_feats": problem.features.shape[1],
            "hidden_feats": self.hidden,
            "out_feats": problem.num_classes,
            "num_layers": self.layers,
            "dropout": self.dropout,
            "input_dropout": self.input_dropout,
        }
