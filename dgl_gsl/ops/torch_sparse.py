"""`spmm` and `sddmm` on torch's CSR kernels, for a device that the installed DGL cannot use.

S samples are one matrix, whose row (i, s) has the columns (j, s), so each pass is one kernel. Each
pass is the other's gradient. torch's own gradients would sort the entries again in every step.
"""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import dgl
import torch
from torch import Tensor

from dgl_gsl._runtime.memo import once_per_graph

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)", module=__name__)

_MOST_IN_INT32 = 2**31 - 1


def spmm(graph: dgl.DGLGraph, x: Tensor, weight: Tensor | None) -> Tensor:
    """x is (N, S or 1, F), and `weight` (E, S or 1)."""
    samples = 1 if weight is None else weight.shape[1]
    x = x.expand(-1, max(samples, x.shape[1]), -1)
    rows = x.flatten(1) if samples == 1 else x.flatten(0, 1)
    values = x.new_ones(graph.num_edges()) if weight is None else weight.flatten()
    out = _Spmm.apply(_pattern_of(graph, x.device, samples), False, values, rows)
    return out.view(graph.num_dst_nodes(), *x.shape[1:])


def sddmm(graph: dgl.DGLGraph, x: Tensor, y: Tensor) -> Tensor:
    """x and y are (N, S or 1, F)."""
    samples = max(x.shape[1], y.shape[1])
    x, y = (side.expand(-1, samples, -1).flatten(0, 1) for side in (x, y))
    return _Sddmm.apply(_pattern_of(graph, x.device, samples), x, y).view(-1, samples)


class _CSR(NamedTuple):
    indptr: Tensor
    indices: Tensor
    entries: Tensor  # which entry each of the `indices` is
    shape: tuple[int, int]


class _Pattern:
    """Entry e S + s joins source (j, s) to destination (i, s), for the edge e = j → i."""

    def __init__(self, graph: dgl.DGLGraph, device: torch.device, samples: int) -> None:
        self.ends, self.samples = _edges(graph, device), samples
        self.counts = samples * graph.num_src_nodes(), samples * graph.num_dst_nodes()
        is_small = max(samples * graph.num_edges(), *self.counts) < _MOST_IN_INT32
        self.idtype = torch.int32 if is_small else torch.int64
        # cuSPARSE refuses more entries than cells, which only repeated edges can bring.
        self.suits_csr = 0 < graph.num_edges() <= graph.num_src_nodes() * graph.num_dst_nodes()

    def ids(self, end: int) -> Tensor:
        """For each entry, its source (0) or its destination (1)."""
        ids = self.ends[end].to(self.idtype)
        each = torch.arange(self.samples, dtype=self.idtype, device=ids.device)
        return (self.samples * ids[:, None] + each).flatten()

    @cached_property
    def incoming(self) -> _CSR:
        return self._compressed(1, 0)

    @cached_property
    def outgoing(self) -> _CSR:
        return self._compressed(0, 1)

    @torch.inference_mode(False)
    def _compressed(self, row_end: int, column_end: int) -> _CSR:
        rows, order = self.ids(row_end).sort(stable=True)
        shape = self.counts[row_end], self.counts[column_end]
        starts = torch.arange(shape[0] + 1, dtype=self.idtype, device=rows.device)
        indptr = torch.searchsorted(rows, starts, out_int32=self.idtype == torch.int32)
        return _CSR(indptr, self.ids(column_end)[order], order.to(self.idtype), shape)


_pattern_of = once_per_graph(_Pattern)


@once_per_graph
def _edges(graph: dgl.DGLGraph, device: torch.device) -> tuple[Tensor, ...]:
    return tuple(ids.to(device) for ids in graph.edges())


class _Spmm(torch.autograd.Function):
    """A x, or Aᵀ x if `transposed`."""

    @staticmethod
    def forward(ctx: Any, pattern: _Pattern, transposed: bool, values: Tensor, x: Tensor) -> Tensor:
        ctx.pattern, ctx.transposed = pattern, transposed
        ctx.save_for_backward(values, x if ctx.needs_input_grad[2] else None)
        if pattern.suits_csr:
            csr = pattern.outgoing if transposed else pattern.incoming
            return _product(csr, values.index_select(0, csr.entries), x.contiguous())
        source, target = (1, 0) if transposed else (0, 1)
        terms = values[:, None] * x[pattern.ids(source)]
        out = x.new_zeros(pattern.counts[target], x.shape[1])
        return out.index_add_(0, pattern.ids(target), terms)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (values, x), grad = ctx.saved_tensors, grad.contiguous()
        of_values = of_x = None
        if ctx.needs_input_grad[2]:
            of_values = _Sddmm.apply(ctx.pattern, *((grad, x) if ctx.transposed else (x, grad)))
        if ctx.needs_input_grad[3]:
            of_x = _Spmm.apply(ctx.pattern, not ctx.transposed, values, grad)
        return None, None, of_values, of_x


class _Sddmm(torch.autograd.Function):
    """For each entry, its source's row of x times its destination's row of y."""

    @staticmethod
    def forward(ctx: Any, pattern: _Pattern, x: Tensor, y: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(x, y)
        if not pattern.suits_csr or x.shape[1] == 1:
            return (x[pattern.ids(0)] * y[pattern.ids(1)]).sum(dim=1)
        csr = pattern.incoming
        dots = _sampled_product(csr, y.contiguous(), x.contiguous())
        return torch.empty_like(dots).index_put_((csr.entries,), dots)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, y), (_, needs_x, needs_y) = ctx.saved_tensors, ctx.needs_input_grad
        of_x = _Spmm.apply(ctx.pattern, True, grad, y) if needs_x else None
        return None, of_x, _Spmm.apply(ctx.pattern, False, grad, x) if needs_y else None


def _product(csr: _CSR, values: Tensor, x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return _matrix(csr, values) @ x


def _sampled_product(csr: _CSR, left: Tensor, right: Tensor) -> Tensor:
    """left rightᵀ at the entries, in their order in `csr`."""
    zeros = _matrix(csr, left.new_zeros(len(csr.indices)))
    return torch.sparse.sampled_addmm(zeros, left, right.T, beta=0.0).values()


def _matrix(csr: _CSR, values: Tensor) -> Tensor:
    return torch.sparse_csr_tensor(
        csr.indptr, csr.indices, values, csr.shape, check_invariants=False
    )
