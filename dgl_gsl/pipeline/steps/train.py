"""The step that trains a model. It never sees a test label."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import dgl
import torch

from dgl_gsl.data import Dataset, Split
from dgl_gsl.ops.constant import constant
from dgl_gsl.ops.features import input_features, tells_nodes_apart
from dgl_gsl.pipeline.config import ModelConfig, configure
from dgl_gsl.pipeline.models.base import Contender, ModelSettings
from dgl_gsl.pipeline.progress import epoch_bar
from dgl_gsl.pipeline.state import State
from dgl_gsl.training import Fit, Problem, Validation, fit
from dgl_gsl.training.devices import find_device, seeded


class Train:
    """Trains `model` (a model's or a recipe's name) with its defaults, `recipe` and `settings`."""

    def __init__(
        self,
        model: str | ModelConfig | None = None,
        recipe: str | Path | None = None,
        *,
        device: str = "cpu",
        progress: bool = True,
        **settings: Any,
    ) -> None:
        self.config = (
            model if isinstance(model, ModelConfig) else configure(model, recipe, settings)
        )
        self.device, self.progress = find_device(device), progress
        # Building each variant once brings on the modules' own checks, before any work.
        problem = _two_nodes(self.device)
        with seeded(0, self.device):
            for variant in self.config.variants:
                variant.model_copy(update=variant.automatic(problem)).build(problem)

    def planned(self, state: State) -> State:
        """`state` with this step in its configuration, once the data is known to fit."""
        for variant in self.config.variants:
            variant.check_size(state.require("dataset").num_nodes)
        config = {**state.config, **self.config.as_record(), "device": str(self.device)}
        return replace(state, config=config, scores=None, folder=None)

    def __call__(self, state: State) -> State:
        state = self.planned(state)
        trained = (self._train(state, variant) for variant in self.config.variants)
        return max(trained, key=lambda candidate: candidate.require("fit").best.merit)

    def _train(self, state: State, variant: ModelSettings) -> State:
        """Train each of the variant's contenders, and keep the best on validation."""
        problem = _problem(
            state.require("dataset"), state.require("split"), variant.scaling, self.device
        )
        picked = variant.model_dump(include=set(self.config.choose))
        leader = state
        trials: dict[str, float | None] = {}
        with seeded(state.seed, self.device), constant(problem.features):
            for contender in variant.contenders(problem, state.seed):
                rival = leader.fit if trials else None
                result = self._fit(state, contender, problem, rival)
                trials[contender.name] = result.best.val_score
                if rival is None or result.best.merit > rival.best.merit:
                    leader = replace(
                        state,
                        features=problem.features,
                        model=contender.objective.model,
                        fit=result,
                        chosen=picked | contender.chosen,
                        audit=contender.audit,
                    )
        return (
            replace(leader, chosen={**leader.chosen, "val_scores": trials})
            if len(trials) > 1
            else leader
        )

    def _fit(self, state: State, contender: Contender, problem: Problem, rival: Fit | None) -> Fit:
        words = (
            self.config.label,
            contender.name,
            *state.config.get("corrupt", []),
            f"seed {state.seed}",
        )
        settings, validation = contender.settings, problem.validation
        schedule = settings.model_dump(
            include={"epochs", "lr", "weight_decay", "patience", "precision"}
        )
        contender.objective.model.to(self.device)
        title = " ".join(filter(None, words))
        with epoch_bar(title, settings.epochs, self.progress) as on_epoch:
            return fit(contender.objective, validation, **schedule, rival=rival, on_epoch=on_epoch)


def _problem(dataset: Dataset, split: Split, scaling: str, device: torch.device) -> Problem:
    labels = dataset.labels.clone()
    labels[~split.train] = math.nan if dataset.multilabel else -1
    train_nodes, val_nodes = (mask.nonzero().flatten() for mask in (split.train, split.val))
    return Problem(
        dataset.graph,
        input_features(dataset.features, dataset.graph, scaling).to(device),
        labels.to(device),
        train_nodes.to(device),
        dataset.num_classes,
        Validation(val_nodes, dataset.labels[val_nodes], dataset.metric),
        derived=dataset.features is None or not tells_nodes_apart(dataset.features),
    )


def _two_nodes(device: torch.device) -> Problem:
    graph, nodes = dgl.graph(([0, 1], [1, 0])), torch.arange(2, device=device)
    validation = Validation(nodes[:0], nodes[:0], "accuracy")
    return Problem(graph, torch.eye(2, device=device), nodes, nodes, 2, validation)
