"""One trainer, and the objectives that tell it how to train each kind of model."""

from dgl_gsl.training.objectives import ElboObjective, Objective, Problem, SupervisedObjective
from dgl_gsl.training.trainer import Epoch, Fit, fit
from dgl_gsl.training.validation import Validation

__all__ = [
    "ElboObjective",
    "Epoch",
    "Fit",
    "Objective",
    "Problem",
    "SupervisedObjective",
    "Validation",
    "fit",
]
