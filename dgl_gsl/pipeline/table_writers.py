"""Makes and writes the tables of a run folder."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import torch
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.data import Dataset
from dgl_gsl.ops.pairs import Keys, decode
from dgl_gsl.pipeline.ranking import Ranked
from dgl_gsl.pipeline.run_folder import Writer
from dgl_gsl.pipeline.spreadsheet_text import as_text
from dgl_gsl.pipeline.state import State
from dgl_gsl.repair.audit import EdgeAudit, top_places
from dgl_gsl.structure.distribution import EdgeDistribution
from dgl_gsl.tasks import Categorical
from dgl_gsl.training import ElboObjective, Finish
from dgl_gsl.training.mixture import Mixture
from dgl_gsl.transforms import EdgeChanges

Namer = Callable[[np.ndarray], Any]

_ALL_PAIRS_UP_TO = 5_000_000
_TOP_PAIRS = 500_000


def table_writers(state: State) -> dict[str, Writer]:
    """Each table is made only when it is written, so that one at a time is in memory."""
    dataset, fit = state.require("dataset"), state.require("fit")
    given = dataset, fit.probabilities, fit.finish, Ranked.of_data(dataset, state.require("split"))
    tables: dict[str, Callable[[], pd.DataFrame]] = {
        "predictions.csv": partial(prediction_table, *given, for_spreadsheets=True),
        "history.csv": lambda: pd.DataFrame(fit.history).drop(columns="lower_is_better"),
    }
    whole: dict[str, Writer] = {}
    edges, objective = None, state.objective
    if isinstance(objective, Mixture):
        objective = objective.members.get("vgcn")
    if (posterior := getattr(objective, "edge_posterior", None)) is not None:
        pairs = posterior.support.keys, posterior.support.observed
        edges = _Edges(*pairs, partial(_probabilities, posterior), state.audit, dataset)
        tables["uncertainty.csv"] = partial(
            _uncertainty, cast(ElboObjective, objective), _namer(dataset)
        )
    elif (prior := state.prior) is not None:
        pairs = prior.audit.keys, prior.audit.observed.numpy()
        edges = _Edges(*pairs, np.asarray(prior.probabilities).take, prior.audit, dataset)
    if edges is not None:
        tables["edges.csv"] = edges.ranked
        whole = {"edges.parquet": edges.write_parquet} if edges.is_huge else {}
    if state.changes is not None:
        tables["changes.csv"] = partial(_changes, state.changes, _namer(dataset))
    return {name: partial(write_csv, make) for name, make in tables.items()} | whole


def write_csv(make_table: Callable[[], pd.DataFrame], path: Path) -> None:
    """Arrow formats numbers several times faster than pandas, but would quote the header."""
    table = make_table()
    rows = pa.Table.from_pandas(table.set_axis(range(table.shape[1]), axis=1), preserve_index=False)
    with path.open("wb") as file:
        table.head(0).to_csv(file, index=False, lineterminator="\n")
        pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=False))


def prediction_table(
    dataset: Dataset, scores: Tensor, finish: Finish, ranked: Ranked | None, for_spreadsheets: bool
) -> pd.DataFrame:
    probabilities, names = scores.numpy(), pa.array(dataset.class_names, pa.string())
    names = np.array((as_text(names) if for_spreadsheets else names).to_pylist(), dtype=object)
    ids = _namer(dataset, for_spreadsheets)(np.arange(len(probabilities)))
    leading = {"node" if dataset.molecules is None else "graph": ids}
    if ranked is not None:
        return pd.DataFrame(leading | ranked.columns(scores))
    leading |= finish.task.columns(scores, names, finish.votes(scores))
    if (interval := finish.interval(scores)) is not None:
        ends = {"low": interval[0].numpy(), "high": interval[1].numpy()}
        name = (
            "prediction" if dataset.molecules is None else _class_headers(names, leading | ends)[0]
        )
        return pd.DataFrame(leading | {name: probabilities[:, 0]} | ends)
    by_class = pd.DataFrame(probabilities, columns=_class_headers(names, leading), copy=False)
    return pd.concat([pd.DataFrame(leading), by_class], axis=1)


def _class_headers(names: np.ndarray, taken: Collection[str]) -> list[str]:
    """A class that is named like another column gets `class_` in front, until it is unique."""

    def free(name: str) -> str:
        while name in taken or name in names:
            name = f"class_{name}"
        return name

    return [free(name) if name in taken else name for name in names]


def _namer(dataset: Dataset, for_spreadsheets: bool = True) -> Namer:
    """From nodes' numbers to the user's own ids."""
    if dataset.node_ids is None:
        return lambda nodes: nodes
    ids = as_text(dataset.node_ids) if for_spreadsheets else dataset.node_ids
    return lambda nodes: ids.take(nodes).to_pandas()


class _Edges:
    """`probability` gives, for places in `keys`, the weights that the model had for those pairs."""

    def __init__(
        self,
        keys: Keys,
        observed: np.ndarray,
        probability: Callable[[np.ndarray], np.ndarray],
        audit: EdgeAudit | None,
        dataset: Dataset,
    ) -> None:
        self._keys, self._observed, self._probability = keys, observed, probability
        self._audit, self._dataset = audit, dataset
        self.is_huge = len(self._keys) > _ALL_PAIRS_UP_TO

    def ranked(self) -> pd.DataFrame:
        """The observed pairs, the least real first; then the candidates, the likeliest first."""
        real = np.concatenate([self._real(places) for places in self._runs()] or [np.empty(0)])
        count = _TOP_PAIRS if self.is_huge else None
        lists = [top_places(real, self._observed, observed, count) for observed in (True, False)]
        return self._table(np.concatenate(lists), _namer(self._dataset))

    def write_parquet(self, path: Path) -> None:
        name = _namer(self._dataset, for_spreadsheets=False)
        parts = (pa.Table.from_pandas(self._table(places, name)) for places in self._runs())
        first = next(parts)
        with pyarrow.parquet.ParquetWriter(path, first.schema, use_dictionary=False) as writer:
            for part in chain([first], parts):
                writer.write_table(part)

    def _runs(self) -> Iterator[np.ndarray]:
        return (np.arange(part.start, part.stop) for part in chunks(len(self._keys), 1 << 20))

    def _table(self, places: np.ndarray, name: Namer) -> pd.DataFrame:
        source, target = map(name, decode(self._keys[places]))
        columns = {
            "source": source,
            "target": target,
            "observed": self._observed[places].astype(np.int8),
            "probability": self._probability(places),
            "real_probability": self._real(places),
        }
        return pd.DataFrame(columns)

    def _real(self, places: np.ndarray) -> np.ndarray:
        if self._audit is None:
            return self._probability(places).astype(np.float64)
        # The audit's pairs are the support's first ones, which it holds for good.
        real = self._audit.real_probability.numpy()
        return np.where(places < len(real), real.take(places, mode="clip"), np.nan)


@torch.no_grad()
def _probabilities(posterior: EdgeDistribution, places: np.ndarray) -> np.ndarray:
    return posterior.logits(torch.from_numpy(places)).sigmoid().cpu().numpy()


def _uncertainty(objective: ElboObjective, name: Namer) -> pd.DataFrame:
    total, from_graph = (x.cpu().numpy() for x in objective.uncertainty())
    table = pd.DataFrame(
        {"node": name(np.arange(len(total))), "entropy": total, "graph_uncertainty": from_graph}
    )
    return table if isinstance(objective.model.task, Categorical) else table.drop(columns="entropy")


def _changes(changes: EdgeChanges, name: Namer) -> pd.DataFrame:
    source, target = map(name, decode(np.append(changes.added, changes.removed)))
    change = np.repeat(["added", "removed"], [len(changes.added), len(changes.removed)])
    return pd.DataFrame({"source": source, "target": target, "change": change})
