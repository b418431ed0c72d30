"""Accuracy against corruption factor, for VGCN and the baselines.

python pipelines/corruption_sweep.py cora --seeds 3 --out runs/sweep
"""

import argparse

from dgl_gsl.errors import exit_on_error
from dgl_gsl.pipeline import compare
from dgl_gsl.pipeline.config import parse_settings
from dgl_gsl.report import score_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="digits", help="a name or an .npz file")
    parser.add_argument("--root", help="where named data is, or is downloaded to")
    parser.add_argument("--models", default="vgcn,gcn,gat,sage", help="models or recipes")
    parser.add_argument("--factors", default="0,0.25,0.5,1,2", help="fake links per real link")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", help="keep every run folder here")
    parser.add_argument("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    results = compare(
        arguments.data,
        arguments.models.split(","),
        corrupt=f"add:{arguments.factors}",
        settings=parse_settings(arguments.set),
        seeds=arguments.seeds,
        root=arguments.root,
        out=arguments.out,
    )
    print(score_table(results))


if __name__ == "__main__":
    with exit_on_error():
        main()
