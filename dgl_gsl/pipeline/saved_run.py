"""Rebuilds a finished run's model from its folder, on the run's own graph or on another."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.evidence import Fitted
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.pipeline import known_labels
from dgl_gsl.pipeline.config import configure
from dgl_gsl.pipeline.finished_run import FinishedRun, pairs_of_prior
from dgl_gsl.pipeline.models.auto import AutoSettings
from dgl_gsl.pipeline.models.base import Inputs, Settings
from dgl_gsl.pipeline.problems import problem_of
from dgl_gsl.pipeline.run_folder import EVIDENCE, KNOWN_LABELS, SCALING, WEIGHTS
from dgl_gsl.pipeline.state import State
from dgl_gsl.repair import FittedPrior
from dgl_gsl.repair.carrying import carried_pairs
from dgl_gsl.training import Finish, Fit, Problem
from dgl_gsl.training.devices import seeded
from dgl_gsl.training.direct import Predictor
from dgl_gsl.training.mixture import Mixture
from dgl_gsl.transforms.repair import repaired_pairs


class OwnPart(NamedTuple):
    """Of the run's graph: its rows of `edges.csv`, and what it keeps of the whole's weights."""

    pairs: pd.DataFrame
    kept_of: Callable[[Strengths], Strengths]


NewGraph = Dataset | OwnPart | None


class SavedRun(FinishedRun):
    """A finished run, with all that it needs to predict again."""

    @cached_property
    def settings(self) -> Settings:
        """Those that were asked for, filled in with those that the run chose."""
        config = self.record["config"]
        asked = configure(config["model"], None, config["settings"]).variants[0]
        return asked.with_chosen(self.record["chosen"])

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        return self._tensors(WEIGHTS)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.from_tensors(self._tensors(SCALING, "kind"))

    @cached_property
    def inputs(self) -> Inputs:
        """A run that names no evidence had only its features."""
        return self.settings.inputs()._replace(
            evidence=self.record["chosen"].get("evidence", "features")
        )

    @cached_property
    def evidence(self) -> Fitted | None:
        if self.inputs.evidence == "features":
            return None
        return Fitted(self._tensors(EVIDENCE, "with_graph:value"))

    def problem(self, state: State, device: torch.device) -> Problem:
        """As the model saw it in training. `state` has the run's own data."""
        given = state.require("dataset"), state.require("split"), self.inputs
        batch_size = self.record["chosen"].get("batch_size")
        return problem_of(*given, device, batch_size, fitted=self.evidence)

    @contextmanager
    def rebuilt(
        self, problem: Problem, device: torch.device, new_graph: NewGraph = None
    ) -> Iterator[Predictor]:
        """The trained model, under the run's seed. Give `new_graph` unless it is the run's own."""
        settings, weights, chosen = self.settings, self.weights, self.record["chosen"]
        with seeded(self.record["seed"], device):
            if isinstance(settings, AutoSettings):
                objective: Predictor = self._mixture(settings, problem, device, new_graph)
            else:
                objective = self._model(settings, weights, chosen, problem, new_graph)
            objective.model.to(device).eval()
            yield objective

    def _model(
        self,
        settings: Settings,
        weights: Mapping[str, Tensor],
        chosen: Mapping[str, Any],
        problem: Problem,
        new_graph: NewGraph,
    ) -> Predictor:
        problem = self._repaired(settings, problem, new_graph)
        if new_graph is None:
            return settings.restore(problem, weights)
        if isinstance(new_graph, OwnPart):  # it has no new pair for a prior to judge
            known = new_graph.pairs, np.ones(len(problem.labels), bool)
            return settings.carry_over(problem, weights, {**chosen, "graph": None}, lambda: known)
        return settings.carry_over(problem, weights, chosen, lambda: self._known_pairs(new_graph))

    def _mixture(
        self, auto: AutoSettings, problem: Problem, device: torch.device, new_graph: NewGraph
    ) -> Mixture:
        rows, members = self.record["chosen"]["mixture"], {}
        for name, settings in self._stored_members(auto).items():
            if new_graph is not None and rows[name]["weight"] == 0:
                continue  # it was kept for its audit of the run's own graph
            own = {k.partition(".")[2]: x for k, x in self.weights.items() if k.startswith(name)}
            with seeded(self.record["seed"], device):
                members[name] = self._model(settings, own, rows[name]["chosen"], problem, new_graph)
        finishes = {name: Finish(problem.task, rows[name]["temperature"]) for name in members}
        return Mixture(members, {name: rows[name]["weight"] for name in members}, finishes)

    def _stored_members(self, auto: AutoSettings) -> dict[str, Settings]:
        rows, stored = self.record["chosen"]["mixture"], {x.partition(".")[0] for x in self.weights}
        return {x: auto.member(x).with_chosen(rows[x]["chosen"]) for x in rows if x in stored}

    def trained(self, state: State, device: torch.device) -> State:
        """`state`, which has the run's own data, as training left it."""
        problem, chosen = self.problem(state, device), self.record["chosen"]
        history = self.history(problem.validation.lower_is_better)
        ids, probabilities = self.predictions()
        finish = Finish.of_result(self.record, problem.task)
        best = history[self.record["best_epoch"] - 1]
        scores = self.record.get("best_epoch_scores") or problem.validation.score(probabilities)
        best = replace(best, val_score=scores[0], val_log_loss=scores[1])
        audit = self.audit(ids)
        state = state if self.prior is None else state.with_prior(self.prior)
        with self.rebuilt(problem, device) as objective:
            return replace(
                state,
                features=problem.features,
                scaling=problem.scaling,
                evidence=self.evidence,
                model=objective.model,
                objective=objective,
                fit=Fit(history, best, probabilities, finish.undo(probabilities), finish),
                chosen=chosen,
                audit=audit,
                own_repair=self.own_repair,
                members=self.members(),
            )

    def _repaired(self, settings: Settings, problem: Problem, new_graph: NewGraph) -> Problem:
        """Known pairs keep their weight, and new ones are judged as the run judged its own."""
        prior = self.prior or self.own_repair
        if prior is None or (pairs := settings.repaired_pairs(prior)) is None:
            return problem
        if isinstance(new_graph, OwnPart):
            pairs = new_graph.kept_of(pairs)
        elif new_graph is not None:
            given = problem.graph, problem.likeness(), prior.rule
            pairs = repaired_pairs(*carried_pairs(*given, *self._known_pairs(new_graph, prior)))
        return problem.repaired(pairs)

    def known_in(self, dataset: Dataset) -> tuple[Tensor, Tensor]:
        """The row of each of the run's nodes in new data, or −1; and its training labels there."""
        own, count = self.settings, len(dataset.labels)
        models = self._stored_members(own).values() if isinstance(own, AutoSettings) else [own]
        reads_labels = self.evidence is not None and self.evidence.reads_labels
        if not (reads_labels or any(settings.takes_labels for settings in models)):
            # The form of the labels tells the task, and new data may have none.
            has_rows = self.record["data"].get("label_rows", dataset.multilabel)
            rows = torch.tensor(torch.nan).expand(count, dataset.num_classes)
            return torch.empty(0).long(), rows if has_rows else torch.full((count,), -1)
        kept = self._tensors(KNOWN_LABELS, "nodes", "labels")
        index = known_labels.recognised(kept, self.rows_in(dataset), dataset)
        return index, known_labels.carried_labels(kept, index, count)

    def _known_pairs(
        self, dataset: Dataset, prior: FittedPrior | None = None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The run's pairs whose ends are still there, by their new indices; the nodes it knew."""
        index = self.rows_in(dataset)
        pairs = self.pairs(self._ids) if prior is None else pairs_of_prior(prior)
        pairs = pairs.assign(source=index[pairs["source"]], target=index[pairs["target"]])
        is_known = np.isin(np.arange(dataset.num_nodes), index)
        return pairs[(pairs["source"] >= 0) & (pairs["target"] >= 0)], is_known
