"""Graph convolution from sources to other destinations: on a sampled block, or between two types.

A block's destinations are its first sources, and it hides the degrees that Â needs. With
`srcdata["degree"]`, each node's number of edges from other nodes in the whole graph, the result is
Â's on a full neighbourhood, and an unbiased estimate of it on a uniformly sampled one. Without it,
the result is the weighted mean over the node and its sampled neighbours.

With edge weights, `srcdata["weighted_degree"]` holds those edges' total weight. Where it is absent,
they are taken to weigh on average what the node's edges in the block do.

Between two types of node there are no self-loops, and the result is the neighbours' weighted mean.
"""

import dgl
import torch
from torch import Tensor

from dgl_gsl._runtime.checks import joins_two_types
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.ops.propagation import Adjacency, edges_for, lacks_self_loop, with_self_loops
from dgl_gsl.ops.sparse import sddmm


class _BlockAdjacency(Adjacency):
    """`whole_degree` is D̃ of each source in the whole graph, if that is known."""

    def __init__(
        self, block: dgl.DGLGraph, weight: Tensor, loops: Tensor, whole_degree: Tensor | None = None
    ) -> None:
        super().__init__(edges_for(block, weight), weight[:, None], loops[:, None])
        self._whole_degree = whole_degree

    def scales(self) -> tuple[Tensor, Tensor]:
        if self._whole_degree is None:
            return self.inverse_root_degree.square(), self.loops.new_ones(self.shape[1], 1, 1)
        scale = torch.where(self._whole_degree > 0, self._whole_degree, 1).rsqrt()[:, None, None]
        return scale[: self.shape[0]], scale


@eager
def block_adjacency(block: dgl.DGLGraph, weight: Tensor | None, like: Tensor) -> Adjacency:
    """The destinations' rows of Ã, for a `weight` (E,) or None. `like` gives dtype and device."""
    like, count = at_least_float32(like.new_empty(0)), block.num_dst_nodes()
    weight = like.new_ones(block.num_edges()) if weight is None else weight.flatten().to(like)
    if joins_two_types(block):
        return _BlockAdjacency(block, weight, like.new_zeros(0))
    loops = lacks_self_loop(block).to(like)
    if "degree" not in block.srcdata:
        return _BlockAdjacency(block, weight, loops)

    def by_node(ends: Tensor, values: Tensor) -> Tensor:
        return like.new_zeros(block.num_src_nodes()).index_add(0, ends, values)

    source, target = (ids.to(like.device, torch.int64) for ids in block.edges())
    is_link, degree = (source != target).to(like), block.srcdata["degree"].flatten().to(like)
    sampled = by_node(target, is_link)
    if "weighted_degree" in block.srcdata:
        of_links = block.srcdata["weighted_degree"].flatten().to(like)
    else:
        incoming, outgoing = (
            by_node(ends, weight * is_link) / by_node(ends, is_link).clamp(min=1)
            for ends in (target, source)
        )
        of_links = degree * torch.where(sampled > 0, incoming, outgoing)
    unseen_loops = torch.cat([loops, like.new_ones(len(degree) - count)])
    whole_degree = of_links + unseen_loops + by_node(target, weight * (1 - is_link))
    each_stands_for = torch.where(is_link > 0, (degree / sampled.clamp(min=1))[target], 1)
    return _BlockAdjacency(block, weight * each_stands_for, loops, whole_degree)


@eager
def normalised_block(
    block: dgl.DGLGraph, weight: Tensor | None, like: Tensor
) -> tuple[dgl.DGLGraph, Tensor]:
    """The same rows of Â as a block with self-loops and its weights, for DGL's own layers."""
    adjacency = block_adjacency(block, weight, like)
    looped, weight = with_self_loops(block, adjacency.weight)
    left, right = adjacency.scales()
    assert weight is not None
    return looped, (weight * sddmm(looped, right, left))[:, 0]
