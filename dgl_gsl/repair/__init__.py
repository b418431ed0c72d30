"""The prior that is fitted to a graph, and the audit of its edges."""

from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.fitted_prior import FittedPrior
from dgl_gsl.repair.fitting import fit_prior

__all__ = ["EdgeAudit", "FittedPrior", "fit_prior"]
