"""Times whole commands, each as a process of its own, and stores them in results/speed.csv.

python pipelines/benchmarks/whole_runs.py peer Cora=cora.npz Photo=photo.npz
python pipelines/benchmarks/whole_runs.py growth

`peer` sets default runs beside a plain script on the same files. `growth` runs three epochs on two
generated graphs, one ten times the other. Run it on an idle Linux machine.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

from dgl_gsl.errors import exit_on_error
from dgl_gsl.pipeline import read_result

# isort: split
import numpy as np
from graphs import planted
from rows import conditions, save, show, store

_PAIRS_A_NODE, _FEATURES = 4, 32
_WARM_UP_NODES = 20_001  # enough for the approximate neighbour search


class Process(NamedTuple):
    seconds: float
    megabytes: float
    score: float | None = None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["peer", "growth"])
    parser.add_argument("cases", nargs="*", help="for `peer`: each as TITLE=FILE.npz")
    parser.add_argument("--commands", default="difformer,vgcn,auto", help="models, or `audit`")
    parser.add_argument("--peer", default=Path(__file__).with_name("plain_sage.py"))
    parser.add_argument("--turns", type=int, default=1, help="for `peer`: the median counts")
    parser.add_argument("--nodes", type=int, default=100_000, help="of the smaller generated graph")
    parser.add_argument("--results", type=Path, default=store.RESULTS, help="where speed.csv is")
    arguments = parser.parse_args()
    path, measured = arguments.results / "speed.csv", []
    for row in {"peer": beside_the_peer, "growth": growth}[arguments.section](arguments):
        measured.append({"series": "", "peer_seconds": None, "conditions": conditions("cpu")} | row)
        save(path, measured, is_whole_section=False)
    show(path, measured)


def beside_the_peer(arguments: argparse.Namespace) -> Iterator[store.Row]:
    commands = arguments.commands.split(",")
    for title, _, file in (case.partition("=") for case in arguments.cases):
        with np.load(file) as arrays:
            metric = "rocauc" if arrays["node_labels"].max() == 1 else "accuracy"
        turns = [
            [script(arguments.peer, file), *(ours(x, file, "--metric", metric) for x in commands)]
            for _ in range(arguments.turns)
        ]
        peer, *found = (
            Process(*map(median, zip(*x, strict=True))) for x in zip(*turns, strict=True)
        )
        for command, own in zip(commands, found, strict=True):
            yield {
                "section": "Whole runs against a plain GraphSAGE script",
                "case": f"{title}, `{command}`",
                **own._asdict(),
                **{f"peer_{name}": x for name, x in peer._asdict().items()},
                "ratio": peer.seconds / own.seconds,
            }


def growth(arguments: argparse.Namespace) -> Iterator[store.Row]:
    with TemporaryDirectory() as folder:
        sizes = min(arguments.nodes, _WARM_UP_NODES), arguments.nodes, 10 * arguments.nodes
        # Elsewhere, since a process's peak memory starts at its parent's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            small, *files = worker.map(generated, sizes, [Path(folder)] * len(sizes))
        ours("auto", small, "--set", "epochs=1")  # compiles the loops
        for command in arguments.commands.split(","):
            for nodes, file in zip(sizes[1:], files, strict=True):
                found = ours(command, file, *["--set", "epochs=3"] * (command != "audit"))
                yield {
                    "section": "Whole commands on ten times the nodes and edges",
                    "case": f"`{command}`, {nodes:,} nodes",
                    "series": command,
                    "seconds": found.seconds,
                    "megabytes": found.megabytes,
                }


def generated(nodes: int, folder: Path) -> Path:
    data, path = planted(nodes, _PAIRS_A_NODE * nodes, _FEATURES), folder / f"{nodes}.npz"
    edges = np.column_stack(data.graph.edges())
    masks = {f"{part}_masks": x[None] for part, x in vars(data.choose_split(0)).items()}
    arrays = {"node_features": data.features, "node_labels": data.labels}
    np.savez(path, edges=edges[edges[:, 0] < edges[:, 1]], **arrays, **masks)
    return path


def ours(command: str, file: str | Path, *options: str) -> Process:
    words = ["audit", file] if command == "audit" else ["run", file, "--model", command]
    with TemporaryDirectory() as out:
        found, _ = timed("-m", "dgl_gsl", *words, *options, "--out", out)
        return found if command == "audit" else found._replace(score=read_result(out)["test_score"])


def script(path: str | Path, file: str) -> Process:
    """It prints its score in percent."""
    found, printed = timed(path, file)
    return found._replace(score=float(printed) / 100)


def timed(*words: str | Path) -> tuple[Process, bytes]:
    """A Python process, with what it printed."""
    with TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *words], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)  # which also tells its peak memory
        seconds, process.returncode = (
            time.perf_counter() - started,
            os.waitstatus_to_exitcode(status),
        )
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        return Process(seconds, usage.ru_maxrss * 1024 / 1e6), output.read()


if __name__ == "__main__":
    with exit_on_error():
        main()
