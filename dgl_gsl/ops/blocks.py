"""Graph convolution on one of DGL's sampled blocks, whose destinations are its first sources.

A block hides the degrees that Â needs. With `srcdata["degree"]`, each node's number of edges from
other nodes in the whole graph, the result is Â's on a full neighbourhood, and an unbiased estimate
of it on a uniformly sampled one. Without it, every neighbour is taken to have its destination's
degree, which gives the mean over the node and its sampled neighbours.
"""

import dgl
import torch
from torch import Tensor

from dgl_gsl._cpu.formats import COO
from dgl_gsl.ops.sparse import SparseMatrix


def block_matrix(block: dgl.DGLGraph, like: Tensor) -> SparseMatrix:
    """The destinations' rows of Â. The block's own self-loops stand for those of I."""
    source, target = (ids.to(like.device, torch.int64) for ids in block.edges())
    count, is_loop = block.num_dst_nodes(), source == target
    source, target = source[~is_loop], target[~is_loop]
    own = torch.arange(count, device=like.device)
    sampled = target.bincount(minlength=count).to(like.dtype)
    if "degree" in block.srcdata:
        degree = block.srcdata["degree"].flatten().to(like)
        scale, each_stands_for = (degree + 1).rsqrt(), degree[:count] / sampled.clamp(min=1)
        values = [(scale[:count] * each_stands_for)[target] * scale[source], scale[:count] ** 2]
    else:
        share = (sampled + 1).reciprocal()
        values = [share[target], share]
    shape = count, block.num_src_nodes()
    pattern = COO(torch.cat([target, own]), torch.cat([source, own]), shape)
    return SparseMatrix(pattern, torch.cat(values)[:, None])
