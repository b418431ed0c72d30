"""Directed edges that each have a type, and sums along them that keep the types apart.

    out_i = Σ_t g_t ⊙ (A_t x)_i / √((1 + d_it) (1 + d_i))

A_t holds the weights of the edges of type t, d_it is its row sum, and d_i = Σ_t d_it. So a type's
mean counts by the root of its share of the node's edges: a rare type is still heard, the shares
show in the sum, and faint edges fade out.

Shapes: x is (N, S, R) or (N, 1, R) for S weightings, and the gates g are (T, R). Only the pairs
(i, t) that occur get a row, so time and memory are O((N + E) S R) whatever T is.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.checks import check_edge_weight, check_graph, check_node_ids
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import uploaded
from dgl_gsl._runtime.precision import at_least_float32
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, contains, encode
from dgl_gsl.ops.propagation import Adjacency, edges_for


class _Slots(NamedTuple):
    """A slot is a pair (target, type) that occurs. Each type has a run of so many `counts`."""

    from_sources: dgl.DGLGraph
    to_targets: dgl.DGLGraph
    targets: Tensor
    counts: list[int]


@dataclass(frozen=True, eq=False)
class TypedEdges:
    """Edge e carries a message from `source[e]` to `target[e]`, of `types[e]` in [0, `num_types`).

    A link of the data is two of them: with direction, its way back has a type of its own.
    The ids stay on the CPU, wherever the model is, and must not change afterwards.

    >>> edges = TypedEdges.of_graph(dgl.graph(([0, 1], [1, 2])), torch.tensor([0, 1]))
    >>> edges.target.tolist(), edges.types.tolist(), edges.num_types
    ([1, 2, 0, 1], [0, 1, 2, 3], 4)
    """

    source: Tensor
    target: Tensor
    types: Tensor
    num_types: int
    num_nodes: int
    weight: Tensor | None = None

    def __post_init__(self) -> None:
        for name in ("source", "target", "types"):
            ids = torch.as_tensor(getattr(self, name)).cpu()
            object.__setattr__(self, name, ids)
            if ids.shape != (self.source.numel(),):
                raise DataError(
                    f"TypedEdges: {name} has shape {list(ids.shape)}, but there are "
                    f"{self.source.numel()} edges."
                )
        check_node_ids(self.source, self.num_nodes, "TypedEdges.source")
        check_node_ids(self.target, self.num_nodes, "TypedEdges.target")
        types, weight = self.types, self.weight
        if len(types) and (types.is_floating_point() or not _spans(types, self.num_types)):
            raise DataError(f"TypedEdges: types must be integers from 0 to {self.num_types - 1}.")
        if weight is not None:
            check_edge_weight(weight, self.as_graph())
            object.__setattr__(self, "weight", weight.flatten())

    @classmethod
    def of_graph(
        cls,
        graph: dgl.DGLGraph,
        relations: Tensor | None = None,
        num_relations: int | None = None,
        edge_weight: Tensor | None = None,
    ) -> "TypedEdges":
        """Each edge with its relation r of R as the type, and its way back with the type R + r.

        By default there is one relation, so the two types are the directions.
        """
        check_graph(graph)
        check_edge_weight(edge_weight, graph)
        source, target = graph.edges()
        kinds = torch.zeros_like(source) if relations is None else torch.as_tensor(relations)
        count = num_relations or (int(kinds.max()) + 1 if kinds.numel() else 1)
        forth = cls(source, target, kinds, count, graph.num_nodes())
        return cls(
            torch.cat([source, target]),
            torch.cat([target, source]),
            torch.cat([forth.types.long(), forth.types.long() + count]),
            2 * count,
            graph.num_nodes(),
            None if edge_weight is None else torch.cat([edge_weight, edge_weight]),
        )

    def as_graph(self) -> dgl.DGLGraph:
        return dgl.graph((self.source.long(), self.target.long()), num_nodes=self.num_nodes)

    @eager
    def times(self, factor: Tensor | None) -> "TypedEdges":
        """With the weights multiplied by `factor`: (E,), or (E, S) for S weightings."""
        if factor is None:
            return self
        if self.weight is not None:
            own = uploaded(self.weight, factor.device).to(factor)
            factor = factor * own.view(-1, *[1] * (factor.ndim - 1))
        return self._weighing(factor)

    def of_sample(self, index: int) -> "TypedEdges":
        """With one of the S weightings that `times` gave."""
        assert self.weight is not None
        return self._weighing(self.weight[:, index])

    def _weighing(self, weight: Tensor) -> "TypedEdges":
        _ = self._slots  # now, so that all copies share them
        weighted = copy(self)
        object.__setattr__(weighted, "weight", weight)
        return weighted

    @eager
    def among(self, nodes: Tensor) -> "TypedEdges":
        """The edges between distinct `nodes`, by their indices there. It reads no others."""
        order, starts = self._by_target
        check_node_ids(nodes, self.num_nodes, "nodes")
        nodes = nodes.cpu().long()
        lengths = starts[nodes + 1] - starts[nodes]
        target = torch.repeat_interleave(lengths)
        at = (starts[nodes] + lengths - lengths.cumsum(0))[target].add_(torch.arange(len(target)))
        index = torch.full((self.num_nodes,), -1).index_put_((nodes,), torch.arange(len(nodes)))
        source = index[self.source[order[at]]]
        inside = source >= 0
        return self._part(order[at[inside]], source[inside], target[inside], len(nodes))

    @torch.inference_mode(False)
    def along(self, keys: Keys) -> tuple["TypedEdges", Tensor]:
        """The edges whose pair is among the distinct `keys`, and each one's index in those."""
        own = np.where(self.source == self.target, -1, encode(self.source, self.target))
        order = np.argsort(keys)
        kept = np.flatnonzero(contains(keys[order], own))
        indices = torch.from_numpy(order[np.searchsorted(keys[order], own[kept])])
        if len(kept) == len(own):
            return self, indices
        chosen = torch.from_numpy(kept)
        return self._part(chosen, self.source[chosen], self.target[chosen], self.num_nodes), indices

    def _part(self, chosen: Tensor, source: Tensor, target: Tensor, nodes: int) -> "TypedEdges":
        weight = None if self.weight is None else self.weight[chosen.to(self.weight.device)]
        return TypedEdges(source, target, self.types[chosen], self.num_types, nodes, weight)

    @cached_property
    @torch.inference_mode(False)
    def _by_target(self) -> tuple[Tensor, Tensor]:
        counts = self.target.long().bincount(minlength=self.num_nodes)
        return self.target.argsort(stable=True), torch.cat([counts.new_zeros(1), counts.cumsum(0)])

    @cached_property
    @torch.inference_mode(False)
    def _slots(self) -> _Slots:
        nodes = self.num_nodes
        codes, slot_of = (self.types.long() * nodes + self.target).unique(return_inverse=True)
        slots, targets = torch.arange(len(codes), dtype=torch.int32), codes % nodes
        return _Slots(
            dgl.create_block((self.source.int(), slot_of.int()), nodes, len(codes)),
            dgl.create_block((slots, targets.int()), len(codes), nodes),
            targets,
            (codes // nodes).bincount(minlength=self.num_types).tolist(),
        )


def _spans(types: Tensor, count: int) -> bool:
    return int(types.min()) >= 0 and int(types.max()) < count


class TypedAdjacency:
    """The normalised A_t, which the layers of a pass share. `like` gives dtype and device."""

    def __init__(self, edges: TypedEdges, like: Tensor) -> None:
        like, slots, weight = at_least_float32(like.new_empty(0)), edges._slots, edges.weight
        if weight is not None:
            weight = uploaded(weight, like.device).to(like)
            weight = weight if weight.ndim == 2 else weight[:, None]
        no_loops, targets = like.new_zeros(0, 1), uploaded(slots.targets, like.device)
        self._counts = slots.counts
        self._gather = Adjacency(edges_for(slots.from_sources, like), weight, no_loops)
        of_slots = self._gather.degree[..., 0]
        of_nodes = like.new_ones(edges.num_nodes, of_slots.shape[1]).index_add(0, targets, of_slots)
        scale = ((1 + of_slots) * of_nodes.index_select(0, targets)).rsqrt()
        self._scatter = Adjacency(edges_for(slots.to_targets, like), scale, no_loops)

    def gated_sum(self, x: Tensor, gates: Tensor) -> Tensor:
        by_type = self._gather.multiply(x).split(self._counts)
        gated = [sums * gate for sums, gate in zip(by_type, gates, strict=True)]
        return self._scatter.multiply(torch.cat(gated))
