"""The step that scores the predictions. No other step of a run reads the test labels."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from dgl_gsl.data import Dataset
from dgl_gsl.evaluation import METRICS, calibration_error, log_loss, ogb_score, score_audit
from dgl_gsl.evaluation.metrics import confusion, reliability
from dgl_gsl.pipeline.state import State
from dgl_gsl.tasks import Categorical

_MOST_CLASSES_CONFUSED = 20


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
    if not isinstance(dataset.task, Categorical):
        return scores
    return {
        **scores,
        "log_loss": log_loss(*compared),
        "calibration_error": calibration_error(*compared),
        "reliability": reliability(*compared, bins=10).tolist(),
        **(
            {}
            if not dataset.task.is_exclusive
            else _by_class(confusion(*compared), dataset.class_names)
        ),
    }


def _by_class(matrix: Tensor, names: tuple[str, ...]) -> dict[str, Any]:
    """A share of nothing is None."""
    columns = matrix.diag().tolist(), matrix.sum(dim=0).tolist(), matrix.sum(dim=1).tolist()
    by_class = {
        name: {
            "precision": hits / said if said else None,
            "recall": hits / count if count else None,
            "count": count,
        }
        for name, hits, said, count in zip(names, *columns, strict=True)
    }
    return {"by_class": by_class} | (
        {"confusion": matrix.tolist()} if len(names) <= _MOST_CLASSES_CONFUSED else {}
    )
