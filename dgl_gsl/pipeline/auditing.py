"""An audit by itself: from data with no labels to its suspect links and nodes."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.auditing import audit_dataset
from dgl_gsl.data import Dataset, Tables
from dgl_gsl.errors import DataError
from dgl_gsl.pipeline import run_folder
from dgl_gsl.pipeline.audit_tables import PairTable, node_table
from dgl_gsl.pipeline.fingerprints import Fingerprints
from dgl_gsl.pipeline.node_names import Namer, ids_of
from dgl_gsl.pipeline.result import audit_result, identity
from dgl_gsl.pipeline.saved_run import SavedRun
from dgl_gsl.pipeline.state import Pipeline, State
from dgl_gsl.pipeline.steps.corrupt import Corrupt
from dgl_gsl.pipeline.steps.load import Load
from dgl_gsl.pipeline.table_writers import graph_writers, write_csv
from dgl_gsl.pipeline.trainable import warn_of
from dgl_gsl.repair import EdgeAudit


@dataclass(frozen=True, eq=False)
class AuditedGraph:
    """What `audit` returns.

    `result` is the content of `result.json`. The frames are the folder's tables.
    """

    dataset: Dataset
    audit: EdgeAudit = field(repr=False)
    result: dict[str, Any] = field(repr=False)
    folder: Path | None = None
    pairs: np.ndarray | None = field(default=None, repr=False)

    @cached_property
    def edges(self) -> pd.DataFrame:
        return PairTable.of_audit(self.audit).ranked(self._namer)

    @cached_property
    def suspect_nodes(self) -> pd.DataFrame:
        return node_table(self.audit, self._namer)

    @cached_property
    def scored_pairs(self) -> pd.DataFrame | None:
        """The rows for the user's own `pairs`, in their order."""
        if self.pairs is None:
            return None
        if self.folder is not None:  # a huge graph's ranked list may lack their reasons
            source, target = map(self._namer, self.pairs.T)
            return SavedRun(self.folder).table("scored_pairs").assign(source=source, target=target)
        return PairTable.of_audit(self.audit).listed(self.pairs, self._namer)

    @property
    def _namer(self) -> Namer:
        return Namer.of(self.dataset, for_spreadsheets=False)


@memory_explained("The audit")
def audit(
    data: Any,
    *,
    pairs: Any = None,
    corrupt: str | Sequence[str] = (),
    seed: int = 0,
    task: str | None = None,
    root: str | Path | None = None,
    out: str | Path | None = None,
) -> AuditedGraph:
    """Rank the suspect links and nodes of `data`, and its missing links. No label is read.

    `pairs` are scored too: a table's path, a pandas frame, or a list of pairs of ids.
    If `out` has this audit already, it is read back.
    """
    chain = [Corrupt(spec) for spec in ([corrupt] if isinstance(corrupt, str) else corrupt)]
    folder_for = None if out is None else lambda _: Path(out).expanduser()
    return run_audit(Load(data, root, task=task), chain, seed, pairs, folder_for)


def run_audit(
    load: Load,
    chain: Sequence[Corrupt],
    seed: int,
    pairs: Any,
    folder_for: Callable[[dict[str, Any]], Path] | None,
    on_start: Callable[[State], None] = lambda state: None,
) -> AuditedGraph:
    """`folder_for` gets the audit's identity, and `on_start` its data once nothing is refused."""
    started, state = perf_counter(), State(seed)
    _require_links(load.dataset)
    listed, notices = (None, []) if pairs is None else _read(pairs, load)
    warn_of(notices)
    config: dict[str, Any] = {"command": "audit", "data": load.dataset.name, "corrupt": []}
    if listed is not None:
        config["pairs"] = hashlib.sha256(listed.data).hexdigest()[:16]
    state = replace(
        state, config=config, dataset=load.dataset, source=load.record, unused=tuple(notices)
    )
    state = Pipeline(*chain)(replace(state, seconds={"load": perf_counter() - started}))
    dataset = state.require("dataset")
    state = replace(state, fingerprints=Fingerprints(dataset))

    def audit(state: State) -> State:
        return replace(state, audit=audit_dataset(dataset, seed=seed, pairs=listed))

    if folder_for is None:
        on_start(state)
        state = Pipeline(audit)(state)
        return AuditedGraph(dataset, state.require("audit"), audit_result(state), None, listed)
    named = identity(state)
    folder = folder_for(named)
    run_folder.check_writable(folder, named)
    on_start(state)
    if run_folder.is_unfinished(folder):
        with run_folder.claimed(folder, named):
            if not (folder / run_folder.RESULT).exists():
                state = Pipeline(audit)(state)
                _write(state, listed, folder)
    saved = SavedRun(folder)
    found = state.audit or saved.audit(ids_of(dataset))
    assert found is not None
    return AuditedGraph(dataset, found, saved.record, folder, listed)


def _require_links(dataset: Dataset) -> None:
    if dataset.molecules is not None:
        raise DataError(f"{dataset.name} has many graphs, and an audit is of one.")
    if dataset.graph.num_edges() == 0:
        raise DataError(
            f"{dataset.name} has no links to audit. Give a table of edges as DATA or with --edges, "
            "and if need be name its ends with --columns source=HEADER target=HEADER."
        )


def _read(pairs: Any, load: Load) -> tuple[np.ndarray, list[str]]:
    from dgl_gsl.data.sheets.listed_pairs import read_pairs  # slow to import

    roles = load.source if isinstance(load.source, Tables) else Tables(None)
    return read_pairs(pairs, ids_of(load.dataset), roles)


def _write(state: State, listed: np.ndarray | None, folder: Path) -> None:
    table = PairTable.of_audit(state.require("audit"))
    writers = graph_writers(state, table)
    if listed is not None:
        own = partial(table.listed, listed, Namer.of(state.require("dataset")))
        writers[run_folder.SCORED_PAIRS] = partial(write_csv, own)
    run_folder.write(folder, writers, partial(audit_result, state))
