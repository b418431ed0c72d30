"""The peak memory of `dgl-gsl run`, in a process of its own."""

import subprocess
import sys
from tempfile import TemporaryDirectory

from dgl_gsl.pipeline import read_result
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.store import Row


def whole_command(run: Run, folders: Folders) -> Row:
    corruptions, (model, *settings) = run.case.split()[1:], run.model.split()
    words = ["run", str(run.source(folders)), "--model", model, "--seed", str(run.seed)]
    words += [f"--corrupt={spec}" for spec in corruptions] + [f"--set={x}" for x in settings]
    words += [f"--root={folders.root}"] if folders.root else []
    with TemporaryDirectory() as out:
        subprocess.run([sys.executable, "-m", "dgl_gsl", *words, "--out", out], check=True)
        result = read_result(out)
    return {
        "batch_size": result["chosen"].get("batch_size"),
        "gigabytes": result["peak_memory_mb"] * 2**20 / 1e9,
        "note": result["data"]["note"],
    }
