"""The figures for a submission to OGB's leaderboard: its split, its evaluator and ten seeds.

python pipelines/ogb_leaderboard.py ogbn-products --root data --out runs/products
python pipelines/ogb_leaderboard.py ogbg-molbace --root data --models ogbg-mol,ogbg-mol-gcn

By default it trains the dataset's recipe. With --out, an interrupted sweep resumes.
"""

import argparse
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from dgl_gsl.data import DATASETS
from dgl_gsl.errors import SettingError, exit_on_error, require_known
from dgl_gsl.pipeline import MODELS, compare
from dgl_gsl.pipeline.config import configure, label_of, parse_settings
from dgl_gsl.report import parameter_summary

NAMES = {name.lower(): name for name in DATASETS if name.startswith("ogb")}
# With these, validation labels choose the epoch and the trial, and reach no input or weight.
RULES = {"evidence": "features", "prior": "fixed"}


def within_the_rules(models: Sequence[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    kinds = {configure(model).model for model in models}
    if "auto" in kinds:
        raise SettingError("auto fits its mixture to the validation labels. Name one model.")
    for name, value in RULES.items():
        if settings.get(name, value) != value:
            raise SettingError(
                f"With {name}={settings[name]}, validation labels would do more than tune. "
                "Leave it out, or use dgl-gsl compare for a score that is no submission."
            )
    fields = {name for kind in kinds for name in MODELS[kind].model_fields}
    return {name: value for name, value in RULES.items() if name in fields} | dict(settings)


def mean_and_deviation(scores: Sequence[float | None]) -> str:
    """The deviation is the unbiased one, as `torch.std` gives it."""
    known = [score for score in scores if score is not None]
    if len(known) < len(scores):
        return "none"
    return f"{fmean(known):.4f}" + (f" ± {stdev(known):.4f}" if len(known) > 1 else "")


def submission(runs: Sequence[Mapping[str, Any]]) -> str:
    """What OGB's form asks about one model's runs."""
    first, machines = runs[0], sorted({run.get("hardware", "not recorded") for run in runs})
    versions = sorted({run["versions"]["ogb"] for run in runs})
    lines = [
        f"{label_of(first['config'])} on {first['config']['data']}, seeds 0 to {len(runs) - 1}",
        first["data"]["note"],
        f"Test {first['metric']}: {mean_and_deviation([run['test_score'] for run in runs])}",
        f"Validation {first['metric']}: {mean_and_deviation([run['val_score'] for run in runs])}",
        parameter_summary(runs),
        f"Hardware: {'; '.join(machines)}",
        f"Scored by OGB's evaluator, version {', '.join(versions)}",
    ]
    return "\n".join(filter(None, lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", type=str.lower, help="such as ogbn-proteins or ogbg-molhiv")
    parser.add_argument("--root", help="where the data is, or is downloaded to")
    parser.add_argument("--models", help="models or recipes, with commas between")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", help="keep the run folders here")
    parser.add_argument("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    require_known("OGB dataset", arguments.name, NAMES)
    name = NAMES[arguments.name]
    models = (arguments.models or ("ogbg-mol" if name.startswith("ogbg") else name)).split(",")
    settings = within_the_rules(models, parse_settings(arguments.set))
    options = {key: getattr(arguments, key) for key in ("root", "seeds", "device", "out")}
    results = compare(name, models, settings=settings, **options)
    print(*(submission(results[k :: len(models)]) for k in range(len(models))), sep="\n\n")


if __name__ == "__main__":
    with exit_on_error():
        main()
