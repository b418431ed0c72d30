"""Runs an experiment into results/NAME.csv, or rewrites the manual's tables from those files.

python -m pipelines.experiments run damaged --root data --cases cases --case ^cora
python -m pipelines.experiments docs

A stored run is skipped, so an experiment resumes, and several processes can share one.
"""

import argparse
import re
import sys
from contextlib import suppress
from pathlib import Path
from time import perf_counter

from filelock import Timeout

from dgl_gsl.errors import SettingError, exit_on_error
from pipelines.experiments import pages, store
from pipelines.experiments.definitions import EXPERIMENTS, files_of, stored
from pipelines.experiments.runs import Folders, Run

# isort: split
import torch


def main(words: list[str] | None = None) -> None:
    arguments = _parser().parse_args(words)
    if arguments.command == "docs":
        pages.rewrite(store.CHECKOUT, arguments.results)
        return

    name, results = arguments.name, arguments.results
    runs = [
        run
        for run in EXPERIMENTS[name].runs
        if re.search(arguments.case, run.case) and re.search(arguments.model, run.model)
    ]
    if not runs:
        raise SettingError(f"No run of {name} matches --case and --model.")
    if arguments.again:
        for path in files_of(name, results):
            with store.editing(path) as rows:
                rows[:] = [row for row in rows if Run.of(row) not in runs]
    for run in runs:
        carry_out(name, run, Folders(arguments.root, arguments.cases), results)


def carry_out(name: str, run: Run, folders: Folders, results: Path) -> None:
    """Unless the run is stored, or another process is at it."""
    measure = EXPERIMENTS[name].measure
    claim = store.lock(results, f"{measure.__name__} {run.case} {run.model} {run.seed}")
    with suppress(Timeout), claim.acquire(blocking=False):
        if run in stored(name, results):
            return
        started = perf_counter()
        row = run._asdict() | {"commit": store.commit()} | measure(run, folders)
        row |= {"seconds": round(perf_counter() - started, 1), "threads": torch.get_num_threads()}
        with store.editing(results / f"{name}.csv") as rows:
            rows.append(row)
        print(f"Stored {run.case}, {run.model}, seed {run.seed}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="make the runs that are not stored yet")
    run.add_argument("name", choices=EXPERIMENTS)
    run.add_argument("--case", default="", help="a pattern to find in the case")
    run.add_argument("--model", default="", help="a pattern to find in the model and its settings")
    run.add_argument("--again", action="store_true", help="first delete these runs' stored rows")
    run.add_argument("--root", help="where named data is, or is downloaded to")
    run.add_argument("--cases", type=Path, default="cases", help="holds a folder for each case")
    for command in (run, commands.add_parser("docs", help="rewrite the tables")):
        command.add_argument("--results", type=Path, default=store.RESULTS)
    return parser


if __name__ == "__main__":
    with exit_on_error():
        main()
