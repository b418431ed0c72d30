"""From what a caller gives a DIFFormer, checked once, to what its layers need."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import dgl
import torch
from torch import Tensor

from dgl_gsl._runtime.checks import (
    check_block_input,
    check_edge_weight,
    check_feature_shape,
    check_features,
    check_graph,
    check_positions,
    check_relation,
    graph_sizes,
    joins_two_types,
)
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import remembered
from dgl_gsl.errors import DataError
from dgl_gsl.nn.typed_messages import typed_adjacency
from dgl_gsl.ops.attention import GraphSizes, Positions
from dgl_gsl.ops.blocks import block_adjacency
from dgl_gsl.ops.propagation import Adjacency, adjacency_of
from dgl_gsl.ops.typed_edges import TypedAdjacency, TypedEdges

Features: TypeAlias = Tensor | tuple[Tensor, Tensor]


class Context(NamedTuple):
    """All that a layer knows beside the states. `graph_sizes` is None unless there are several."""

    adjacency: Adjacency | None
    graph_sizes: GraphSizes
    positions: Positions | None
    typed: TypedAdjacency | None = None

    def targets_of(self, sources: Tensor) -> Tensor:
        count = len(sources) if self.adjacency is None else self.adjacency.shape[0]
        return sources if count == len(sources) else sources[:count]


class LayerInput(NamedTuple):
    """The `context` for a stock layer, and the arguments for any other."""

    context: Context
    graph: dgl.DGLGraph | None
    keywords: dict[str, Any]


@eager
def context_of(
    graph: dgl.DGLGraph | None,
    source: Tensor,
    edge_weight: Tensor | None,
    positions: Tensor | None,
    batch_size: int | None = None,
    batch_num_nodes: GraphSizes = None,
    typed_edges: TypedEdges | None = None,
    num_edge_types: int = 0,
) -> Context:
    """For a `graph`, its `edge_weight` and the sources' features that are already checked."""
    placed = None
    if positions is not None:
        check_positions(positions, graph, source)
        dtype = torch.promote_types(source.dtype, torch.float32)
        placed = remembered(_placed, positions, source.device, dtype)
    sizes = _sizes_of(graph, len(source), batch_num_nodes)
    if sizes is not None and placed is not None:
        raise DataError("positions are for one graph or subgraph, not for a batch.")
    if graph is not None and not graph.is_homogeneous:
        if num_edge_types or typed_edges is not None:
            raise DataError(
                "typed_edges are for a whole graph or a subgraph, not for blocks. Sample "
                "subgraphs, and give each typed_edges.among(its nodes)."
            )
        return Context(block_adjacency(graph, edge_weight, source), sizes, placed)
    adjacency = None if graph is None else adjacency_of(graph, edge_weight, source, batch_size)
    return Context(adjacency, sizes, placed, typed_adjacency(typed_edges, num_edge_types, source))


def _placed(positions: Tensor, device: torch.device, dtype: torch.dtype) -> Positions:
    return Positions.of(positions.to(device, dtype))


def _sizes_of(graph: dgl.DGLGraph | None, sources: int, given: GraphSizes) -> GraphSizes:
    """None for a single graph."""
    if given is not None:
        sizes = list(given) if isinstance(given, tuple) else [given, given]
        wanted = [sources, sources if graph is None else graph.num_dst_nodes()]
        if [int(x.sum()) for x in sizes] != wanted or len(sizes[0]) != len(sizes[1]):
            raise DataError(
                f"batch_num_nodes must count the {wanted[0]} sources and the {wanted[1]} "
                "destinations of each graph. With two types of node, give a pair."
            )
    elif graph is None or graph.is_block:
        return None
    else:
        sizes = [graph_sizes(graph, types[0]) for types in (graph.srctypes, graph.dsttypes)]
    if len(sizes[0]) <= 1:
        return None
    return sizes[0] if sizes[0].equal(sizes[1]) else (sizes[0], sizes[1])


@eager
def split_features(
    graph: dgl.DGLGraph | None, feat: Features, in_feats: int | tuple[int, int]
) -> tuple[Tensor, Tensor | None]:
    """Checks one layer's input. The destinations' features are None if they are the sources'."""
    widths = in_feats if isinstance(in_feats, tuple) else (in_feats, in_feats)
    if graph is not None:
        check_relation(graph)
    source, target = feat if isinstance(feat, tuple) else (feat, None)
    check_features(source, None if graph is None else graph.num_src_nodes(), widths[0])
    if target is not None:
        check_features(target, len(source) if graph is None else graph.num_dst_nodes(), widths[1])
    elif widths[0] != widths[1] or (graph is not None and joins_two_types(graph)):
        raise DataError(
            "The sources and the destinations are different kinds of node, so feat must be a "
            "pair: (the sources' features, the destinations')."
        )
    return source, None if target is source else target


@eager
def per_layer(
    model: Any,
    graph: dgl.DGLGraph | Sequence[dgl.DGLGraph] | None,
    feat: Tensor,
    edge_weight: Any,
    positions: Tensor | None,
    typed_edges: TypedEdges | None,
    batch_size: int | None,
) -> list[LayerInput]:
    """Checks a model's input, but for `feat`'s values. On a whole graph, layers share one Ã."""

    def layer_input(graph: dgl.DGLGraph | None, weight: Tensor | None) -> LayerInput:
        named = {"edge_weight": weight, "positions": positions, "typed_edges": typed_edges}
        keywords = {name: x for name, x in named.items() if x is not None}
        given = graph, feat, weight, positions, batch_size, None, typed_edges, model.num_edge_types
        return LayerInput(context_of(*given), graph, keywords)

    count = len(model.layers)
    if isinstance(graph, list | tuple):
        weights = check_block_input(graph, count, feat, edge_weight, model.in_feats)
        return list(map(layer_input, graph, weights))
    if graph is not None:
        check_graph(graph)
    check_feature_shape(feat, None if graph is None else graph.num_nodes(), model.in_feats)  # type: ignore[union-attr]
    check_edge_weight(edge_weight, graph)
    return [layer_input(graph, edge_weight)] * count
