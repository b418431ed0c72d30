"""The accelerator: all numba code and hand-written gradients. It defines nothing.

Each part stands in for a definition in `ops` or `nn`, and is tested against it.

sparse passes:      sparse, sparse_loops, formats, streaming, thinning, subgraphs, overlap
linear attention:   key_sums, linear_attention, graph_attention
other dense passes: sigmoid_product, layer_norm, normalize, dropout, linear, nonzeros, blockwise
machinery:          jit, lanes, tiles, fused, buffers
"""

import torch
from torch import Tensor

from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.forks import expect_threads
from dgl_gsl._runtime.switch import is_accelerating


@eager
def takes(*tensors: Tensor | None) -> bool:
    """Whether the accelerator is on, and these are CPU tensors, all float32 or all float64."""
    expect_threads()  # every operation asks here first, whichever way it then goes
    given = [x for x in tensors if x is not None]
    return is_accelerating() and all(
        x.is_cpu and x.dtype == given[0].dtype and x.dtype in (torch.float32, torch.float64)
        for x in given
    )
