"""What each part of the default VGCN earns, added one at a time.

python pipelines/ablation.py cases/cora cases/cora-add --seeds 3

`bad_graphs.py` describes the cases.
"""

from bad_graphs import case_parser, run_case

from dgl_gsl.errors import exit_on_error, require_known
from dgl_gsl.pipeline import Train
from dgl_gsl.report.tables import markdown_table, summary

STAGES = {
    "reference": {"model": "vgcn-reference", "prior_observed": 0.5},
    "network": {"network": "pagerank", "prior": "fixed", "candidates": 0, "learn_posterior": False},
    "prior": {"network": "pagerank", "learn_posterior": False},
    "posterior": {"network": "pagerank"},
}


def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--stages", default=",".join(STAGES))
    arguments = parser.parse_args()

    rows = []
    for stage in arguments.stages.split(","):
        require_known("stage", stage, STAGES)
        train = Train(**{"model": "vgcn", **STAGES[stage]})
        runs = [run_case(case, train, arguments) for case in arguments.cases]
        rows.append([stage, *(summary([state.test_score for state in run]) for run in runs)])
    print(markdown_table(["stage", *(case.name for case in arguments.cases)], rows))


if __name__ == "__main__":
    with exit_on_error():
        main()
