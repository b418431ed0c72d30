"""Any OGB dataset under OGB's rules: its split and evaluator, and ten seeds that are not picked.

python pipelines/ogb_leaderboard.py ogbn-products --root data --out runs/products
python pipelines/ogb_leaderboard.py ogbg-molbace --root data --models ogbg-mol,ogbg-mol-gcn

By default it trains the dataset's recipe. With --out, an interrupted sweep resumes.
"""

import argparse

from dgl_gsl.errors import exit_on_error
from dgl_gsl.pipeline import compare
from dgl_gsl.pipeline.config import parse_settings
from dgl_gsl.report import parameter_summary, score_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as ogbn-proteins or ogbg-molhiv")
    parser.add_argument("--root", help="where the data is, or is downloaded to")
    parser.add_argument("--models", help="models or recipes, with commas between")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", help="keep the run folders here")
    parser.add_argument("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    recipe = "ogbg-mol" if arguments.name.startswith("ogbg-mol") else arguments.name
    options = {name: getattr(arguments, name) for name in ("root", "seeds", "device", "out")}
    models, settings = (arguments.models or recipe).split(","), parse_settings(arguments.set)
    results = compare(arguments.name, models, settings=settings, **options)
    print(score_table(results, "val"), score_table(results), parameter_summary(results), sep="\n\n")


if __name__ == "__main__":
    with exit_on_error():
        main()
