"""Propagation for inference on graphs of any size, a batch of rows at a time and without gradients.

The results are those of `ops.propagation`. Beside its input and output, a pass stores one batch of
edge weights, where a `SparseMatrix` stores several copies of them all.
"""

from dataclasses import replace
from functools import cached_property

import dgl
import torch
from torch import Tensor

from dgl_gsl._cpu.buffers import buffer_like, output_buffer
from dgl_gsl._cpu.formats import CSR
from dgl_gsl._runtime.memo import once_per_graph
from dgl_gsl.ops.propagation import Adjacency, lacks_self_loop
from dgl_gsl.ops.sparse import sum_rows


class StreamedAdjacency(Adjacency):
    """A has the entries of `rows`, with `weights` (E, S) or ones. `loops` (N,) is Ã's part of I."""

    def __init__(self, rows: CSR, weights: Tensor | None, loops: Tensor, batch_size: int) -> None:
        self._rows, self._weights, self._batch_size = rows, weights, batch_size
        self._loops = loops[:, None, None]

    @cached_property
    def degree(self) -> Tensor:
        return self.multiply(torch.ones_like(self._loops))

    def multiply(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        ones = torch.ones_like(self._loops)
        return self._pass(x, ones, None, self._loops, plus)

    def propagate(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        scale = self.inverse_root_degree
        return self._pass(x, scale, scale, self._loops * scale, plus)

    def neighbour_mean(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        scale = (self.degree - 1).clamp(min=1).reciprocal()
        return self._pass(x, scale, None, self._loops - 1, plus)

    def pagerank(self, x: Tensor, steps: int, teleport: float) -> Tensor:
        scale, z = self.inverse_root_degree, x
        for _ in range(steps):
            z = self._pass(z, (1 - teleport) * scale, scale, self._loops * scale, x, teleport)
        return z

    def _pass(
        self,
        x: Tensor,
        left: Tensor,
        right: Tensor | None,
        own: Tensor,
        plus: Tensor | None,
        share: float = 1.0,
    ) -> Tensor:
        """left (A (right x) + own x) + share · plus."""
        dtype, x = x.dtype, x.to(self._loops.dtype)
        if not x.is_contiguous():
            x = buffer_like(x).copy_(x)
        samples = max(x.shape[1], 1 if self._weights is None else self._weights.shape[1])
        out = output_buffer((len(x), samples, x.shape[2]), x.dtype)
        for first in range(0, len(x), self._batch_size):
            batch = slice(first, first + self._batch_size)
            part = self._rows.part(first, first + self._batch_size)
            values = self._values(part, right)
            out[batch] = sum_rows(part, values, x, own[batch] * x[batch], samples).mul_(left[batch])
            if plus is not None:
                out[batch].add_(plus[batch], alpha=share)
        return out.to(dtype)

    def _values(self, part: CSR, right: Tensor | None) -> Tensor:
        weights = None if self._weights is None else part.take(self._weights)
        if right is None:
            return self._loops.new_ones(len(part.columns), 1) if weights is None else weights
        scales = replace(part, entries=part.columns).take(right[:, :, 0])
        return scales if weights is None else scales.mul_(weights)


class StreamedPairs:
    """Stands in for a `PairGraph`. `rows` lists each pair from both its ends."""

    def __init__(self, rows: CSR, batch_size: int) -> None:
        self._rows, self._batch_size = rows, batch_size

    def adjacency(self, pair_weights: Tensor) -> Adjacency:
        loops = pair_weights.new_ones(len(self._rows.starts) - 1)
        weights = pair_weights if pair_weights.ndim == 2 else pair_weights[:, None]
        return StreamedAdjacency(self._rows, weights, loops, self._batch_size)


def streamed_adjacency_of(
    graph: dgl.DGLGraph, weight: Tensor | None, like: Tensor, batch_size: int
) -> Adjacency:
    loops = lacks_self_loop(graph).cpu().to(torch.promote_types(like.dtype, torch.float32))
    weight = None if weight is None else weight.reshape(-1, 1).to(loops)
    return StreamedAdjacency(rows_of(graph), weight, loops, batch_size)


@once_per_graph
def rows_of(graph: dgl.DGLGraph) -> CSR:
    """Each node's incoming edges, in DGL's own compressed form."""
    starts, columns, entries = (x.cpu() for x in graph.adj_tensors("csc"))
    # No ids is DGL's way to say that the edges are in order already.
    entries = entries if len(entries) else torch.arange(len(columns), dtype=columns.dtype)
    return CSR(starts.long(), columns, entries)
