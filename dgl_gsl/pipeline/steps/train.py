"""The step that trains a model. It never sees a test label."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import dgl
import torch

from dgl_gsl.data import Dataset, Split
from dgl_gsl.ops.features import input_features
from dgl_gsl.pipeline.config import ModelConfig, configure
from dgl_gsl.pipeline.models import ModelSettings
from dgl_gsl.pipeline.progress import epoch_bar
from dgl_gsl.pipeline.state import State
from dgl_gsl.training import Problem, Validation, fit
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
        with seeded(0, self.device):
            for variant in self.config.variants:
                variant.build(_two_nodes(self.device))  # the modules' own checks, before any work

    def planned(self, state: State) -> State:
        """`state` with this step in its configuration, once the data is known to fit."""
        graph = state.require("dataset").graph
        for variant in self.config.variants:
            variant.check_size(graph.num_nodes(), graph.num_edges())
        config = {**state.config, **self.config.as_record(), "device": str(self.device)}
        return replace(state, config=config, scores=None, folder=None)

    def __call__(self, state: State) -> State:
        state = self.planned(state)
        trained = (self._train(state, variant) for variant in self.config.variants)
        return max(trained, key=lambda candidate: candidate.require("fit").best.merit)

    def _train(self, state: State, settings: ModelSettings) -> State:
        dataset, split = state.require("dataset"), state.require("split")
        problem = _problem(dataset, split, settings.scaling, self.device)
        chosen = settings.model_dump(include=set(self.config.choose)) | settings.automatic(problem)
        settings = settings.model_copy(update=chosen)
        val_nodes = split.val.nonzero().flatten()
        validation = Validation(val_nodes, dataset.labels[val_nodes], dataset.metric)
        title = " ".join(
            [self.config.label, *state.config.get("corrupt", []), f"seed {state.seed}"]
        )
        with (
            seeded(state.seed, self.device),
            epoch_bar(title, settings.epochs, dataset.metric, self.progress) as on_epoch,
        ):
            objective = settings.build(problem)
            objective.model.to(self.device)
            schedule = settings.model_dump(include={"epochs", "lr", "weight_decay", "patience"})
            result = fit(objective, validation, **schedule, on_epoch=on_epoch)
        return replace(
            state, features=problem.features, model=objective.model, fit=result, chosen=chosen
        )


def _problem(dataset: Dataset, split: Split, scaling: str, device: torch.device) -> Problem:
    labels = dataset.labels.clone()
    labels[~split.train] = math.nan if dataset.multilabel else -1
    features = input_features(dataset.features, dataset.graph, scaling)
    nodes = split.train.nonzero().flatten().to(device)
    return Problem(
        dataset.graph, features.to(device), labels.to(device), nodes, dataset.num_classes
    )


def _two_nodes(device: torch.device) -> Problem:
    nodes = torch.arange(2, device=device)
    return Problem(dgl.graph(([0, 1], [1, 0])), torch.eye(2, device=device), nodes, nodes, 2)
