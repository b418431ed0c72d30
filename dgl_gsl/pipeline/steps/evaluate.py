"""The step that scores the predictions. No other step of a run reads the test labels."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.evaluation import METRICS, diagnostics, ogb_score, score_audit
from dgl_gsl.pipeline.state import State


class Evaluate:
    """Fills `state.scores`. A part of the split with no labelled node has the score None."""

    def __call__(self, state: State) -> State:
        dataset, split = state.require("dataset"), state.require("split")
        val, test = (_score(dataset, state.probabilities, mask) for mask in (split.val, split.test))
        scores = {
            "metric": dataset.metric,
            "evaluator": "ogb" if dataset.ogb_name else "dgl_gsl",
            "val_score": val.get(dataset.metric),
            "test_score": test.get(dataset.metric),
            "val": val,
            "test": test,
        }
        if state.audit is not None:
            truth = {} if state.changes is None else score_audit(state.audit, state.changes)
            scores["audit"] = {"estimated_fake_share": state.audit.fake_share, **truth}
        return replace(state, scores=scores)


def _score(dataset: Dataset, probabilities: Tensor, mask: Tensor) -> dict[str, Any]:
    if not mask.any():
        return {}
    compared = probabilities[mask], dataset.labels[mask]
    names = dataset.task.reported_metrics
    scores: dict[str, Any] = {
        name: METRICS[name](*compared) for name in dict.fromkeys([*names, dataset.metric])
    }
    if dataset.ogb_name and scores[dataset.metric] is not None:
        scores[dataset.metric] = ogb_score(dataset.ogb_name, *compared)
    return scores | diagnostics(dataset.task, *compared, dataset.class_names)
