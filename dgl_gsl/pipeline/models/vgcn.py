"""Settings of VGCN, and the trials among which its default chooses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline.models.base import (
    BYTES_A_PARAMETER,
    KnownPairs,
    LearningRate,
    ModelSettings,
    OpenCount,
    Share,
    Size,
    Trial,
)
from dgl_gsl.pipeline.models.residual import (
    FEW_LABELS,
    PLENTY_OF_LABELS,
    residual_defaults,
    residual_shape,
)

if TYPE_CHECKING:
    from torch import Tensor

    from dgl_gsl.repair import FittedPrior
    from dgl_gsl.repair.carrying import Judged
    from dgl_gsl.structure import EdgePrior
    from dgl_gsl.training import Objective, Problem

_KEEPS_THE_GRAPH = 0.95
_BY_VALIDATION = "auto", "shallow"
_RESIDUAL_AS_GIVEN = "residual, as given"
_SHALLOW = {"hidden": 64, "layers": 2, "lr": 0.02, "samples": 2, "beta": 1.0, "epochs": 200}
# At β = 1, the KL of dozens of pairs for each label would hold the posterior at the prior.
_KL_OF_A_MEAN_PAIR = 0.03
# A parameter for each pair makes every step cost the whole graph, even on a batch.
_SHARED_FROM_EDGES = 10_000_000
_FEWER_SAMPLES_FROM_EDGES = 40_000_000
_ONLY_WITH = {
    "prior_observed": ("prior", "fixed"),
    "rank": ("posterior", "smooth"),
    "start_logit": ("posterior", "smooth"),
    "prior_temperature": ("kl", "relaxed"),
}
_OF_APPNP = frozenset({"propagation_steps", "teleport"})
_NAMED_AS_IN_THE_MODULE = {
    "posterior",
    "consistency",
    "bias",
    "candidates",
    "refresh_every",
    "kl",
    "beta",
    "gradient",
    "temperature",
    "prior_temperature",
    "rank",
    "start_logit",
}


class VgcnSettings(ModelSettings):
    """A Bayesian posterior over sparse candidate edges, which repairs and audits the graph."""

    few_label_decay = 1e-3
    recorded_only_if_set = (
        ModelSettings.recorded_only_if_set
        | _OF_APPNP
        | {"importance_weighted", "known_labels", "typed_edges"}
    )

    epochs: OpenCount = None  # type: ignore[assignment]
    lr: LearningRate | None = None  # type: ignore[assignment]
    hidden: OpenCount = None  # type: ignore[assignment]
    layers: OpenCount = None  # type: ignore[assignment]
    network: Literal["auto", "shallow", "pagerank", "separate", "gcn", "mlp", "residual"] = "auto"
    """`auto` chooses on validation, and `shallow` does so without `residual`."""
    known_labels: bool | None = None
    """Whether the residual network takes the training labels as input."""
    typed_edges: bool | None = None
    """Whether the edges' direction and relation reach the messages."""
    propagation_steps: PositiveInt | None = None
    """The depth of `pagerank` (APPNP); by default up to 8, and fewer on dense graphs."""
    teleport: Share | None = None
    """The teleport probability α of `pagerank`; by default 0.15."""
    consistency: NonNegativeFloat | None = None
    """The weight of the consistency penalty; by default 1 for `pagerank`, and otherwise 0."""
    bias: bool = True
    """Whether the network's layers have a bias."""
    prior: Literal["fitted", "fixed"] = "fitted"
    """Whether the prior is fitted to the data, or fixed at the next two probabilities."""
    prior_observed: Share = 0.9
    """The fixed prior's probability of an observed pair."""
    prior_unobserved: Share = 1e-5
    """The prior probability of an unobserved pair."""
    posterior: Literal["free", "shared", "smooth", "amortised"] | None = None
    """By default `free`, `amortised` with `residual`, and `shared` from 5 million pairs."""
    learn_posterior: bool = True
    """If false, the posterior stays as it starts."""
    candidates: NonNegativeInt | None = None
    """Unobserved pairs that each node adds; by default 2, or 0 if the prior lists its own."""
    refresh_every: NonNegativeInt = 50
    """Steps between refreshes of the candidates; 0 is never."""
    kl: Literal["discrete", "relaxed"] = "discrete"
    """Whether the KL is between Bernoulli variables, or between their relaxations."""
    beta: NonNegativeFloat | None = None
    """The KL's weight; by default 1, or 0.03 × labels / pairs if the posterior is amortised."""
    gradient: Literal["reparameterised", "score"] = "reparameterised"
    """`score` uses hard samples and a leave-one-out baseline, which is unbiased but noisy."""
    importance_weighted: bool | None = None
    """Whether to use the importance-weighted bound, which needs `kl=relaxed` and no batches."""
    temperature: PositiveFloat = 0.5
    """The temperature τ of the relaxed samples."""
    prior_temperature: PositiveFloat | None = None
    """The relaxed prior's; unless it is τ, the KL is sampled and is not least at the prior."""
    samples: OpenCount = None  # type: ignore[assignment]
    """Graphs sampled in each step; by default 2, or 1 with `residual`."""
    prediction_samples: PositiveInt | None = None
    """Graphs sampled for the final prediction; by default 16, or 4 from 20 million pairs."""
    rank: PositiveInt = 128
    """The width of the smooth posterior's node vectors."""
    start_logit: float | None = None
    """The smooth posterior's first offset; by default the logit of `prior_unobserved`."""

    def trials(self, problem: Problem, seed: int) -> Iterator[Trial]:
        fitted = self.prior_for(problem, seed)
        fitted = fitted and replace(fitted, unobserved=self.prior_unobserved)
        trials = self.alternatives(problem)
        if len(trials) > 1 and problem.graph.num_edges() < _SHARED_FROM_EDGES:
            retry = {_RESIDUAL_AS_GIVEN: self._for_network("residual", problem)}
            has_types = problem.typed_edges is not None and self.typed_edges is not False
            if "residual" in trials and fitted and _cuts_many(fitted):
                trials |= retry
            elif "residual" not in trials and has_types and self.network == "auto":
                # Only it carries few labels far along types. It starts slowly, so it goes first.
                trials = retry | trials
        for name, chosen in trials.items():
            settings, prior = self.with_chosen(chosen), fitted
            if fitted is not None:
                prior, chosen["graph"] = self._prior_for(name, fitted)
            audit = None if fitted is None else fitted.audit
            trusts_damage = bool(fitted and fitted.is_damaged and chosen["graph"] == "as given")
            objective = settings.build(problem, prior)
            yield Trial(settings, objective, chosen, name, audit, trusts_damage)
            del objective  # a loser is freed before the next is built

    def prior_for(self, problem: Problem, seed: int) -> FittedPrior | None:
        return (problem.prior or problem.kept_prior(seed)) if self.prior == "fitted" else None

    def _networks(self, problem: Problem) -> list[str]:
        """The likeliest winner first. `residual` needs many labels, and then outdoes `separate`."""
        if self.network not in _BY_VALIDATION:
            return [self.network]
        labels = len(problem.train_nodes)
        if self.known_labels:
            networks = ["residual"]
        elif self.network == "shallow" or labels <= FEW_LABELS:
            networks = ["pagerank", "separate", "gcn", "mlp"]
        else:
            networks = ["residual", "pagerank", *(["gcn", "mlp"] * (labels <= PLENTY_OF_LABELS))]
        return networks if len(problem.validation.nodes) else networks[:1]

    def with_chosen(self, chosen: Mapping[str, Any]) -> Self:
        """APPNP's settings do not pass to a rival that validation tries."""
        keeps_them = chosen.get("network", "pagerank") in ("pagerank", *_BY_VALIDATION)
        is_rival = self.network in _BY_VALIDATION and not keeps_them
        return super().with_chosen({**chosen, **dict.fromkeys(_OF_APPNP if is_rival else ())})

    def check_repair(self) -> None:
        if self.prior != "fitted":
            raise SettingError(
                "With prior=fixed, VGCN would ignore the prior that Repair fits. "
                "Set prior=fitted, or run it without repair."
            )

    def repaired_pairs(self, prior: FittedPrior | None) -> None:
        """It keeps the given graph, and starts from the prior itself."""

    def rebuild(self, problem: Problem, weights: Mapping[str, Tensor]) -> Objective:
        from dgl_gsl.structure.stored_prior import listed_prior

        prior = listed_prior(weights) if self.prior == "fitted" else None
        return self.build(problem, prior, start_at_prior=False)

    def carry_over(
        self,
        problem: Problem,
        weights: Mapping[str, Tensor],
        chosen: Mapping[str, Any],
        known: KnownPairs,
    ) -> Objective:
        """Known pairs keep their posterior. New ones are judged as the run judged its own."""
        from dgl_gsl.repair.carrying import as_fitted, as_given, carried_prior
        from dgl_gsl.repair.fitted_prior import AS_GIVEN
        from dgl_gsl.repair.rules import Rule

        rule = chosen.get("graph")
        if isinstance(rule, dict):
            fresh = as_fitted(problem.graph, problem.likeness(), Rule(**rule), AS_GIVEN)
        else:
            fresh = as_given(problem.graph, self.prior_observed if rule is None else AS_GIVEN)
        if self.posterior == "amortised":
            fresh = self._through_the_posterior(fresh, problem, weights)
        plain = type(self).model_fields
        reset = {name: plain[name].default for name in _ONLY_WITH}
        settings = self.model_copy(update={**reset, "posterior": "shared", "candidates": 0})
        objective = settings.build(problem, carried_prior(fresh, *known()))
        prefix = "network."
        network = {k.removeprefix(prefix): x for k, x in weights.items() if k.startswith(prefix)}
        objective.model.get_submodule("network").load_state_dict(network)
        return objective

    @staticmethod
    def _through_the_posterior(
        fresh: Judged, problem: Problem, weights: Mapping[str, Tensor]
    ) -> Judged:
        import torch

        from dgl_gsl.structure.amortised import AmortisedPosterior
        from dgl_gsl.structure.expected_graph import ExpectedGraph

        nodes = len(problem.features)
        expected = ExpectedGraph(fresh.keys, fresh.probabilities, fresh.observed, nodes)
        posterior, prefix = (
            AmortisedPosterior(problem.without_labels(), expected),
            "edges.posterior.",
        )
        own = {name.removeprefix(prefix): x for name, x in weights.items() if prefix in name}
        posterior.load_state_dict(own)
        prior_logits = torch.from_numpy(fresh.probabilities).logit().float()
        logits = posterior.of_pairs(fresh.keys, prior_logits).detach()
        return fresh._replace(probabilities=logits.double().sigmoid().numpy())

    def alternatives(self, problem: Problem) -> dict[str, dict[str, Any]]:
        return {name: self._for_network(name, problem) for name in self._networks(problem)}

    def _for_network(self, network: str, problem: Problem) -> dict[str, Any]:
        """All but `residual` are 64 wide and 2 deep, and take 200 epochs at an `lr` of 0.02."""
        edges = problem.graph.num_edges()
        values = self.automatic(problem) | _SHALLOW | {"posterior": "free"}
        values["prediction_samples"] = 16 if edges < _FEWER_SAMPLES_FROM_EDGES else 4
        if network == "residual":
            has_baseline = self.gradient == "score" or self.importance_weighted
            values |= residual_defaults(problem, self.hidden, self.epochs, pairs_a_node=7)
            values["samples"] = 2 if has_baseline else 1
            values["posterior"] = "free" if _reads_labels(problem) else "amortised"
        if problem.typed_edges is not None and network in ("residual", "separate"):
            values["typed_edges"] = True
        if edges >= _SHARED_FROM_EDGES:
            values["posterior"] = "shared"
        if (self.posterior or values["posterior"]) == "amortised":
            pairs = max(edges // 2, len(problem.features))
            values["beta"] = _KL_OF_A_MEAN_PAIR * len(problem.train_nodes) / pairs
        return {"network": network, **self._left_open(values)}

    def sized(self, size: Size) -> Self:
        values: dict[str, Any] = dict(_SHALLOW)
        if self.network in ("auto", "residual"):
            shape = residual_shape(size.nodes, size.pairs)
            values |= shape | {"samples": 1}
        return self.model_copy(update=self._left_open(values))

    def training_bytes(self, size: Size) -> float:
        states = 6 * (self.layers + (1 if self.network in ("auto", "residual") else -1))
        by_node = 4 * self.samples * (states * self.hidden + 12 * size.classes)
        pairs = size.pairs + 4 * size.nodes
        return size.nodes * (4 * size.features + by_node) + pairs * (130 + 50 * self.samples)

    def check_size(self, size: Size) -> None:
        super().check_size(size)
        if size.many_graphs:
            raise SettingError(
                "VGCN learns the edges of one graph, and this data has many. "
                "Use difformer or a baseline."
            )
        by_rank = BYTES_A_PARAMETER * size.nodes
        if self.posterior == "smooth" and by_rank * self.rank > size.memory / 2:
            raise SettingError(
                f"A smooth posterior of {size.nodes:,} × {self.rank:,} needs about "
                f"{by_rank * self.rank / 1e9:,.1f} GB with its optimiser, and may have half of the "
                f"{size.memory / 1e9:,.1f} GB here. rank={max(size.memory // 4 // by_rank, 1)} "
                "would fit, and so would posterior=shared."
            )

    def build(
        self, problem: Problem, prior: EdgePrior | None = None, start_at_prior: bool = True
    ) -> Objective:
        from dgl_gsl.nn import VGCN, EdgePrior
        from dgl_gsl.training import ElboObjective

        for name, (switch, value) in _ONLY_WITH.items():
            is_changed = getattr(self, name) != VgcnSettings.model_fields[name].default
            if is_changed and getattr(self, switch) != value:
                raise SettingError(f"The setting {name} has an effect only with {switch}={value}.")
        if self.posterior == "amortised" and _reads_labels(problem):
            raise SettingError(
                "This data's features are derived from its training labels, and the amortised "
                "posterior would read each node's own. Choose another, or set evidence=all."
            )
        arguments = self.network_arguments(problem)
        del arguments["in_feats"]
        model = VGCN(
            problem.graph,
            problem.without_labels(),
            **arguments,
            **self.model_dump(include=_NAMED_AS_IN_THE_MODULE | _OF_APPNP),
            network="pagerank" if self.network in _BY_VALIDATION else self.network,
            prior=prior or EdgePrior(self.prior_observed, self.prior_unobserved),
            start_at_prior=start_at_prior,
            importance_weighted=bool(self.importance_weighted),
            num_samples=self.samples,
            task=problem.task,
            edge_weight=problem.weights_on(problem.graph),
            known_labels=problem.labels if self.known_labels else None,
            typed_edges=problem.typed_edges if self.typed_edges and self.network != "mlp" else None,
        )
        model.edges.requires_grad_(self.learn_posterior)
        return ElboObjective(model, problem, self.prediction_samples or 16)

    def _prior_for(self, trial: str, fitted: FittedPrior) -> tuple[FittedPrior, Any]:
        """The fitted rule was chosen for smoothing, so some rivals take the graph as it is."""
        from dgl_gsl.repair.fitted_prior import AS_GIVEN

        if trial == "mlp":
            return fitted.with_observed_at(None), "unused"
        if self.network in _BY_VALIDATION and trial not in ("pagerank", "residual"):
            return fitted.with_observed_at(AS_GIVEN), "as given"
        return fitted, vars(fitted.rule)


def _reads_labels(problem: Problem) -> bool:
    return bool(problem.folds) and problem.label_free is None


def _cuts_many(fitted: FittedPrior) -> bool:
    """Where neighbours differ by nature, what it cuts may be what the network needs."""
    assert fitted.probabilities is not None
    return bool(fitted.probabilities[fitted.audit.observed].mean() < _KEEPS_THE_GRAPH)
