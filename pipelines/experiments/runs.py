"""A run is a case, a model and a seed. An experiment is a list of runs, and a way to measure one.

case: data, then any corruptions, as in "cora add:0.5". Data that has no name in the library is a
    folder of tables, or of .npz replicates; seed k takes file k mod their number. A file's extra
    key `clean_edges` [E, 2], the graph before the damage, serves only to score the audit.
model: a model or a recipe, then any settings, as in "difformer layers=8".
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dgl_gsl.data import DATASETS
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import graph_of, pair_set
from dgl_gsl.pipeline import Corrupt, Load, Pipeline, State, Train
from dgl_gsl.pipeline.config import parse_settings
from dgl_gsl.transforms import EdgeChanges
from pipelines.experiments.store import Row


class Folders(NamedTuple):
    """Where the data is."""

    root: str | None = None
    cases: Path = Path("cases")


class Run(NamedTuple):
    case: str
    model: str
    seed: int

    @classmethod
    def of(cls, row: Row) -> "Run":
        return cls(row["case"], row["model"], int(row["seed"]))

    def source(self, folders: Folders) -> str | Path:
        """The data's name, or this seed's file."""
        name = self.case.split()[0]
        if name in DATASETS:
            return name
        folder = folders.cases / name
        if any(folder.glob("nodes.*")):
            return folder
        if not (files := sorted(folder.glob("*.npz"))):
            raise DataError(f"{folder} is no folder of .npz files. Name its parent with --cases.")
        return files[self.seed % len(files)]

    def load(self, folders: Folders) -> State:
        name, *corruptions = self.case.split()
        if name in DATASETS:
            state = Load(name, folders.root)(State(self.seed))
        else:
            state = _replicate(Path(self.source(folders)), self.seed)
        return Pipeline(*map(Corrupt, corruptions))(state)

    def train(self) -> Train:
        name, *settings = self.model.split()
        return Train(name, **parse_settings(settings))


class Experiment(NamedTuple):
    measure: Callable[[Run, Folders], Row]
    runs: list[Run]


def grid(cases: Iterable[str], models: Iterable[str], seeds: int = 3) -> list[Run]:
    """Seed by seed, so that an unfinished experiment already has a value in each cell."""
    return [Run(case, model, seed) for seed, case, model in product(range(seeds), cases, models)]


def _replicate(file: Path, seed: int) -> State:
    state = Load(file)(State(seed))
    if file.is_dir():
        return state
    with np.load(file) as stored:
        if "clean_edges" not in stored:
            return state
        clean = graph_of(pair_set(*stored["clean_edges"].T), state.dataset.num_nodes)
    return replace(state, changes=EdgeChanges.between(clean, state.dataset.graph))
