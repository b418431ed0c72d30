"""Checks a user's kernel once, since a faulty one would train in silence on wrong attention."""

from itertools import chain

import torch

from dgl_gsl.errors import SettingError
from dgl_gsl.nn.modes import evaluating
from dgl_gsl.ops.kernels import Kernel

_ROUNDING = 1e-6


@torch.no_grad()
def check_kernel(kernel: Kernel) -> None:
    own = (x for x in chain(kernel.parameters(), kernel.buffers()) if x.is_floating_point())
    dots = torch.linspace(-1, 1, 64).view(1, 2, -1).to(next(own, torch.empty(0)))
    if dots.is_meta:
        return
    try:
        with evaluating(kernel):
            weights, of_some = kernel.weights(dots), kernel.weights(dots[..., ::2])
    except NotImplementedError:
        raise
    except RuntimeError:  # it may hold tensors of another type or device
        return
    if weights.shape != dots.shape:
        fault = "changes its input's shape. Return one weight for each dot product"
    elif not weights.isfinite().all():
        fault = "is not finite on [-1, 1]. Scale it down, as in (scale * (dots - 1)).exp()"
    elif weights.min() < -_ROUNDING * weights.abs().max():
        fault = "is negative somewhere on [-1, 1], so rows could sum to 0. Shift or clamp it"
    elif not torch.allclose(weights[..., ::2], of_some, rtol=1e-2):
        fault = "must act entry by entry. The layer normalises the rows, so softmax is dots.exp()"
    else:
        return
    raise SettingError(f"{type(kernel).__name__}.weights {fault}.")
