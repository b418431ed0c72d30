"""Runs for any device. `python -m tests.on_a_device [NAME ...]` does them on the stand-in."""

import json
import sys
import traceback
from dataclasses import replace
from unittest.mock import patch

from dgl_gsl import accelerate
from dgl_gsl.pipeline import run
from dgl_gsl.training import Problem, trainer

# isort: split
import numpy as np

from tests import stand_in, toy
from tests.data import test_molecules as molecules


def _noisy():
    """With wrong labels and fake links, and large enough for a run to mend both."""
    rng, nodes = np.random.default_rng(0), np.arange(900)
    source, classes = rng.integers(900, size=3000), nodes % 3
    target = (source + 3 * rng.integers(1, 8, size=3000)) % 900
    fakes = np.c_[nodes[-40:].repeat(5), rng.integers(900, size=200)]
    is_wrong = (nodes < 600) & (rng.random(900) < 0.3)
    return toy.write(
        features=np.eye(3, 6)[classes] * 2 + rng.normal(size=(900, 6)),
        labels=(classes + is_wrong) % 3,
        edges=np.sort(np.r_[np.c_[source, target], fakes], axis=1),
        train=nodes < 300,
        val=(nodes >= 300) & (nodes < 600),
        test=nodes >= 600,
    )


_TAGS = np.eye(3)[np.arange(toy.NODES) % 3]
_DATA = {
    "graph": toy.write,
    "weighted": lambda: toy.write(edge_weight=np.linspace(1, 3, 200)),
    "featureless": lambda: toy.write(features=None),
    "tags": lambda: toy.write(labels=_TAGS),
    "number": lambda: toy.write(labels=toy.arrays()["features"][:, 0]),
    "noisy": _noisy,
    "molecules": lambda: molecules.write("hiv"),
}
_RESIDUAL = {"network": "residual"}

# A step on the whole graph must upload nothing, and wait only for its loss.
WHOLE = {
    "difformer": ("graph", "difformer", {"update": "residual", "known_labels": True}),
    "difformer-positions": ("weighted", "difformer", {"update": "none", "positions": 4}),
    "difformer-profiles": ("graph", "difformer", {"update": "none", "profiles": True}),
    "difformer-balanced": ("graph", "difformer", {"consistency": 1.0, "balance": True}),
    "difformer-advanced": ("tags", "difformer", {"update": "none", "kernel": "advanced"}),
    "difformer-featureless": ("featureless", "difformer", {"update": "residual"}),
    "vgcn": ("weighted", "vgcn", {**_RESIDUAL, "known_labels": True}),
    "vgcn-appnp": (
        "graph",
        "vgcn",
        {"network": "pagerank", "propagation_steps": 2, "candidates": 2},
    ),
    "vgcn-tags": ("tags", "vgcn", {"network": "separate", "posterior": "shared"}),
    "vgcn-featureless": ("featureless", "vgcn", _RESIDUAL),
    "mlp": ("graph", "mlp", {}),
}
OTHERS = {
    "vgcn-smooth": ("graph", "vgcn", {"network": "gcn", "posterior": "smooth", "rank": 4}),
    "vgcn-refreshed": ("graph", "vgcn", {**_RESIDUAL, "candidates": 2, "refresh_every": 1}),
    "vgcn-batches": ("weighted", "vgcn", {**_RESIDUAL, "batch_size": 40, "known_labels": True}),
    "difformer-batches": ("weighted", "difformer", {"batch_size": 40, "profiles": True}),
    "difformer-molecules": ("molecules", "difformer", {}),
    "auto": ("graph", "auto", {}),
    "auto-featureless": ("featureless", "auto", {}),
    "auto-noisy": ("noisy", "auto", {}),
    "auto-number": ("number", "auto", {}),
    "mlp-molecules": ("molecules", "mlp", {}),
}
RUNS = WHOLE | OTHERS


def train(name, device, **more):
    data, model, settings = RUNS[name]
    if model == "auto":
        more = {key: more[key] for key in more.keys() & {"epochs", "checkpoint_every"}}
    if model == "vgcn":  # both only save time
        more |= {"prior": "fixed", "prediction_samples": 2}
    options = {"root": "root", "out": f"{name}-{device}", "progress": False, "device": device}
    return run(_DATA[data](), model, settings=settings | more, **options)


def last_step_of(name, device, recording):
    """What `recording` lists for the last step of a short run."""
    steps, step, for_a_step = [], trainer.step, Problem.for_a_step

    def on_one_fold(problem):  # each fold is checked in its first step
        return for_a_step(replace(problem, folds=problem.folds[:1]))

    def recorded(*arguments, **options):
        assert not any(x.is_cpu for x in arguments[0].model.parameters())
        with recording() as traffic:
            steps.append(traffic)
            return step(*arguments, **options)

    with patch.object(trainer, "step", recorded), patch.object(Problem, "for_a_step", on_one_fold):
        train(name, device, epochs=2, hidden=4, layers=2)
    return steps[-1]


if __name__ == "__main__":
    sys.modules["torch_geometric"] = None  # ogb would take seconds to import it
    device, found = stand_in.install(), {}
    with (
        accelerate(False),  # compiling its loops would take longer than the runs
        patch("dgl_gsl.pipeline.steps.train.find_device", lambda name: device),
    ):
        for name in sys.argv[1:] or RUNS:
            try:
                found[name] = last_step_of(name, "cpu", stand_in.recording)
            except Exception:
                found[name] = traceback.format_exc()
    print(json.dumps(found))
