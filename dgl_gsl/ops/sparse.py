"""The two passes over the edges of a DGLGraph, for S weightings at once.

    spmm:   out[i, s] = Σ over edges e = j → i of weight[e, s] x[j, s]
    sddmm:  out[e, s] = x[j, s] · y[i, s]

Shapes: x and y are (N, S, F), and weight is (E, S); an S of 1 is shared by all samples. Without
the axis of samples they are (N, F) and (E,). Time is O(E S F), and nothing of that size is stored.

Both are DGL's kernels. Two things may stand in: the accelerator on the CPU, and torch's kernels on
a device that the installed DGL cannot use.
"""

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu import sparse as accelerated
from dgl_gsl._cpu import takes
from dgl_gsl._cpu.formats import coo_of
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.ops import devices, torch_sparse
from dgl_gsl.ops.pairs import Keys, decode


@eager
def spmm(graph: dgl.DGLGraph, x: Tensor, weight: Tensor | None = None) -> Tensor:
    """The weighted sum of each node's sources. With no `weight`, edges weigh 1.

    >>> graph = dgl.graph(([0, 1], [2, 2]))
    >>> spmm(graph, torch.tensor([[1.0], [10.0], [0.0]]), torch.tensor([2.0, 3.0]))[2]
    tensor([32.])
    """
    has_samples = x.ndim == 3 or (weight is not None and weight.ndim == 2)
    wide = at_least_float32(_with_samples(x))
    if weight is not None:
        weight = (weight if weight.ndim == 2 else weight[:, None]).to(wide)
    with torch.autocast(x.device.type, enabled=False):
        if takes(wide):
            values = wide.new_ones(graph.num_edges(), 1) if weight is None else weight
            out = accelerated.SparseMatrix(coo_of(graph), values).spmm(wide)
        elif devices.dgl_runs_on(x.device):
            out = _dgl_spmm(devices.structure_on(graph, x.device), wide, weight)
        else:
            out = torch_sparse.spmm(graph, wide, weight)
    return (out if has_samples else out[:, 0]).to(x.dtype)


@eager
def sddmm(graph: dgl.DGLGraph, x: Tensor, y: Tensor) -> Tensor:
    """For each edge, the dot product of its source's row of x and its destination's row of y.

    >>> x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> sddmm(dgl.graph(([0], [1])), x, x)
    tensor([11.])
    """
    left = at_least_float32(_with_samples(x))
    right = left if y is x else _with_samples(y).to(left.dtype)
    with torch.autocast(x.device.type, enabled=False):
        if takes(left):
            out = accelerated.sddmm(coo_of(graph), left, right)
        elif devices.dgl_runs_on(x.device):
            on_device = devices.structure_on(graph, x.device)
            samples = max(left.shape[1], right.shape[1])
            both = (side.expand(-1, samples, -1) for side in (left, right))
            out = dgl.ops.u_dot_v(on_device, *both)[..., 0]
        else:
            out = torch_sparse.sddmm(graph, left, right)
    return (out if 3 in (x.ndim, y.ndim) else out[:, 0]).to(x.dtype)


def one_way_graph(keys: Keys, num_nodes: int) -> dgl.DGLGraph:
    """Edge e runs from pair e's lower end to its higher one."""
    return dgl.graph(tuple(map(torch.from_numpy, decode(keys, np.int32))), num_nodes=num_nodes)


@eager
def pair_dots(x: Tensor, keys: Keys) -> Tensor:
    """x[u] · x[v] for each pair; x is (N, F)."""
    return sddmm(one_way_graph(keys, len(x)), x, x)


def _with_samples(x: Tensor) -> Tensor:
    return x if x.ndim == 3 else x[:, None]


def _dgl_spmm(graph: dgl.DGLGraph, x: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return dgl.ops.copy_u_sum(graph, x)
    # In any other shapes, DGL's gradient of the weights stores (E, S, F).
    if weight.shape[1] == 1:
        return dgl.ops.u_mul_e_sum(graph, x.flatten(1), weight).unflatten(1, x.shape[1:])
    return dgl.ops.u_mul_e_sum(graph, x.expand(-1, weight.shape[1], -1), weight[..., None])
