"""What each command calls, and what it prints.

Each imports its work when it runs, so that help and typing errors do not wait for torch.
"""

import argparse
import os
import sys
import warnings
from pathlib import Path
from typing import Any

from dgl_gsl import pipeline
from dgl_gsl.errors import DataWarning, SettingError, printable, require_setting


def run(arguments: argparse.Namespace) -> None:
    from dgl_gsl.pipeline.config import configure, parse_settings

    config = configure(arguments.model, arguments.recipe, parse_settings(arguments.set))
    seeds = _seeds(arguments)

    from dgl_gsl.pipeline import Corrupt, Load, State, Train
    from dgl_gsl.pipeline.result import result_record
    from dgl_gsl.pipeline.runs import default_folder, run_grid
    from dgl_gsl.pipeline.saved_run import SavedRun
    from dgl_gsl.report import audit_summary, parameter_summary, score_table, write_report
    from dgl_gsl.report.data_summary import describe_data, meaningless_columns
    from dgl_gsl.report.members import member_summary
    from dgl_gsl.report.pages import PAGE
    from dgl_gsl.report.ranking import top_of_ranking
    from dgl_gsl.report.tables import class_table, interval_summary

    def folder_for(state: State) -> Path:
        if arguments.out is None:
            return default_folder(state)
        return arguments.out / f"seed-{state.seed}" if len(seeds) > 1 else arguments.out

    options = {name: getattr(arguments, name) for name in ("split", "metric", "task")}
    load = Load(_data(arguments), arguments.root, **options)
    chain = [Corrupt(spec) for spec in arguments.corrupt]
    train = Train(config, device=arguments.device)
    grid = load, [chain], [train], seeds, folder_for
    states = run_grid(
        *grid, lambda s: _tell(describe_data(s)), repair=arguments.repair, out=arguments.out
    )
    warnings.simplefilter("ignore", DataWarning)  # the summary has them
    results, audit, top = [], "", None
    for state in states:
        _tell(f"{'Finished earlier, in' if state.fit is None else 'Saved to'} {state.folder}")
        results.append(result_record(state))
        if is_first_worker():
            page = state.require("folder") / PAGE
            _tell(f"The page is {page if page.exists() else write_report(page.parent)}")
            top = top or top_of_ranking(SavedRun(page.parent))
        if state.audit is not None and not audit:
            data = state.require("dataset")
            names = data.node_ids, data.display_names
            summary = audit_summary(state.audit, results[-1]["audit"], *names)
            audit = f"Edge audit, seed {state.seed}; all of it is in edges.csv.\n{summary}"
    parts = score_table(results), interval_summary(results), parameter_summary(results)
    _show("\n\n".join(filter(None, (*parts, meaningless_columns(results)))))
    if members := member_summary(results):
        _show(f"\n{members.as_markdown()}")
    if results[0]["metric"] == "f1" and (by_class := class_table(results[0])):
        _show(f"\nBy class, seed {seeds[0]}\n{by_class}")
    if top:
        _show(f"\nRanking, seed {seeds[0]}. {top.as_markdown()}")
    if audit:
        _show(f"\n{audit}")


def audit(arguments: argparse.Namespace) -> None:
    from dgl_gsl.pipeline import Corrupt, Load, State
    from dgl_gsl.pipeline.auditing import run_audit
    from dgl_gsl.pipeline.result import short_hash
    from dgl_gsl.report import audit_summary, write_report
    from dgl_gsl.report.audit import scored_summary
    from dgl_gsl.report.data_summary import describe_data
    from dgl_gsl.report.pages import PAGE

    def folder_for(named: dict[str, Any]) -> Path:
        own = f"{Path(named['config']['data']).stem}-audit-{short_hash(named)}"
        return arguments.out.expanduser() if arguments.out else Path("runs", own)

    def on_start(state: State) -> None:
        _tell(describe_data(state))

    chain = [Corrupt(spec) for spec in arguments.corrupt]
    load = Load(_data(arguments), arguments.root, task=arguments.task)
    warnings.simplefilter("ignore", DataWarning)  # the summary has them
    done = run_audit(load, chain, arguments.seed, arguments.pairs, folder_for, on_start)
    assert done.folder is not None
    page, names = done.folder / PAGE, (done.dataset.node_ids, done.dataset.display_names)
    _tell(f"The audit is in {done.folder}")
    _tell(f"The page is {page if page.exists() else write_report(done.folder)}")
    _show(audit_summary(done.audit, done.result["audit"], *names))
    if done.scored_pairs is not None:
        _show(f"\n{scored_summary(done.scored_pairs)}")


