"""Classify nodes from the graph and the training labels alone, beside label propagation.

python pipelines/without_features.py ogbn-arxiv --root data --models difformer --factors 0,1

The data's features are thrown away, so on a folder with stand-in features the result is real.
"""

import argparse
from dataclasses import replace

from dgl_gsl.errors import exit_on_error
from dgl_gsl.pipeline import Corrupt, Evaluate, Load, Pipeline, State, Train
from dgl_gsl.pipeline.config import parse_settings
from dgl_gsl.report.tables import markdown_table, summary

# isort: split
import dgl
import torch

BASELINE = "label propagation"


def drop_features(state: State) -> State:
    return replace(state, dataset=replace(state.dataset, features=None, note=None))


def label_propagation(state: State) -> float:
    """The test accuracy of the variant that is best on validation."""
    data, split = state.dataset, state.split
    known = torch.nn.functional.one_hot(data.labels.clamp(min=0)).float() * split.train[:, None]

    def hits(alpha: float, reset: bool) -> torch.Tensor:
        spread = dgl.nn.LabelPropagation(50, alpha, reset=reset)
        return (spread(data.graph, known, split.train).argmax(dim=1) == data.labels).float()

    variants = (hits(alpha, reset) for alpha in (0.5, 0.9, 0.99) for reset in (False, True))
    return float(max(variants, key=lambda hit: hit[split.val].mean())[split.test].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--root")
    parser.add_argument("--models", default="difformer,vgcn", help="models or recipes")
    parser.add_argument("--factors", default="0,1", help="fake edges for each real one")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    load, levels = Load(arguments.data, arguments.root), Corrupt.sweep(f"add:{arguments.factors}")
    settings = parse_settings(arguments.set)
    trains = {name: Train(name, **settings) for name in arguments.models.split(",")}
    scores = {name: {level: [] for level in levels} for name in (BASELINE, *trains)}
    for level in levels:
        for seed in range(arguments.seeds):
            state = Pipeline(load, drop_features, level)(State(seed))
            scores[BASELINE][level].append(label_propagation(state))
            for name, train in trains.items():
                scores[name][level].append(Pipeline(train, Evaluate())(state).test_score)
    rows = [[name, *map(summary, by_level.values())] for name, by_level in scores.items()]
    print(markdown_table(["model", *map(str, levels)], rows))


if __name__ == "__main__":
    with exit_on_error():
        main()
