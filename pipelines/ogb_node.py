"""Train on one of OGB's node datasets, and score with OGB's evaluator.

python pipelines/ogb_node.py ogbn-arxiv --root data --model difformer --set epochs=100
"""

import argparse

from dgl_gsl.errors import exit_on_error
from dgl_gsl.pipeline import run
from dgl_gsl.pipeline.config import parse_settings
from dgl_gsl.pipeline.result import result_record
from dgl_gsl.report import score_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as ogbn-arxiv")
    parser.add_argument("--root", help="where the data is, or is downloaded to")
    parser.add_argument("--model", default="difformer")
    parser.add_argument("--corrupt", action="append", default=[], metavar="NAME:AMOUNT")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", help="write the run folder here")
    parser.add_argument("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    state = run(
        arguments.name,
        arguments.model,
        settings=parse_settings(arguments.set),
        corrupt=arguments.corrupt,
        seed=arguments.seed,
        root=arguments.root,
        out=arguments.out,
    )
    print(score_table([result_record(state)]))


if __name__ == "__main__":
    with exit_on_error():
        main()