def compare(arguments: argparse.Namespace) -> None:
    from dgl_gsl.pipeline.config import configure_each, parse_settings

    models = [name.strip() for name in arguments.models.split(",")]
    settings, seeds = parse_settings(arguments.set), _seeds(arguments)
    configure_each(models, settings)

    from dgl_gsl.report import parameter_summary, score_table, write_comparison
    from dgl_gsl.report.comparison_page import TABLE_FILES
    from dgl_gsl.report.pages import check_ours
    from dgl_gsl.report.tables import interval_summary

    shared = ("corrupt", "repair", "split", "metric", "task", "root", "device", "out")
    options = {name: getattr(arguments, name) for name in shared}
    if arguments.out is not None:
        check_ours(arguments.out, *TABLE_FILES)
    results = pipeline.compare(_data(arguments), models, settings=settings, seeds=seeds, **options)
    _show(score_table(results))
    _tell("\n".join(filter(None, [interval_summary(results), parameter_summary(results)])))
    if arguments.out is not None and is_first_worker():
        _tell(f"The page is {write_comparison(results, arguments.out)}")


def predict(arguments: argparse.Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("root", "out", "allow_drift")}
    table = pipeline.predict(arguments.run, _data(arguments), **options)
    _tell(f"Wrote {len(table):,} predictions to {arguments.out}")


def explain(arguments: argparse.Namespace) -> None:
    from dgl_gsl.report import explanation_summary

    options = {name: getattr(arguments, name) for name in ("about", "top", "root")}
    warnings.simplefilter("ignore", DataWarning)  # the run has told them
    found = pipeline.explain(arguments.run, arguments.node, _data(arguments), **options)
    _show(explanation_summary(found))


def tune(arguments: argparse.Namespace) -> None:
    from dgl_gsl.pipeline.config import configure, parse_settings

    settings, seeds = parse_settings(arguments.set), _seeds(arguments)
    configure(arguments.model, None, settings)

    shared = ("trials", "corrupt", "repair", "split", "metric", "task", "root", "device")
    options = {name: getattr(arguments, name) for name in shared}
    pipeline.tune(
        _data(arguments), arguments.model, arguments.out, settings=settings, seeds=seeds, **options
    )
    lines = arguments.out.read_text(encoding="utf-8").splitlines()
    print(*(line for line in lines if not line.startswith("seen = ")), sep="\n")  # it is long
    _tell(f"Use it with --recipe {arguments.out}{' --repair' * arguments.repair}")


def list_names(arguments: argparse.Namespace) -> None:
    from dgl_gsl.report.catalogue import catalogue

    print(catalogue())


def _data(arguments: argparse.Namespace) -> object:
    if not (arguments.nodes or arguments.edges or arguments.columns):
        return arguments.data
    from dgl_gsl.data import Tables
    from dgl_gsl.data.sheets.tables import LIST_ROLES
    from dgl_gsl.pipeline.config import parse_settings

    if arguments.data is None:
        raise SettingError("--nodes, --edges and --columns need tables as DATA.")
    columns: dict[str, str] = {}
    for assignment in arguments.columns:
        ((role, value),) = parse_settings([assignment]).items()
        if role in columns and role not in LIST_ROLES:
            raise SettingError(f"--columns names the role {role} twice. Keep one of them.")
        columns[role] = ",".join(filter(None, [columns.get(role), value or "null"]))
    roles = Tables(None).with_columns(columns)
    return Tables.at(arguments.data, arguments.nodes, arguments.edges, roles)


def _seeds(arguments: argparse.Namespace) -> range:
    require_setting(arguments.seeds >= 1, "--seeds", arguments.seeds, "1 or more")
    return range(arguments.seed, arguments.seed + arguments.seeds)


def _tell(progress: str) -> None:
    print(printable(progress), file=sys.stderr)


def _show(result: str) -> None:
    print(printable(result))


def is_first_worker() -> bool:
    return os.environ.get("RANK", "0") == "0" or "TORCHELASTIC_RUN_ID" not in os.environ
