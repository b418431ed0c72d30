"""Settings of DIFFormer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.models.base import (
    Inputs,
    LearningRate,
    ModelSettings,
    OpenCount,
    Rate,
    Share,
    Size,
)
from dgl_gsl.pipeline.models.residual import (
    FEW_LABELS,
    PLENTY_OF_LABELS,
    residual_defaults,
    residual_shape,
)

if TYPE_CHECKING:
    import dgl

    from dgl_gsl.repair import FittedPrior
    from dgl_gsl.training import Objective, Problem

ADVANCED_KERNEL_MAX_NODES = 50_000
_PUBLISHED: dict[str, Any] = {"update": "none", "hidden": 64, "layers": 4, "epochs": 300}
_PLAIN: dict[str, Any] = {
    "positions": 0,
    "consistency": 0.0,
    "node_dropout": 0.0,
    "profiles": False,
}
_MOST_NODES_TO_PLACE = 100_000
# With other values of these, the strong regularisers for few labels can end in collapse.
_TUNED_FOR = "kernel", "positions", "graph_term", "layers", "hidden", "scaling"


class DifformerSettings(ModelSettings):
    """All-pair diffusion at linear cost, with the graph as an optional prior."""

    recorded_only_if_set = ModelSettings.recorded_only_if_set | {
        "update",
        "attention_layers",
        "known_labels",
        "typed_edges",
        "prior",
    }
    few_label_decay = 0.15
    word_dropout = 0.7
    dropout_range = (0.2, 0.7)
    search_space = ModelSettings.search_space | {
        "weight_decay": (1e-6, 0.5),
        "layers": [1, 2, 4, 8],
        "tau": (0.1, 0.9),
    }

    epochs: OpenCount = None  # type: ignore[assignment]
    lr: LearningRate | None = None  # type: ignore[assignment]
    hidden: OpenCount = None  # type: ignore[assignment]
    layers: OpenCount = None  # type: ignore[assignment]
    update: Literal["residual", "none"] | None = None
    """`none` is the published layer, and `residual` learns an update for each layer."""
    attention_layers: PositiveInt | None = None
    """So many last layers attend; by default one if residual, and otherwise all."""
    known_labels: bool | None = None
    """Whether the training labels are an input."""
    typed_edges: bool | None = None
    """Whether the edges' direction and relation reach the messages."""
    heads: PositiveInt = 1
    """Attention heads, whose results are averaged."""
    kernel: Literal["simple", "advanced", "none"] = "simple"
    """`simple` takes linear time, `advanced` quadratic time, and `none` drops attention."""
    slope: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The simple kernel's slope; at 0.47 it is close to the advanced kernel."""
    graph_term: Literal["gated", "sum", "joint"] = "gated"
    """Whether the graph's term is gated against attention, added, or normalised with it."""
    tau: Share | None = None
    """The diffusion step τ; by default 0.7, 0.5 if residual, or 0.4 / `layers` with no graph."""
    use_graph: bool = True
    """If false, attention works alone."""
    prior: Literal["fitted", "fixed"] | None = None
    """Unless it is `fixed`, the run fits a prior, and repairs a graph that needs it."""
    positions: NonNegativeInt | None = None
    """The width of the spectral positional encodings; at 0, queries and keys are learned."""
    consistency: NonNegativeFloat | None = None
    """The weight of the consistency penalty."""
    balance: bool | None = None
    """Whether that penalty's target keeps the class shares; by default only with no graph."""
    node_dropout: Rate | None = None
    """The rate of DropNode."""
    profiles: bool | None = None
    """Whether the logits gain a linear term in each node's degree and feature statistics."""

    def inputs(self) -> Inputs:
        inputs = super().inputs()
        return inputs if self.use_graph else inputs._replace(evidence=self.evidence or "columns")

    def prior_for(self, problem: Problem, seed: int) -> FittedPrior | None:
        from dgl_gsl.repair.budget import can_doubt

        size = problem.graph.num_nodes(), problem.graph.num_edges() // 2
        is_wanted = self.use_graph and self.prior != "fixed" and problem.molecules is None
        return problem.kept_prior(seed, audited=False) if is_wanted and can_doubt(*size) else None

    def alternatives(self, problem: Problem) -> dict[str, dict[str, Any]]:
        """The residual layer, and the published one, which can win under strong decay.

        The second is left out for molecules, and with over 10,000 training labels and some columns.
        With no validation nodes only the first trial runs: up to 1,000 labels, the published one.
        """
        residual, labels = {"residual": self._for_residual(problem)}, len(problem.train_nodes)
        has_columns = problem.evidence.has_columns if problem.evidence else not problem.derived
        has_plenty = labels > PLENTY_OF_LABELS and has_columns
        if self.update == "residual" or (
            self.update is None and (has_plenty or problem.molecules is not None)
        ):
            return residual
        trials = published = self._published_trials(problem)
        if self.update is None:
            trials = published | residual if labels <= FEW_LABELS else residual | published
        return trials if len(problem.validation.nodes) else dict([next(iter(trials.items()))])

    def _for_residual(self, problem: Problem) -> dict[str, Any]:
        values = (
            self.automatic(problem)
            | _PLAIN
            | residual_defaults(problem, self.hidden, self.epochs, pairs_a_node=10)
        )
        values |= {
            "update": "residual",
            "attention_layers": 1,
            "balance": self._graph(problem) is None,
        }
        if problem.typed_edges is not None and self._graph(problem) is not None:
            values["typed_edges"] = True
        return self._left_open(values | ({} if self.use_graph else {"known_labels": False}))

    def _published_trials(self, problem: Problem) -> dict[str, dict[str, Any]]:
        """For another network than the default one, validation also tries gentle training.

        That has neither the penalty nor DropNode. It runs alone if nothing could tell a collapse.
        """
        strong, gentle = (self._for_published(problem, gentle) for gentle in (False, True))
        usual = {x: field.default for x, field in type(self).model_fields.items()} | _PUBLISHED
        if gentle == strong or all(getattr(self, x) in (None, usual[x]) for x in _TUNED_FOR):
            return {"published": strong}
        if len(problem.validation.nodes) == 0:
            return {"gentle": gentle}
        return {"published": strong, "gentle": gentle}

    def _for_published(self, problem: Problem, gentle: bool) -> dict[str, Any]:
        """The published layer is 64 wide and 4 deep, and trains for 300 epochs at an `lr` of 0.003.

        Few labels (at most 1,000, on under a quarter of at most 100,000 nodes) add spectral
        positional encodings, consistency regularisation and, on a graph, DropNode. A bag of words
        with a quarter of its nodes in training adds profiles. Tags, numbers and molecules get none
        of these, and nor do features that `evidence=features` had to derive from the graph.
        """
        nodes, labels = len(problem.features), len(problem.train_nodes)
        has_graph, is_mostly_unlabelled = self._graph(problem) is not None, 4 * labels < nodes
        has_own_input = problem.evidence is not None or not problem.derived
        is_plain = problem.molecules is None and problem.task.is_exclusive and has_own_input
        values = self.automatic(problem) | _PLAIN | _PUBLISHED
        values |= {"lr": 0.003, "balance": not has_graph}
        can_place = nodes <= _MOST_NODES_TO_PLACE
        if is_plain and is_mostly_unlabelled and labels <= FEW_LABELS and can_place:
            values["positions"] = 0 if self.kernel == "none" else 64
            if not gentle:
                values |= {"lr": 0.01, "consistency": 1.0, "dropout": 0.5}
                values |= {"node_dropout": 0.5, "epochs": 150} if has_graph else {}
            if not has_graph or len(problem.validation.nodes) == 0:
                # Strong decay ends in collapse with no graph, and in a decline that only
                # validation could catch with one.
                values["weight_decay"] = values.get("weight_decay", 0.0) / 6
                values["lr"] = 0.003 if problem.has_words else values["lr"]
        elif is_plain and not is_mostly_unlabelled and problem.has_words:
            values |= {"lr": 0.01, "profiles": True}
        return self._left_open(values)

    def sized(self, size: Size) -> Self:
        shape = residual_shape(size.nodes, size.pairs)
        if self.update == "none" or size.many_graphs:
            return self.with_chosen(self._left_open(_PUBLISHED))
        return self.with_chosen(self._left_open(shape | {"update": "residual"}))

    def count_parameters(self, size: Size) -> int:
        maps = 3 * self.heads + (self.update == "residual")
        return self.hidden * (size.features + size.classes + maps * self.layers * self.hidden)

    def training_bytes(self, size: Size) -> float:
        may_place = size.nodes <= _MOST_NODES_TO_PLACE if self.positions is None else self.positions
        is_fused = self.kernel == "simple" and self.graph_term != "joint" and not may_place
        by_layer = (3 if is_fused else 4 + 6 * self.heads) + (self.update == "residual")
        states = self.layers * by_layer + 8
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
        from dgl_gsl.nn import DIFFormer, node_positions, node_profiles
        from dgl_gsl.ops.pairs import pairs_of
        from dgl_gsl.training import SupervisedObjective

        if self.consistency and not problem.task.is_exclusive:
            raise SettingError("The setting consistency is for data with one class for each node.")
        of_one_graph = self.positions, self.profiles, self.consistency, self.known_labels
        if problem.molecules is not None and any(of_one_graph):
            raise SettingError(
                "known_labels, positions, profiles and consistency are for one graph, and this "
                "data has many."
            )
        graph, inputs = self._graph(problem), dict[str, Any]()
        unweighted = self._graph(problem.with_likely_pairs())
        if self.positions and self.kernel != "none":
            inputs["positions"] = node_positions(
                unweighted, problem.without_labels(), self.positions
            )
        if self.profiles:
            inputs["profiles"] = node_profiles(unweighted, problem.without_labels())
        if self.known_labels:
            inputs["known_labels"] = problem.labels
        if self.typed_edges and self.use_graph and problem.typed_edges is not None:
            typed, _ = problem.typed_edges.along(pairs_of(problem.graph))  # a repair cuts some
            inputs["typed_edges"] = typed.times(problem.weights_on(typed.as_graph()))
        model = DIFFormer(
            **self.network_arguments(problem),
            **self.model_dump(include={"kernel", "slope", "graph_term", "tau", "attention_layers"}),
            num_heads=self.heads,
            node_dropout=self.node_dropout or 0.0,
            update=self.update or "none",
            with_labels="known_labels" in inputs,
            task=problem.task,
            num_edge_types=inputs["typed_edges"].num_types if "typed_edges" in inputs else 0,
            with_positions="positions" in inputs,
            profiles=inputs.get("profiles"),
        )
        penalty = self.consistency or 0.0, bool(self.balance)
        return SupervisedObjective(model, graph, problem, inputs, *penalty)

    def _graph(self, problem: Problem) -> dgl.DGLGraph | None:
        return problem.graph if self.use_graph and problem.graph.num_edges() > 0 else None
