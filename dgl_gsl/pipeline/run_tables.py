"""The tables of a run folder."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import torch

from dgl_gsl.nn import VGCN
from dgl_gsl.ops.pairs import chunks, decode
from dgl_gsl.ops.ranking import lowest
from dgl_gsl.pipeline.run_folder import Writer
from dgl_gsl.pipeline.state import State
from dgl_gsl.structure import EdgeAudit
from dgl_gsl.training import ElboObjective
from dgl_gsl.transforms import EdgeChanges

_ALL_PAIRS_UP_TO = 5_000_000
_TOP_PAIRS = 500_000
_STARTS_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def table_writers(state: State) -> dict[str, Writer]:
    """Each table is made only when it is written, so that one at a time is in memory."""
    tables: dict[str, Callable[[], pd.DataFrame]] = {
        "predictions.csv": partial(_predictions, state),
        "history.csv": lambda: pd.DataFrame(state.require("fit").history).drop(
            columns="lower_is_better"
        ),
    }
    whole: dict[str, Writer] = {}
    if isinstance(state.objective, ElboObjective):
        edges = _Edges(state.objective.model, state.audit)
        tables |= {
            "edges.csv": edges.ranked,
            "uncertainty.csv": partial(_uncertainty, state.objective),
        }
        whole = {"edges.parquet": edges.write_parquet} if edges.is_huge else {}
    if state.changes is not None:
        tables["changes.csv"] = partial(_changes, state.changes)
    return {name: partial(write_csv, make) for name, make in tables.items()} | whole


def write_csv(make_table: Callable[[], pd.DataFrame], path: Path) -> None:
    """Arrow formats numbers several times faster than pandas, but would quote the header."""
    table = make_table()
    rows = pa.Table.from_pandas(table.set_axis(range(table.shape[1]), axis=1), preserve_index=False)
    with path.open("wb") as file:
        table.head(0).to_csv(file, index=False, lineterminator="\n")
        pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=False))


def as_text(value: str) -> str:
    """Put an apostrophe before a value that a spreadsheet would run as a formula."""
    return f"'{value}" if _STARTS_FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def _predictions(state: State) -> pd.DataFrame:
    dataset, probabilities = state.require("dataset"), state.probabilities.numpy()
    names = np.array([as_text(name) for name in dataset.class_names], dtype=object)
    rows = {"node" if dataset.molecules is None else "graph": np.arange(len(probabilities))}
    by_class = pd.DataFrame(probabilities, columns=names, copy=False)
    if dataset.regression:
        return pd.concat([pd.DataFrame(rows), by_class], axis=1)
    if dataset.multilabel:
        prediction = np.array(["|".join(names[row]) for row in probabilities > 0.5], dtype=object)
        confidence = np.maximum(probabilities, 1 - probabilities).mean(axis=1)
    else:
        prediction, confidence = names[probabilities.argmax(axis=1)], probabilities.max(axis=1)
    summary = pd.DataFrame({**rows, "prediction": prediction, "confidence": confidence})
    return pd.concat([summary, by_class], axis=1)


class _Edges:
    def __init__(self, model: VGCN, audit: EdgeAudit | None) -> None:
        self._distribution, self._audit = model.edges, audit
        self._keys, self._observed = model.edges.support.keys, model.edges.support.observed
        self.is_huge = len(self._keys) > _ALL_PAIRS_UP_TO

    def ranked(self) -> pd.DataFrame:
        """The observed pairs, the least real first; then the candidates, the likeliest first."""
        real = np.concatenate(
            [self._beliefs(places)[1] for places in self._runs()] or [np.empty(0)]
        )
        lists = []
        for among, sign in ((self._observed, 1), (~self._observed, -1)):
            count = min(int(np.count_nonzero(among)), _TOP_PAIRS if self.is_huge else len(among))
            scores = np.nan_to_num(sign * real, copy=False, nan=2)
            scores[~among] = np.inf
            lists.append(lowest(scores, count))
        return self._table(np.concatenate(lists))

    def write_parquet(self, path: Path) -> None:
        parts = (pa.Table.from_pandas(self._table(places)) for places in self._runs())
        first = next(parts)
        with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
            for part in chain([first], parts):
                writer.write_table(part)

    def _runs(self) -> Iterator[np.ndarray]:
        total = len(self._keys)
        return (np.arange(*part.indices(total)) for part in chunks(total, 1 << 20))

    def _table(self, places: np.ndarray) -> pd.DataFrame:
        source, target = decode(self._keys[places])
        probability, real = self._beliefs(places)
        columns = {
            "source": source,
            "target": target,
            "observed": self._observed[places].astype(np.int8),
            "probability": probability,
            "real_probability": real,
        }
        return pd.DataFrame(columns)

    @torch.no_grad()
    def _beliefs(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probability = self._distribution.logits(torch.from_numpy(places)).sigmoid().cpu().numpy()
        if self._audit is None:
            return probability, probability.astype(np.float64)
        # The audit's pairs are the support's first ones, which it holds for good.
        real = self._audit.real_probability.numpy()
        return probability, np.where(places < len(real), real.take(places, mode="clip"), np.nan)


def _uncertainty(objective: ElboObjective) -> pd.DataFrame:
    total, from_graph = (x.cpu().numpy() for x in objective.uncertainty())
    return pd.DataFrame(
        {"node": np.arange(len(total)), "entropy": total, "graph_uncertainty": from_graph}
    )


def _changes(changes: EdgeChanges) -> pd.DataFrame:
    source, target = decode(np.append(changes.added, changes.removed))
    change = np.repeat(["added", "removed"], [len(changes.added), len(changes.removed)])
    return pd.DataFrame({"source": source, "target": target, "change": change})
