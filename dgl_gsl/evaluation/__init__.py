"""Scores for predicted probabilities."""

from dgl_gsl.evaluation.metrics import METRICS, log_loss, ogb_score

__all__ = ["METRICS", "log_loss", "ogb_score"]
