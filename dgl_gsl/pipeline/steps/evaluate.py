"""The step that scores the predictions. No other step of a run reads the test labels."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.evaluation import (
    METRICS,
    diagnostics,
    interval,
    ogb_score,
    share_interval,
)
from dgl_gsl.evaluation.diagnosis import coverage
from dgl_gsl.evaluation.metrics import OF_DECISIONS
from dgl_gsl.evaluation.ranking import found_in_tops
from dgl_gsl.pipeline.ranking import Ranked
from dgl_gsl.pipeline.state import State
from dgl_gsl.pipeline.stored_audit import audit_record
from dgl_gsl.training import Fit


class Evaluate:
    """Fills `state.scores`. A part of the split with no labelled node has the score None."""

    def __call__(self, state: State) -> State:
        dataset, split = state.require("dataset"), state.require("split")
        fit = state.require("fit")
        if (ranked := Ranked.of_data(dataset, split)) is not None:  # it changes only training nodes
            fit = replace(fit, probabilities=ranked.levelled(fit.probabilities, dataset.graph))
        val, test = (_score(dataset, fit, mask) for mask in (split.val, split.test))
        scores = {
            "metric": dataset.metric,
            "evaluator": "ogb" if dataset.ogb_name else "dgl_gsl",
            "val_score": val.get(dataset.metric),
            "test_score": test.get(dataset.metric),
            "test_interval": test.get("intervals", {}).get(dataset.metric),
            "val": val,
            "test": test,
        }
        if state.audit is not None:
            scores["audit"] = audit_record(state.audit, state.changes)
        return replace(state, fit=fit, scores=scores)


def _score(dataset: Dataset, fit: Fit, mask: Tensor) -> dict[str, Any]:
    if not mask.any():
        return {}
    predictions, labels = fit.probabilities[mask], dataset.labels[mask]
    votes, names = fit.finish.votes(predictions), (*dataset.task.reported_metrics, dataset.metric)
    scored = {name: votes if name in OF_DECISIONS else predictions for name in names}
    scores: dict[str, Any] = {name: METRICS[name](x, labels) for name, x in scored.items()}
    if dataset.ogb_name and scores[dataset.metric] is not None:
        scores[dataset.metric] = ogb_score(dataset.ogb_name, scored[dataset.metric], labels)
    intervals = {
        name: interval(name, score, scored[name], labels)
        for name, score in scores.items()
        if score is not None
    }
    if (ends := fit.finish.interval(predictions)) is not None:
        scores |= coverage(*ends, labels[:, 0])
        if (share := scores["coverage"]) is not None:
            intervals["coverage"] = share_interval(round(share * len(labels)), len(labels))
    if dataset.only_positives:
        count = int(labels.sum())
        for name, share in found_in_tops(predictions, labels).items():
            scores[name], intervals[name] = share, share_interval(round(share * count), count)
    scores["intervals"] = intervals
    return scores | diagnostics(dataset.task, predictions, labels, dataset.class_names, votes)
