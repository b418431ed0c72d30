"""Runs that have processes of their own, as `dgl-gsl run` or under `torchrun`."""

import math
import socket
import subprocess
import sys
from tempfile import TemporaryDirectory
from typing import Any

from dgl_gsl.errors import TrainingError
from dgl_gsl.pipeline import read_result
from pipelines.experiments import measures
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.store import Row

QUARTER_BATCHES, TWO_WORKERS = " in quarters", " on two workers"


def command_result(run: Run, folders: Folders, workers: int = 1) -> tuple[dict[str, Any], str]:
    """The run's `result.json`, and what it wrote to stderr."""
    corruptions, (model, *settings) = run.case.split()[1:], run.model.split()
    words = ["run", str(run.source(folders)), "--model", model, "--seed", str(run.seed)]
    words += [f"--corrupt={spec}" for spec in corruptions] + [f"--set={x}" for x in settings]
    words += [f"--root={folders.root}"] if folders.root else []
    with TemporaryDirectory() as scratch:
        command = [*_launcher(workers), "-m", "dgl_gsl", *words, "--out", f"{scratch}/run"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise TrainingError(f"dgl-gsl {' '.join(words)} failed:\n{done.stderr}")
        return read_result(f"{scratch}/run"), done.stderr


def on_a_machine(run: Run, folders: Folders) -> Row:
    """The run's model may end in `QUARTER_BATCHES` or `TWO_WORKERS`."""
    if run.model.endswith(TWO_WORKERS):
        plain = run._replace(model=run.model.removesuffix(TWO_WORKERS))
        result, _ = command_result(plain, folders, workers=2)
        return {"validation": result["val_score"], "test": result["test_score"]}
    if run.model.endswith(QUARTER_BATCHES):
        size = math.ceil(run.load(folders).dataset.num_nodes / 4)
        run = run._replace(model=f"{run.model.removesuffix(QUARTER_BATCHES)} batch_size={size}")
    row = measures.accuracy(run, folders)
    return {part: row[part] for part in ("validation", "test")}


def _launcher(workers: int) -> list[str]:
    if workers == 1:
        return [sys.executable]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--nproc-per-node={workers}", "--master-addr=127.0.0.1", f"--master-port={port}"
    return [sys.executable, "-m", "torch.distributed.run", *options]
