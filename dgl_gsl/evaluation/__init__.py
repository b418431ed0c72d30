"""Scores for predicted probabilities, and for the edge audit."""

from dgl_gsl.evaluation.diagnosis import diagnostics
from dgl_gsl.evaluation.edge_scores import score_audit
from dgl_gsl.evaluation.intervals import interval, share_interval
from dgl_gsl.evaluation.metrics import METRICS, calibration_error, is_error, log_loss, ogb_score

__all__ = [
    "METRICS",
    "calibration_error",
    "diagnostics",
    "interval",
    "is_error",
    "log_loss",
    "ogb_score",
    "score_audit",
    "share_interval",
]
