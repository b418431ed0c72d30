"""Unordered pairs as one DGLGraph, for many different weightings."""

from collections.abc import Callable
from dataclasses import dataclass

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu import takes
from dgl_gsl._cpu.formats import COO, csr_of
from dgl_gsl._cpu.streaming import RowBatches
from dgl_gsl._cpu.subgraphs import pairs_among
from dgl_gsl._cpu.thinning import thinned
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import once_per_array
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.ops.pairs import Keys, decode, encode, graph_of
from dgl_gsl.ops.propagation import Adjacency, Edges, adjacency_of
from dgl_gsl.ops.subgraphs import most_visited


@dataclass(frozen=True, eq=False)
class PairGraph:
    """Each form of it is built on first use, and lives as long as the `keys`, which never change.

    The accelerator holds each pair once, and so has no need of the DGLGraph. `adjacency_of`
    explains `batch_size`.
    """

    keys: Keys
    num_nodes: int
    idtype: torch.dtype = torch.int64
    batch_size: int | None = None

    @property
    def graph(self) -> dgl.DGLGraph:
        """Both directions of each pair, and then a self-loop for each node."""
        return _graph(self.keys, self.num_nodes, self.idtype)

    def edge_weight(self, pair_weights: Tensor) -> Tensor:
        """From (P,) or (P, S) to the edges of `graph`. Self-loops weigh 1."""
        loops = pair_weights.new_ones(self.num_nodes, *pair_weights.shape[1:])
        return torch.cat([pair_weights, pair_weights, loops])

    @eager
    def weighted(self, pair_weights: Tensor) -> tuple[Edges, Tensor]:
        """`graph` and its `edge_weight`, or what the accelerator has for them, for `adjacency_of`.

        A pair that weighs 0 in every sample may get no gradient.
        """
        weights = at_least_float32(
            pair_weights if pair_weights.ndim == 2 else pair_weights[:, None]
        )
        if not takes(weights):
            return self.graph, self.edge_weight(weights)
        if self.batch_size is not None:
            return RowBatches(_csr(self.keys, self.num_nodes), self.batch_size), weights
        return thinned(_coo(self.keys, self.num_nodes), weights)

    def adjacency(self, pair_weights: Tensor) -> Adjacency:
        return adjacency_of(*self.weighted(pair_weights), like=pair_weights)

    @eager
    def among(self, nodes: Tensor) -> tuple["PairGraph", Tensor]:
        """The subgraph of distinct int64 `nodes`, and the indices of its pairs in `keys`."""
        if takes():
            high, low, chosen = pairs_among(_csr(self.keys, self.num_nodes), nodes)
        else:
            subgraph = self.graph.subgraph(nodes.to(self.idtype))
            is_first_direction = subgraph.edata[dgl.EID] < len(self.keys)
            high, low, chosen = (
                ids[is_first_direction].long()
                for ids in (*subgraph.edges(), subgraph.edata[dgl.EID])
            )
        return PairGraph(encode(low, high), len(nodes), self.idtype), chosen

    def halo_of(self, weight_of: Callable[[Tensor], Tensor], nodes: Tensor, most: int) -> Tensor:
        """As in `ops.subgraphs`. `weight_of` takes indices in `keys`."""
        if takes():
            return most_visited(_csr(self.keys, self.num_nodes), weight_of, nodes, most)
        pairs = len(self.keys)

        def of_edges(ids: Tensor) -> Tensor:
            is_link, weights = ids < 2 * pairs, torch.zeros(len(ids))
            return weights.masked_scatter_(is_link, weight_of(ids[is_link] % max(pairs, 1)).float())

        return most_visited(csr_of(self.graph), of_edges, nodes, most)

    def neighbour_lists(self) -> tuple[np.ndarray, np.ndarray]:
        """CSR's `indptr` and `indices`. Each node's neighbours come in the order of the keys."""
        if takes():
            csr = _csr(self.keys, self.num_nodes)
            return csr.indptr.numpy(), csr.indices.numpy()
        low, high = decode(self.keys, np.int32)
        rows = np.column_stack([high, low]).ravel()
        indptr = np.append(0, np.bincount(rows, minlength=self.num_nodes).cumsum())
        return indptr, np.column_stack([low, high]).ravel()[np.argsort(rows, kind="stable")]


def _symmetric_coo(keys: Keys, num_nodes: int) -> COO:
    low, high = map(torch.from_numpy, decode(keys, np.int32))
    return COO(high, low, (num_nodes, num_nodes), symmetric=True)


_graph = once_per_array(lambda keys, nodes, idtype: graph_of(keys, nodes, idtype, loops=True))
_coo = once_per_array(_symmetric_coo)
_csr = once_per_array(lambda keys, nodes: _symmetric_coo(keys, nodes).csr)
