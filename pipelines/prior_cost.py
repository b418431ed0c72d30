"""The cost of fitting VGCN's prior, in training steps of a plain three-layer DGL GCN.

python pipelines/prior_cost.py ogbn-arxiv --root data --corrupt add:1.0
"""

import argparse
from itertools import pairwise
from statistics import median
from time import perf_counter

from dgl_gsl.errors import exit_on_error
from dgl_gsl.ops.features import input_features
from dgl_gsl.pipeline import Corrupt, Load, State
from dgl_gsl.pipeline.result import peak_memory_mb
from dgl_gsl.structure import fit_prior

# isort: split
import dgl
import torch


def gcn_step_seconds(state: State, feat: torch.Tensor) -> float:
    data, train = state.dataset, state.split.train
    graph, widths = dgl.add_self_loop(data.graph), [feat.shape[1], 64, 64, data.num_classes]
    layers = torch.nn.ModuleList(dgl.nn.GraphConv(*sides) for sides in pairwise(widths))
    optimizer, times = torch.optim.Adam(layers.parameters()), []
    for _ in range(12):
        started, h = perf_counter(), feat
        for layer in layers[:-1]:
            h = layer(graph, h).relu()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            layers[-1](graph, h)[train], data.labels[train]
        ).backward()
        optimizer.step()
        times.append(perf_counter() - started)
    return median(times[2:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--root")
    parser.add_argument("--corrupt", default="add:1.0")
    arguments = parser.parse_args()

    state = Corrupt(arguments.corrupt)(Load(arguments.data, arguments.root)())
    data, split = state.dataset, state.split
    started = perf_counter()
    fit_prior(data.graph, data.features, data.labels, split.train, split.val)
    seconds, peak = perf_counter() - started, peak_memory_mb()
    step = gcn_step_seconds(state, input_features(data.features, data.graph))
    print(f"The fit: {seconds:.1f} s, with a peak of {peak:,} MB in the process")
    print(f"A GCN step: {step:.3f} s, so the fit costs {seconds / step:.0f} steps")


if __name__ == "__main__":
    with exit_on_error():
        main()
