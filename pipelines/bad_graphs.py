"""Accuracy and the edge audit on graphs that were damaged elsewhere.

python pipelines/bad_graphs.py cases/cora-add cases/actor --models vgcn,gcn

A case is a folder of .npz files, its replicates; seed k takes file k mod their number. A file's
extra key `clean_edges` [E, 2], the graph before the damage, serves only to score the audit.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from dgl_gsl.errors import DataError, exit_on_error
from dgl_gsl.ops.pairs import graph_of, pair_set
from dgl_gsl.pipeline import Corrupt, Evaluate, Load, Pipeline, State, Train
from dgl_gsl.report.tables import markdown_table, summary
from dgl_gsl.transforms import EdgeChanges

AUDIT = ("fake_auroc", "estimated_fake_share", "true_fake_share", "missing_precision_at_100")


def case_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--corrupt", action="append", default=[], metavar="NAME:AMOUNT")
    parser.add_argument("--seeds", type=int, default=5)
    return parser


def run_case(case: Path, train: Train, arguments: argparse.Namespace) -> list[State]:
    files = sorted(case.glob("*.npz"))
    if not files:
        raise DataError(f"{case} is no folder of .npz files.")
    states = []
    for seed in range(arguments.seeds):
        file = files[seed % len(files)]
        state = Load(file)(State(seed))
        with np.load(file) as stored:
            if "clean_edges" in stored:
                clean = graph_of(pair_set(*stored["clean_edges"].T), state.dataset.num_nodes)
                state = replace(state, changes=EdgeChanges.between(clean, state.dataset.graph))
        states.append(Pipeline(*map(Corrupt, arguments.corrupt), train, Evaluate())(state))
    return states


def mean_and_deviation(values: list[float | None]) -> str:
    if None in values:
        return ""
    return f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "")


def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--models", default="vgcn,gcn")
    arguments = parser.parse_args()

    rows = []
    for case in arguments.cases:
        for model in arguments.models.split(","):
            states = run_case(case, Train(model), arguments)
            scores = [state.scores for state in states]
            rows.append(
                [
                    case.name,
                    model,
                    summary([score["test_score"] for score in scores]),
                    mean_and_deviation([s["test"].get("calibration_error") for s in scores]),
                    *(
                        mean_and_deviation([s.get("audit", {}).get(k) for s in scores])
                        for k in AUDIT
                    ),
                    " ".join(state.chosen.get("network", "") for state in states).strip(),
                ]
            )
    print(markdown_table(["case", "model", "test", "calibration_error", *AUDIT, "networks"], rows))


if __name__ == "__main__":
    with exit_on_error():
        main()
