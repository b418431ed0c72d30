"""Beliefs about edges: the prior, the support, the posteriors, their samples and their KL."""

from dgl_gsl.structure.distribution import EdgeDistribution
from dgl_gsl.structure.prior import EdgePrior

__all__ = ["EdgeDistribution", "EdgePrior"]
