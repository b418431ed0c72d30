"""Settings of VGCN."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from dgl_gsl.pipeline.models.base import ModelSettings, Share

if TYPE_CHECKING:
    from dgl_gsl.training import Objective, Problem

_NAMED_AS_IN_THE_MODULE = {
    "posterior",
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
    """A Bayesian posterior over sparse candidate edges, under a GCN."""

    few_label_decay = 1e-3
    word_dropout = 0.8

    posterior: Literal["free", "smooth"] = "free"
    prior_observed: Share = 0.9
    prior_unobserved: Share = 1e-5
    candidates: NonNegativeInt = 2
    refresh_every: NonNegativeInt = 50
    kl: Literal["discrete", "relaxed"] = "discrete"
    beta: NonNegativeFloat = 1.0
    gradient: Literal["reparameterised", "score"] = "reparameterised"
    temperature: PositiveFloat = 0.5
    prior_temperature: PositiveFloat | None = None
    samples: PositiveInt = 3
    prediction_samples: PositiveInt = 16
    rank: PositiveInt = 128
    start_logit: float | None = None

    def build(self, problem: Problem) -> Objective:
        from dgl_gsl.nn import VGCN, EdgePrior
        from dgl_gsl.training import ElboObjective

        arguments = self.network_arguments(problem)
        del arguments["in_feats"]
        model = VGCN(
            problem.graph,
            problem.features,
            **arguments,
            **self.model_dump(include=_NAMED_AS_IN_THE_MODULE),
            prior=EdgePrior(self.prior_observed, self.prior_unobserved),
            num_samples=self.samples,
            multilabel=problem.multilabel,
        )
        return ElboObjective(model, problem, self.prediction_samples)
