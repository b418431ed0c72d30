"""A finished run's folder. Each part is read when it is asked for, and the model is rebuilt here.

What an older format stored differently is brought up to date by the method that reads it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from safetensors.torch import load_file
from torch import Tensor

from dgl_gsl.data import Dataset, Split
from dgl_gsl.data.labels import has_only_positives
from dgl_gsl.errors import RunFolderError
from dgl_gsl.evaluation import is_error
from dgl_gsl.evidence import Fitted
from dgl_gsl.features.scaling import Scaling
from dgl_gsl.ops.pairs import decode
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.pipeline import known_labels
from dgl_gsl.pipeline.config import configure
from dgl_gsl.pipeline.data_sample import DataSample
from dgl_gsl.pipeline.fingerprints import Fingerprints
from dgl_gsl.pipeline.models.auto import AutoSettings
from dgl_gsl.pipeline.models.base import Inputs, Settings
from dgl_gsl.pipeline.node_names import ids_of
from dgl_gsl.pipeline.problems import problem_of
from dgl_gsl.pipeline.ranking import Ranked
from dgl_gsl.pipeline.run_folder import (
    EVIDENCE,
    KNOWN_LABELS,
    MEMBERS,
    SAMPLE,
    SINCE_FORMAT_3,
    SPLIT,
    damage_explained,
    read_result,
)
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.stored_audit import StoredAudit
from dgl_gsl.pipeline.table_readers import read_table
from dgl_gsl.repair import EdgeAudit, FittedPrior
from dgl_gsl.repair.carrying import carried_pairs
from dgl_gsl.training import Epoch, Finish, Fit, Problem
from dgl_gsl.training.devices import seeded
from dgl_gsl.training.direct import Predictor
from dgl_gsl.training.mixture import Mixture
from dgl_gsl.transforms.repair import repaired_pairs


class OwnPart(NamedTuple):
    """Of the run's graph: its rows of `edges.csv`, and what it keeps of the whole's weights."""

    pairs: pd.DataFrame
    kept_of: Callable[[Strengths], Strengths]


NewGraph = Dataset | OwnPart | None


class SavedRun:
    """The tables can be huge, so they are read on each call and never kept."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of `result.json`."""
        record = read_result(self.folder)
        if "graph_fingerprint" not in record["data"]:
            raise RunFolderError(
                "This run does not record how its features were scaled. Train it again."
            )
        return record

    @property
    def has_model(self) -> bool:
        """An audit by itself has none."""
        return "model" in self.record["config"]

    @cached_property
    def settings(self) -> Settings:
        """Those that were asked for, filled in with those that the run chose."""
        config = self.record["config"]
        asked = configure(config["model"], None, config["settings"]).variants[0]
        return asked.with_chosen(self.record["chosen"])

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        return self._tensors("weights.safetensors")

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.from_tensors(self._tensors("scaling.safetensors", "kind"))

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

    @cached_property
    def prior(self) -> FittedPrior | None:
        """What the step Repair fitted, if the run had it."""
        if not self.record["config"].get("repair"):
            return None
        return self._stored_prior

    @cached_property
    def own_repair(self) -> FittedPrior | None:
        """What DIFFormer or the members of `auto` chose to train on, if not the given graph."""
        is_repaired = "repair" in self.record["chosen"] and self.record["config"]["model"] != "vgcn"
        return self._stored_prior if is_repaired else None

    @cached_property
    def _stored_prior(self) -> FittedPrior:
        return FittedPrior.from_tensors(self._tensors("prior.safetensors", "keys"))

    @cached_property
    def sample(self) -> DataSample | None:
        """Earlier formats kept none, and its owner may delete it, since it has rows of the data."""
        if not (self.folder / SAMPLE).exists():
            return None
        return DataSample(**{k: x.numpy() for k, x in self._tensors(SAMPLE, "nodes").items()})

    @cached_property
    def split(self) -> Split | None:
        """Kept where the seed does not tell it, after tuning; and for a ranking's stand-ins."""
        if not (self.folder / SPLIT).exists():
            return None
        return Split(**self._tensors(SPLIT, "train"))

    def _tensors(self, name: str, *needed: str) -> dict[str, Tensor]:
        with damage_explained(self.folder):
            tensors = load_file(self.folder / name)
            if not tensors or not tensors.keys() >= set(needed):
                raise ValueError(f"{name} lacks the run's tensors")
            return tensors

    def knows_the_graph(self, dataset: Dataset) -> bool:
        return Fingerprints(dataset).of_graph == self.record["data"]["graph_fingerprint"]

    def rows_in(self, dataset: Dataset) -> np.ndarray:
        """The row of each of the run's nodes in new data, by id, or −1."""
        return _rows_in(dataset, self.predictions()[0])

    def ranked_on(self, dataset: Dataset) -> Ranked | None:
        """By the rows of `dataset`. None unless only one class had labels."""
        if not has_only_positives(self.record["data"]["classes"]):
            return None
        if self.split is None:
            raise RunFolderError(f"{self.folder / SPLIT} is missing. Train the run again.")
        labelled = torch.tensor(self.table("predictions")["rank"].isna().to_numpy())
        rows = torch.tensor(self.rows_in(dataset)).long()
        return Ranked.of(labelled, self.split).moved(rows, dataset.num_nodes)

    def table(self, name: str) -> pd.DataFrame:
        """The run's file `name`.csv, with ids and class names as the user wrote them."""
        with damage_explained(self.folder):
            return read_table(self.folder / f"{name}.csv")

    def has_table(self, name: str) -> bool:
        """Beside a run of an earlier format, a file with a later name is the user's."""
        file = f"{name}.csv"
        is_ours = file not in SINCE_FORMAT_3 or self.record["format_version"] >= 3
        return is_ours and (self.folder / file).exists()

    def history(self, lower_is_better: bool) -> list[Epoch]:
        table = self.table("history")
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        return [Epoch(**row, lower_is_better=lower_is_better) for row in rows]

    def predictions(self) -> tuple[pa.Array, Tensor]:
        """The ids, and the probabilities [N, C]."""
        width = len(self.record["data"]["classes"])
        with damage_explained(self.folder):
            table = self.table("predictions")
            if has_only_positives(self.record["data"]["classes"]):
                table = table.assign(of_the_rest=1 - table["score"], of_the_class=table["score"])
            # Numbers come before their interval, and probabilities after the predicted class.
            start = 1 if is_error(self.record["metric"]) else table.shape[1] - width
            probabilities = np.array(
                table.iloc[:, start : start + width], dtype=np.float32, order="C"
            )
        return pa.array(table.iloc[:, 0]), torch.from_numpy(probabilities)

    def members(self) -> dict[str, Tensor]:
        """The calibrated predictions [N, C] of the members of `auto`, if the folder has them."""
        return self._tensors(MEMBERS) if (self.folder / MEMBERS).exists() else {}

    def pairs(self, ids: pa.Array) -> pd.DataFrame:
        """The columns of `edges.csv`, with the ends as indices into the `predictions`' `ids`."""
        whole = self.folder / "edges.parquet"
        with damage_explained(self.folder):
            table = pd.read_parquet(whole) if whole.exists() else self.table("edges")
            is_numbered = table["source"].dtype.kind == "i"
            return table if is_numbered else _numbered(table, ids, "source", "target")

    def used_pairs(self, ids: pa.Array) -> pd.DataFrame | None:
        """Like `pairs`, also for a repair that wrote no table. None for the graph as given."""
        if self.has_table("edges"):
            return self.pairs(ids)
        return None if self.own_repair is None else _table_of(self.own_repair)

    def audit(self, ids: pa.Array) -> EdgeAudit | None:
        if "audit" not in self.record:
            return None
        if self.prior is not None:
            return self.prior.audit
        pairs, nodes = self.pairs(ids), None
        with damage_explained(self.folder):
            if "reason" not in pairs and self.record["format_version"] >= 3:  # it is a huge graph
                top = _numbered(self.table("edges"), ids, "source", "target")
                pairs = pairs.merge(top.filter(["source", "target", "reason"]), how="left")
            if self.has_table("suspect_nodes"):
                nodes = _numbered(self.table("suspect_nodes"), ids, "node")
            return StoredAudit.of(self.record["audit"], pairs, nodes)

    def display_names(self) -> pd.Series:
        """By id. It is empty if the data had none."""
        if not self.has_table("display_names"):
            return pd.Series([], dtype=object)
        return self.table("display_names").set_index("node")["name"]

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
        old_ids = self.predictions()[0]
        index = _rows_in(dataset, old_ids)
        pairs = self.pairs(old_ids) if prior is None else _table_of(prior)
        pairs = pairs.assign(source=index[pairs["source"]], target=index[pairs["target"]])
        is_known = np.isin(np.arange(dataset.num_nodes), index)
        return pairs[(pairs["source"] >= 0) & (pairs["target"] >= 0)], is_known


def _numbered(table: pd.DataFrame, ids: pa.Array, *headers: str) -> pd.DataFrame:
    """With places in `ids` for the ids under these headers."""
    cells = {header: pa.array(table[header]).cast(pa.string()) for header in headers}
    places = {header: pc.index_in(x, ids.cast(pa.string())) for header, x in cells.items()}
    return table.assign(**{header: x.to_numpy() for header, x in places.items()})


def _table_of(prior: FittedPrior) -> pd.DataFrame:
    source, target = decode(prior.audit.keys)
    ends = {"source": source, "target": target, "observed": prior.audit.observed.numpy()}
    return pd.DataFrame(ends | {"probability": np.asarray(prior.probabilities)})


def _rows_in(dataset: Dataset, old_ids: pa.Array) -> np.ndarray:
    return pc.index_in(old_ids.cast(pa.string()), ids_of(dataset)).fill_null(-1).to_numpy()
