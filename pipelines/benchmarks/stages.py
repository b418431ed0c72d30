"""The parts of a run around its training."""

import os
import subprocess
import sys
from collections.abc import Callable
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from dgl_gsl.data import Dataset, load
from dgl_gsl.pipeline import Corrupt, Evaluate, Load, Save, State, Train
from dgl_gsl.repair import fit_prior

Work = Callable[[], object]


def loading(data: Dataset, device: str, source: Callable[[], Dataset]) -> Work:
    return source


def reading_tables(data: Dataset, device: str, prefix: str, with_pandas: bool) -> Work:
    """The graph as two CSV files, with ids that start with `prefix`."""
    assert data.features is not None
    folder, ids = TemporaryDirectory(), prefix + pd.RangeIndex(data.num_nodes).astype(str)
    source, target = (end[: len(end) // 2].numpy() for end in data.graph.edges())
    order = np.random.default_rng(0).permutation(len(source))
    nodes = pd.DataFrame(data.features.numpy().round(3)).assign(
        id=ids, label=data.labels, bio="bio " + ids
    )
    tables = {
        "nodes": nodes,
        "edges": pd.DataFrame({"source": ids[source[order]], "target": ids[target[order]]}),
    }
    for name, table in tables.items():
        plain = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(
            pa.table(table.rename(columns=str)), f"{folder.name}/{name}.csv", plain
        )
    if with_pandas:
        return lambda: [pd.read_csv(f"{folder.name}/{name}.csv") for name in ("nodes", "edges")]
    return lambda: load(folder.name)


def corrupting(data: Dataset, device: str, spec: str) -> Work:
    state = Load(data)(State(0))
    return lambda: Corrupt(spec)(state)


def fitting_the_prior(data: Dataset, device: str) -> Work:
    split = data.choose_split(0)
    given = data.graph, data.features, data.labels, split.train, split.val
    return lambda: fit_prior(*given, context=None)


def evaluating(data: Dataset, device: str) -> Work:
    state = _trained(data, device)
    return lambda: Evaluate()(state)


def saving(data: Dataset, device: str) -> Work:
    state = Evaluate()(_trained(data, device))

    def work() -> None:
        with TemporaryDirectory() as folder:
            Save(folder)(state)

    return work


def command(data: Dataset, device: str, words: str, compiled: bool = True) -> Work:
    """`dgl-gsl words` in a new process. Unless `compiled`, no kernel is in the cache."""

    def work() -> None:
        with TemporaryDirectory() as folder:
            variables = os.environ if compiled else os.environ | {"NUMBA_CACHE_DIR": folder}
            program = [sys.executable, "-m", "dgl_gsl", *words.split()]
            subprocess.run(program, cwd=folder, env=variables, capture_output=True, check=True)

    return work


def _trained(data: Dataset, device: str) -> State:
    train = Train("vgcn", prior="fixed", network="gcn", epochs=1, device=device, progress=False)
    return train(Load(data)(State(0)))
