"""The audit of a dataset's links and nodes, with no labels and no training."""

from dgl_gsl.auditing.datasets import audit_dataset

__all__ = ["audit_dataset"]
