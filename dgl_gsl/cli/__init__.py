"""The command line: argument parsing and nothing else."""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NoReturn

from dgl_gsl import __version__
from dgl_gsl._runtime.memory import memory_explained
from dgl_gsl.cli import commands
from dgl_gsl.errors import (
    SettingError,
    describe_unknown,
    exit_on_error,
    plain_notices,
    require_known,
)


def main(argv: Sequence[str] | None = None) -> None:
    # Huge pages halve the time of a step on a large graph. Torch reads this when it loads.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    with exit_on_error():
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        with _only_the_first_worker_prints(), plain_notices(), memory_explained("The command"):
            arguments.command(arguments)


@contextmanager
def _only_the_first_worker_prints() -> Iterator[None]:
    """Under torchrun. Errors still reach stderr from every worker."""
    if commands.is_first_worker():
        yield
    else:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            yield


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingError(f"{message}. See {self.prog} --help.")


def parsers_of_commands() -> tuple[argparse.ArgumentParser, argparse._SubParsersAction]:
    """The whole program's parser, and its choice among the commands'."""
    parser = _Parser(prog="dgl-gsl", description="Learn a graph together with its node labels.")
    parser.add_argument("--version", action="version", version=__version__)
    parsers = parser.add_subparsers(required=True, metavar="COMMAND")

    run = parsers.add_parser("run", help="train one model and write its run folder")
    run.set_defaults(command=commands.run)
    run.add_argument("--model", metavar="NAME", help="default: auto; for the others, see: list")
    run.add_argument("--recipe", metavar="NAME|FILE", help="named settings, or a TOML file")
    _add_shared(run, seeds=1, corrupt="such as add:0.5; several apply in turn")
    run.add_argument("--out", type=Path, metavar="DIR", help="run folder (default: under ./runs)")

    audit = parsers.add_parser("audit", help="rank suspect links and nodes; needs no labels")
    audit.set_defaults(command=commands.audit)
    _add_data(audit, corrupt="such as add:0.5, to see how much of it the audit finds")
    audit.add_argument("--pairs", type=Path, metavar="FILE", help="a table of pairs to score too")
    audit.add_argument("--seed", type=int, default=0, help="default: 0")
    audit.add_argument("--out", type=Path, metavar="DIR", help="its folder (default: under ./runs)")

    compare = parsers.add_parser("compare", help="tabulate models against corruptions")
    compare.set_defaults(command=commands.compare)
    compare.add_argument("--models", required=True, metavar="A,B", help="models or recipes")
    _add_shared(compare, seeds=5, corrupt="such as add:0,0.5,1; each amount is a column")
    compare.add_argument("--out", type=Path, metavar="DIR", help="keep the runs and a page here")

    predict = parsers.add_parser("predict", help="score a graph with a finished run's model")
    predict.set_defaults(command=commands.predict)
    predict.add_argument("run", metavar="RUN", help="a run folder")
    predict.add_argument("data", metavar="DATA", nargs="?", help="default: what it was trained on")
    _add_data_options(predict)
    predict.add_argument("--allow-drift", action="store_true", help="go on if the data has moved")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE", help="a CSV file")

    explain = parsers.add_parser("explain", help="show what weighed most on one node's prediction")
    explain.set_defaults(command=commands.explain)
    explain.add_argument("run", metavar="RUN", help="the folder of a run or an audit")
    explain.add_argument("node", metavar="NODE", help="an id, or a display name")
    explain.add_argument("data", metavar="DATA", nargs="?", help="the run's data, if it has moved")
    explain.add_argument("--about", metavar="CLASS", help="default: the predicted class")
    explain.add_argument(
        "--top", type=int, default=5, metavar="N", help="of each kind (default: 5)"
    )
    _add_data_options(explain)

    tune = parsers.add_parser("tune", help="search settings on validation, and write a recipe")
    tune.set_defaults(command=commands.tune)
    tune.add_argument("--model", required=True, metavar="NAME", help="a model or a recipe")
    _add_shared(tune, seeds=1, corrupt="such as add:0.5; several apply in turn")
    tune.add_argument("--trials", type=int, default=30, metavar="N", help="default: 30")
    tune.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .toml file")

    listing = parsers.add_parser("list", help="show models, settings, recipes, corruptions, data")
    listing.set_defaults(command=commands.list_names)
    return parser, parsers


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser, parsers = parsers_of_commands()
    if argv and not argv[0].startswith("-"):
        require_known("command", argv[0], parsers.choices)
    arguments, extra = parser.parse_known_args(argv or ["--help"])
    if extra:
        used = parsers.choices.get(argv[0], parser)
        raise SettingError(describe_unknown("option", extra[0], used._option_string_actions))
    return arguments


def _add_data(command: argparse.ArgumentParser, corrupt: str) -> None:
    add = command.add_argument
    add(
        "data",
        metavar="DATA",
        help="a folder of tables, a table, a workbook, a file of a graph, or a name such as digits",
    )
    add("--corrupt", action="append", default=[], metavar="NAME:AMOUNT", help=corrupt)
    add("--task", choices=("classes", "tags", "number"), help="what the labels are")
    _add_data_options(command)


def _add_shared(command: argparse.ArgumentParser, seeds: int, corrupt: str) -> None:
    _add_data(command, corrupt)
    add = command.add_argument
    add("--repair", action="store_true", help="audit the edges, and train on the repaired graph")
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="see: list")
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--seeds", type=int, default=seeds, metavar="N", help=f"how many (default: {seeds})")
    add("--split", type=int, metavar="K", help="stored split (default: seed mod splits)")
    add("--metric", metavar="NAME", help="accuracy, rocauc, f1, ap or rmse (default: the data's)")
    add("--device", default="cpu", help="cpu (default), cuda or cuda:K")


def _add_data_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    roles = (
        "a header, or a column's number from 1, for id, label, split, kind, name, source, target, "
        "weight, relation, sign or time; lists with commas for ignore, categorical, numeric and "
        "text, and of values for missing and real"
    )
    nodes = "a table or sheet of nodes; repeat it for several (default: found in DATA)"
    edges = "likewise for edges, or none; KEY is RELATION or KIND:RELATION:KIND"
    add("--root", type=Path, metavar="DIR", help="where named data is, or is downloaded to")
    add("--nodes", action="append", metavar="[KIND=]FILE", help=nodes)
    add("--edges", action="append", metavar="[KEY=]FILE", help=edges)
    add("--columns", action="extend", nargs="+", default=[], metavar="ROLE=HEADER", help=roles)
