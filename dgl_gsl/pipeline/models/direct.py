"""Settings of the two baselines that are not networks. Both run on the CPU, in one worker."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.models.base import OpenCount, Settings, Share, Size, Trial

if TYPE_CHECKING:
    from torch import Tensor

    from dgl_gsl.training import Problem
    from dgl_gsl.training.direct import Direct

Portion = Annotated[float, Field(gt=0, le=1)]


class DirectSettings(Settings):
    uses_the_device = False

    @abstractmethod
    def alternatives(self, problem: Problem) -> dict[str, dict[str, Any]]:
        """For each trial by name, the values of the settings that were left to the data."""

    @abstractmethod
    def build(self, problem: Problem, seed: int = 0) -> Direct: ...

    def trials(self, problem: Problem, seed: int) -> Iterator[Trial]:
        for name, chosen in self.alternatives(problem).items():
            settings = self.with_chosen(chosen)
            yield Trial(settings, settings.build(problem, seed), chosen, name)
            if len(problem.validation.nodes) == 0:
                return

    def restore(self, problem: Problem, weights: Mapping[str, Tensor]) -> Direct:
        direct = self.build(problem)
        direct.model.load_state_dict(weights)
        return direct

    def check_size(self, size: Size) -> None:
        if size.many_graphs:
            raise SettingError(
                "Trees and label propagation predict for the nodes of one graph, and this data "
                "has many. Use difformer, or a network among the baselines."
            )


class TreesSettings(DirectSettings):
    """Boosted trees on a node's columns, its neighbours' and the labels near it (baseline)."""

    search_space = {  # noqa: RUF012  (a ClassVar of the base)
        "lr": (0.02, 0.2),
        "leaves": [6, 12, 24, 48, 96],
        "leaf_size": [2, 5, 20, 50],
        "column_share": (0.1, 1.0),
        "l2": (0.01, 30.0),
        "random_cuts": [True, False],
    }

    epochs: OpenCount = None  # type: ignore[assignment]
    """The most boosting rounds; by default 1,000, or 150 with no validation nodes."""
    patience: NonNegativeInt = 30
    """Training stops after so many rounds without a gain."""
    lr: Portion = 0.08
    """The share of each tree that is added."""
    leaves: Annotated[int, Field(ge=2, le=4096)] = 24
    """The most leaves of a tree."""
    leaf_size: PositiveInt | None = None
    """The fewest nodes in a leaf; by default a fortieth of the training labels, from 2 to 20."""
    column_share: Portion = 0.5
    """The share of the columns that each tree may use."""
    l2: NonNegativeFloat = 1.0
    """The L2 penalty on the leaves' values."""
    random_cuts: bool = True
    """Whether most splits try only one random threshold for each column."""

    def alternatives(self, problem: Problem) -> dict[str, dict[str, Any]]:
        values = {
            "epochs": 1000 if len(problem.validation.nodes) else 150,
            "leaf_size": min(max(len(problem.train_nodes) // 40, 2), 20),
        }
        return {"": self._left_open(values)}

    def build(self, problem: Problem, seed: int = 0) -> Direct:
        from dgl_gsl.training.trees import Trees

        options = {
            "learning_rate": self.lr,
            "num_leaves": self.leaves,
            "min_data_in_leaf": self.leaf_size,
            "feature_fraction": self.column_share,
            "lambda_l2": self.l2,
            "extra_trees": self.random_cuts,
            "seed": seed,
        }
        return Trees(problem, options)


class LabelpropSettings(DirectSettings):
    """Label propagation, which ignores the features (baseline)."""

    epochs: PositiveInt = 50
    """The most propagation steps."""
    patience: NonNegativeInt = 10
    """Propagation stops after so many steps without a gain."""
    teleport: Share | None = None
    """The share α of the known labels that each step adds; by default validation chooses."""
    clamped: bool | None = None
    """Whether each step resets training nodes to their labels; by default validation chooses."""

    @property
    def takes_labels(self) -> bool:
        return True

    def alternatives(self, problem: Problem) -> dict[str, dict[str, Any]]:
        trials: dict[str, dict[str, Any]] = {}
        for name, teleport, clamped in (
            ("clamped", 0.1, True),
            ("near", 0.7, True),
            ("spreading", 0.1, False),
        ):
            chosen = self._left_open({"teleport": teleport, "clamped": clamped})
            if chosen not in trials.values():
                trials[name] = chosen
        return trials

    def build(self, problem: Problem, seed: int = 0) -> Direct:
        from dgl_gsl.training.label_propagation import LabelPropagation

        assert self.teleport is not None
        return LabelPropagation(problem, self.teleport, bool(self.clamped))
