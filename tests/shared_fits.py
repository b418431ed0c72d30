"""Hundreds of runs fit the prior on the same few graphs, so each distinct fit is made once.

Tests that call `fit_prior` themselves always get a fresh fit.
"""

import sys
from copy import deepcopy
from functools import wraps

import dgl
import joblib
import torch

from dgl_gsl._runtime.switch import is_accelerating


def once_per_input(fit):
    known = {}

    @wraps(fit)
    def recall(*arguments, **options):
        key = joblib.hash(_contents([arguments, sorted(options.items()), _circumstances()]))
        if key not in known:
            known[key] = fit(*arguments, **options)
        return deepcopy(known[key])

    return recall


def _circumstances():
    """With the fit's constants, since tests lower them to reach the code for large graphs."""
    modules = [sys.modules[name] for name in sorted(sys.modules) if "dgl_gsl.repair." in name]
    constants = [
        repr(x) for module in modules for name, x in vars(module).items() if name.isupper()
    ]
    return is_accelerating(), str(torch.get_default_dtype()), constants


def _contents(x):
    if isinstance(x, dgl.DGLGraph):
        return x.num_nodes(), _contents(x.edges())
    if isinstance(x, torch.Tensor):
        return x.numpy(force=True)
    return [_contents(part) for part in x] if isinstance(x, list | tuple) else x
