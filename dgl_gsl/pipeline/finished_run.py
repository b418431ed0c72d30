"""Reads a finished run's folder, each part when it is asked for.

What format 1 stored differently is brought up to date by the method that reads it.
"""

from functools import cached_property
from pathlib import Path
from typing import Any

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
from dgl_gsl.ops.pairs import decode
from dgl_gsl.pipeline.data_sample import DataSample
from dgl_gsl.pipeline.fingerprints import Fingerprints
from dgl_gsl.pipeline.migrations import is_format_1
from dgl_gsl.pipeline.node_names import ids_of
from dgl_gsl.pipeline.ranking import Ranked
from dgl_gsl.pipeline.run_folder import (
    MEMBERS,
    NOT_IN_FORMAT_1,
    PRIOR,
    SAMPLE,
    SPLIT,
    damage_explained,
    read_result,
)
from dgl_gsl.pipeline.stored_audit import StoredAudit
from dgl_gsl.pipeline.table_readers import read_table
from dgl_gsl.repair import EdgeAudit, FittedPrior
from dgl_gsl.training import Epoch


class FinishedRun:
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
    def prior(self) -> FittedPrior | None:
        """What the step Repair fitted, if the run had it."""
        if not self.record["config"].get("repair"):
            return None
        return self._stored_prior

    @cached_property
    def own_repair(self) -> FittedPrior | None:
        """What DIFFormer or the members of `auto` chose to train on, if not the given graph."""
        return self._stored_prior if self.record.get("own_repair") else None

    @cached_property
    def _stored_prior(self) -> FittedPrior:
        return FittedPrior.from_tensors(self._tensors(PRIOR, "keys"))

    @cached_property
    def sample(self) -> DataSample | None:
        """Format 1 kept none, and its owner may delete it, since it has rows of the data."""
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
        return pc.index_in(self._ids.cast(pa.string()), ids_of(dataset)).fill_null(-1).to_numpy()

    @cached_property
    def _ids(self) -> pa.Array:
        return self.predictions()[0]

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
        """Beside a run of format 1, a file with a later name is the user's."""
        file = f"{name}.csv"
        is_ours = file not in NOT_IN_FORMAT_1 or not is_format_1(self.record)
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
        return None if self.own_repair is None else pairs_of_prior(self.own_repair)

    def audit(self, ids: pa.Array) -> EdgeAudit | None:
        if "audit" not in self.record:
            return None
        if self.prior is not None:
            return self.prior.audit
        pairs, nodes = self.pairs(ids), None
        with damage_explained(self.folder):
            if "reason" not in pairs and not is_format_1(self.record):  # it is a huge graph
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


def _numbered(table: pd.DataFrame, ids: pa.Array, *headers: str) -> pd.DataFrame:
    """With places in `ids` for the ids under these headers."""
    cells = {header: pa.array(table[header]).cast(pa.string()) for header in headers}
    places = {header: pc.index_in(x, ids.cast(pa.string())) for header, x in cells.items()}
    return table.assign(**{header: x.to_numpy() for header, x in places.items()})


def pairs_of_prior(prior: FittedPrior) -> pd.DataFrame:
    source, target = decode(prior.audit.keys)
    ends = {"source": source, "target": target, "observed": prior.audit.observed.numpy()}
    return pd.DataFrame(ends | {"probability": np.asarray(prior.probabilities)})
