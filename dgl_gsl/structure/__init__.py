"""VGCN's distribution over graphs: the prior, the support, the posteriors, samples and the KL."""

from dgl_gsl.structure.distribution import EdgeDistribution
from dgl_gsl.structure.prior import EdgePrior

__all__ = ["EdgeDistribution", "EdgePrior"]
