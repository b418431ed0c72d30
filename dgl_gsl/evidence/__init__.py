"""All that is known about a node: its columns, its edges, its position and the labels near it."""

from dgl_gsl.evidence.fitted import Fitted
from dgl_gsl.evidence.gathering import Evidence
from dgl_gsl.evidence.targets import Targets

__all__ = ["Evidence", "Fitted", "Targets"]
