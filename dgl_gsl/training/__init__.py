"""One trainer, and the objectives that tell it how to train each kind of model."""

from dgl_gsl.training.batches import Batch, Batches
from dgl_gsl.training.checkpoints import Checkpoints
from dgl_gsl.training.finish import Finish
from dgl_gsl.training.objectives import ElboObjective, Objective, SupervisedObjective
from dgl_gsl.training.problem import Problem
from dgl_gsl.training.progress import Epoch
from dgl_gsl.training.trainer import Fit, fit
from dgl_gsl.training.validation import Validation

__all__ = [
    "Batch",
    "Batches",
    "Checkpoints",
    "ElboObjective",
    "Epoch",
    "Finish",
    "Fit",
    "Objective",
    "Problem",
    "SupervisedObjective",
    "Validation",
    "fit",
]
