"""The step that reads the data and picks its split."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dgl_gsl.data import DATASETS, Dataset, Tables, load
from dgl_gsl.data.sheets.recording import record_of
from dgl_gsl.data.sources import as_tables
from dgl_gsl.errors import SettingError, require_known
from dgl_gsl.evaluation import METRICS
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.trainable import require_trainable
from dgl_gsl.tasks import task_of


class Load:
    """Starts a run on `source`, which is read once however often the step is called.

    `split` picks a stored split (by default the seed does), and `metric` overrides the data's.
    `task` says what the labels are: classes, tags or a number.
    """

    def __init__(
        self,
        source: Any,
        root: str | Path | None = None,
        *,
        split: int | None = None,
        metric: str | None = None,
        task: str | None = None,
    ) -> None:
        if metric is not None:
            require_known("metric", metric, METRICS)
        self.source, self.root, self.split, self.metric = source, root, split, metric
        self.task = task
        self._first_read: Dataset | None = None

    def with_first_reading(self, dataset: Dataset) -> "Load":
        """This step with `dataset`, which is its source as runs of format 1 read it."""
        step = Load(self.source, self.root, split=self.split, metric=self.metric)
        step._first_read = dataset
        return step

    @cached_property
    def dataset(self) -> Dataset:
        dataset = self._first_read or load(self.source, self.root, task=self.task)
        if self.metric in (None, dataset.metric):
            return dataset
        if self.metric not in dataset.task.metrics:
            raise SettingError(
                f"{dataset.name} cannot be scored by {self.metric}, which is for "
                f"{task_of(dataset.labels, self.metric).name}. "
                f"Its task is {dataset.task.name}: use {' or '.join(dataset.task.metrics)}."
            )
        return replace(dataset, metric=self.metric, ogb_name=None)  # OGB scores only its own

    def forget(self) -> None:
        """Let go of the data. The next call reads it again."""
        vars(self).pop("dataset", None)

    def __call__(self, state: State | None = None) -> State:
        seed, dataset = (state or State()).seed, self.dataset
        require_trainable(dataset)
        split, stored = dataset.choose_split(seed, self.split), len(dataset.splits)
        index = int(seed % stored if self.split is None else self.split) if stored else "drawn"
        config = {"data": dataset.name, "split": index, "metric": dataset.metric}
        state = State(seed, {**config, "corrupt": []}, dataset, split, self.record)
        return replace(state, has_first_reading=self._first_read is not None)

    @cached_property
    def record(self) -> dict[str, Any] | None:
        """Where the data is read from, unless it is in memory."""
        source = self.source
        if not isinstance(source, str | os.PathLike | Tables):
            return None
        if (tables := as_tables(source)) is not None:
            return record_of(tables)
        if isinstance(source, Tables):  # arrays by name, with the keys that the user chose
            record = Load(source.nodes, task=self.task).record
            return record and record | {"columns": source.chosen()}
        is_name = str(source).lower() in map(str.lower, DATASETS)
        return {
            "data": str(source) if is_name else _absolute(source),
            "root": self.root and _absolute(self.root),
            "task": self.task,
        }


def _absolute(path: Any) -> str:
    return str(Path(path).expanduser().resolve())
