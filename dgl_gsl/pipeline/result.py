"""The content of `result.json`."""

import hashlib
import json
import platform
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import dgl
import psutil

from dgl_gsl import __version__
from dgl_gsl._runtime.hardware import hardware
from dgl_gsl.features.inputs import tells_nodes_apart
from dgl_gsl.pipeline.fingerprints import Fingerprints
from dgl_gsl.pipeline.link_profile import profile_of
from dgl_gsl.pipeline.run_folder import FORMAT_VERSION
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.stored_audit import audit_record


def with_fingerprints(state: State) -> State:
    """Later steps share them, unless one changes the data or the split."""
    dataset, split, known = state.require("dataset"), state.split, state.fingerprints
    if known is not None and known.dataset is dataset and known.split is split:
        return state
    return replace(state, fingerprints=Fingerprints(dataset, split))


def identity(state: State) -> dict[str, Any]:
    """What makes two runs the same: the configuration, the seed, and the data as trained on."""
    fingerprints = with_fingerprints(state).require("fingerprints")
    config = json.loads(json.dumps(dict(state.config)))  # as it reads back from the file
    return {
        "config": config,
        "seed": state.seed,
        "data_fingerprint": fingerprints.of_data,
        "data": {
            "classes": list(fingerprints.dataset.class_names),
            "ids": fingerprints.of_ids,
            "details": fingerprints.of_details,
        },
    }


def short_hash(named: Mapping[str, Any]) -> str:
    """Of a run's `identity`."""
    return hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:8]


def result_record(state: State) -> dict[str, Any]:
    if state.result is not None:
        return dict(state.result)
    state = with_fingerprints(state)
    dataset, split, fit = (state.require(name) for name in ("dataset", "split", "fit"))
    rows, about = "nodes" if dataset.molecules is None else "graphs", _about_the_data(state)
    about["data"] |= {
        "derived_features": dataset.features is None or not tells_nodes_apart(dataset.features),
        "label_rows": not dataset.task.is_exclusive,
        **{f"{part}_{rows}": int(mask.sum()) for part, mask in vars(split).items()},
    }
    return {
        "format_version": FORMAT_VERSION,
        **state.require("scores"),
        **about,
        "chosen": dict(state.chosen),
        "own_repair": state.own_repair is not None,
        "finish": fit.finish.as_record(),
        "task": dataset.task.fitted_to(dataset.labels[split.train]).as_record(),
        "parameters": state.num_parameters,
        "best_epoch": fit.best.epoch,
        "best_epoch_scores": [fit.best.val_score, fit.best.val_log_loss],
        "epochs_run": len(fit.history),
        "resumed_from_epoch": state.resumed_from_epoch,
        **_about_the_process(state),
    }


def audit_result(state: State) -> dict[str, Any]:
    """Of an audit by itself."""
    return {
        "format_version": FORMAT_VERSION,
        "audit": audit_record(state.require("audit"), state.changes),
        **_about_the_data(with_fingerprints(state)),
        **_about_the_process(state),
    }


def _about_the_data(state: State) -> dict[str, Any]:
    dataset, changes, named = state.require("dataset"), state.changes, identity(state)
    return {
        **named,
        "source": state.source,
        "reading": dataset.reading,
        **({"first_reading": True} if state.has_first_reading else {}),
        "notices": list(state.notices),
        "data": {
            **named["data"],
            "graph_fingerprint": state.require("fingerprints").of_graph,
            "features": 0 if dataset.features is None else dataset.features.shape[1],
            "sparse_features": 0 if dataset.sparse_features is None else dataset.num_features,
            "texts": list(dataset.texts),
            "kinds": list(dataset.kind_names),
            "links": profile_of(dataset.links),
            "weight_unit": dataset.strengths and dataset.strengths.unit,
            "note": dataset.note,
            "nodes": dataset.num_nodes,
            "pairs": dataset.graph.num_edges() // 2,
            "pairs_added": 0 if changes is None else len(changes.added),
            "pairs_removed": 0 if changes is None else len(changes.removed),
        },
    }


def _about_the_process(state: State) -> dict[str, Any]:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "ogb")}
    return {
        "seconds": {**state.seconds, "total": sum(state.seconds.values())},
        "peak_memory_mb": peak_memory_mb(),
        "hardware": hardware(state.config.get("device", "cpu")),
        "versions": {
            "python": platform.python_version(),
            "dgl_gsl": __version__,
            "dgl": dgl.__version__,
            **libraries,
        },
    }


def peak_memory_mb() -> int:
    """The most main memory that this process has held so far."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset // 2**20
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 2**20
