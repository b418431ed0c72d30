"""The computation of the audit. `stage.py` runs it."""

from dgl_gsl.repair.auditor.context import Context, Trait
from dgl_gsl.repair.auditor.stage import Auditor

__all__ = ["Auditor", "Context", "Trait"]
