"""Time and peak memory. Each run has a process of its own, so that the peak is its own."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from statistics import median
from time import perf_counter

from dgl_gsl.features.inputs import input_features
from dgl_gsl.pipeline import State
from dgl_gsl.pipeline.result import peak_memory_mb
from dgl_gsl.repair import fit_prior
from pipelines.experiments.command_line import command_result
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.store import Row

# isort: split
import dgl
import torch


def whole_command(run: Run, folders: Folders) -> Row:
    """`dgl-gsl run`. Its first progress bar gives the time of the first network's epochs."""
    result, progress = command_result(run, folders)
    hours, minutes, seconds = map(int, re.search(r"(\d+):(\d\d):(\d\d)", progress).groups())
    return {
        "validation": result["val_score"],
        "test": result["test_score"],
        "epochs": result["epochs_run"],
        "batch_size": result["chosen"].get("batch_size"),
        "load_seconds": result["seconds"]["load"],
        "epochs_seconds": 3600 * hours + 60 * minutes + seconds,
        "gigabytes": _gigabytes(result["peak_memory_mb"]),
        "note": result["data"]["note"],
    }


def prior_cost(run: Run, folders: Folders) -> Row:
    """Fitting VGCN's prior, also in training steps of a plain three-layer DGL GCN."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        return worker.submit(_prior_cost, run, folders).result()


def _prior_cost(run: Run, folders: Folders) -> Row:
    state = run.load(folders)
    data, split = state.dataset, state.split
    started = perf_counter()
    fit_prior(data.graph, data.features, data.labels, split.train, split.val, context=None)
    seconds, peak = perf_counter() - started, _gigabytes(peak_memory_mb())
    steps = seconds / _gcn_step_seconds(state, input_features(data.features, data.graph))
    return {"fit_seconds": seconds, "gigabytes": peak, "gcn_steps": steps, "note": data.note}


def _gigabytes(mebibytes: int) -> float:
    return mebibytes * 2**20 / 1e9


def _gcn_step_seconds(state: State, feat: torch.Tensor) -> float:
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
