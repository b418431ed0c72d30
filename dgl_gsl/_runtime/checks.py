"""Checks on graphs and tensors, for input that DGL or a kernel would misread in silence."""

import copy
from collections.abc import Sequence

import dgl
import torch
from torch import Tensor

from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import once_per_graph, remembered
from dgl_gsl.errors import DataError, require_setting

_FORMATS = ["coo", "csr", "csc"]


def first_index(flags: Tensor) -> list[int]:
    """The position of the first true entry."""
    flat = flags.flatten().byte().argmax()
    return [int(axis) for axis in torch.unravel_index(flat, flags.shape)]


@eager
def check_node_ids(ids: Tensor, num_nodes: int, place: str) -> None:
    if ids.numel() == 0:
        return
    if ids.is_floating_point() or ids.dtype == torch.bool:
        raise DataError(f"{place}: node ids must be integers, not {ids.dtype}.")
    lowest, highest = torch.aminmax(ids)
    if lowest < 0 or highest >= num_nodes:
        index = first_index((ids < 0) | (ids >= num_nodes))
        raise DataError(
            f"{place}, row {index[0]}: node id {int(ids[tuple(index)])} is out of range. "
            f"With {num_nodes} nodes, ids run from 0 to {num_nodes - 1}."
        )


@eager
def check_graph(graph: dgl.DGLGraph) -> None:
    _check_edges(_a_graph(graph), True)


@eager
def check_relation(graph: dgl.DGLGraph, name: str = "The block") -> None:
    """One type of edge: a whole graph, a block, or edges between two types of node."""
    _check_edges(_a_graph(graph), False)
    if graph.is_homogeneous or joins_two_types(graph):
        return
    targets, ids = graph.num_dst_nodes(), [x.get(dgl.NID) for x in (graph.srcdata, graph.dstdata)]
    are_first = ids[0] is None or ids[1] is None or ids[0][:targets].equal(ids[1])
    if targets > graph.num_src_nodes() or not are_first:
        raise DataError(
            f"{name} must list its destinations first among its sources, as DGL's samplers do. "
            "Do not pass include_dst_in_src=False."
        )


def joins_two_types(graph: dgl.DGLGraph) -> bool:
    ((source_type, _, target_type),) = graph.canonical_etypes
    return source_type != target_type


def _a_graph(graph: object) -> dgl.DGLGraph:
    if not isinstance(graph, dgl.DGLGraph):
        raise DataError(f"graph must be a DGLGraph, not {type(graph).__name__}.")
    return graph


@once_per_graph
def _check_edges(graph: dgl.DGLGraph, must_be_whole: bool) -> None:
    """DGL accepts negative ids, then reads stray memory or aborts the process."""
    if must_be_whole and (graph.is_block or not graph.is_homogeneous):
        raise DataError(
            "graph must be a whole graph with one node type and one edge type. "
            "Convert it with dgl.to_homogeneous."
        )
    if len(graph.canonical_etypes) > 1 or len(graph.srctypes) > 1 or len(graph.dsttypes) > 1:
        raise DataError(
            "graph must have one edge type. Give each type its own layer, with HeteroGraphConv."
        )
    if sum(map(len, graph.formats().values())) < len(_FORMATS):
        raise DataError(f"graph may use only some sparse formats. Pass graph.formats({_FORMATS}).")
    counts = graph.num_src_nodes(), graph.num_dst_nodes()
    for end, ids, count in zip(("sources", "targets"), graph.edges(), counts, strict=True):
        check_node_ids(ids, count, f"The graph's edge {end}")


@eager
def graph_sizes(graph: dgl.DGLGraph, ntype: str | None = None) -> Tensor:
    """`batch_num_nodes`, asked of a copy: DGL caches its answer, and then `remove_nodes` fails."""
    return copy.copy(graph).batch_num_nodes(ntype)


def check_single_graph(graph: dgl.DGLGraph, name: str = "graph") -> None:
    check_graph(graph)
    if (count := len(graph_sizes(graph))) > 1:
        raise DataError(
            f"{name} is a batch of {count} graphs, and new edges would link them. "
            "Give one graph at a time, before dgl.batch."
        )


def check_streaming(batch_size: int) -> None:
    require_setting(batch_size >= 1, "batch_size", batch_size, "1 or more")


@eager
def check_block_input(
    blocks: Sequence[dgl.DGLGraph],
    count: int,
    feat: Tensor,
    edge_weight: Sequence[Tensor] | None,
    width: int,
) -> Sequence[Tensor | None]:
    """Check a model's input of one block for each layer. Returns each block's edge weights."""
    if len(blocks) != count or not all(getattr(block, "is_block", False) for block in blocks):
        raise DataError(
            f"graph is a list of {len(blocks)} items, but must hold one block for each of the "
            f"{count} layers. Give the sampler {count} fanouts."
        )
    weights = [None] * count if edge_weight is None else edge_weight
    if not isinstance(weights, list | tuple) or len(weights) != count:
        raise DataError(
            f"With blocks, edge_weight must be a list of {count} tensors, such as "
            '[block.edata["weight"] for block in blocks].'
        )
    for index, (block, weight) in enumerate(zip(blocks, weights, strict=True)):
        if len(block.canonical_etypes) > 1 or joins_two_types(block):
            raise DataError(f"Block {index} must have one node type and one edge type.")
        check_relation(block, f"Block {index}")
        check_edge_weight(weight, block)
        if index and block.num_src_nodes() != blocks[index - 1].num_dst_nodes():
            raise DataError(f"Block {index} does not start at the nodes where the one before ends.")
    check_features(feat, blocks[0].num_src_nodes(), width)
    return weights


@eager
def check_finite(values: Tensor, place: str) -> None:
    # One cheap reduction clears nearly every tensor; a sum can overflow, so it convicts none.
    if remembered(_has_finite_sum, values):
        return
    bad = ~values.isfinite()
    if bad.any():
        index = first_index(bad)
        axes = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), index, strict=False))
        value = float(values.detach()[tuple(index)])
        raise DataError(f"{place}, {axes}: {value} is not finite. Fill in or drop such values.")


def side_by_side(*parts: Tensor) -> Tensor:
    """Their columns in one tensor. What is known of them spares it a check."""
    joined = torch.cat(parts, dim=1)
    remembered(
        _has_finite_sum, joined, by=lambda: all(remembered(_has_finite_sum, x) for x in parts)
    )
    return joined


def _has_finite_sum(values: Tensor) -> bool:
    return bool(values.detach().sum().isfinite())


@eager
def check_finite_by(result: Tensor, feat: Tensor) -> None:
    """For a `result` that any NaN or infinity in `feat` must reach, and that is quicker to read."""
    if not result.is_cpu or not _has_finite_sum(result):  # a GPU need only be asked once
        check_finite(feat, "feat")


@eager
def check_features(feat: Tensor, num_nodes: int | None = None, width: int | None = None) -> None:
    check_feature_shape(feat, num_nodes, width)
    check_finite(feat, "feat")


def check_feature_shape(feat: Tensor, num_nodes: int | None, width: int | None) -> None:
    if feat is None:
        raise DataError("feat is None. dgl_gsl.nn.input_features(None, graph) derives features.")
    if not isinstance(feat, Tensor) or feat.layout != torch.strided or not feat.is_floating_point():
        raise DataError("feat must be a dense floating-point tensor of shape [nodes, features].")
    if feat.ndim != 2:
        raise DataError(f"feat must have shape [nodes, features], but has {list(feat.shape)}.")
    if num_nodes is not None and len(feat) != num_nodes:
        raise DataError(f"feat has {len(feat)} rows, but the graph has {num_nodes} nodes.")
    if width is not None and feat.shape[1] != width:
        raise DataError(f"feat has {feat.shape[1]} columns, but the model takes {width}.")


@eager
def check_model_input(
    graph: dgl.DGLGraph | None, feat: Tensor, edge_weight: Tensor | None, width: int | None
) -> None:
    """Check the arguments of `forward(graph, feat, edge_weight)`."""
    if graph is not None:
        check_graph(graph)
    check_features(feat, None if graph is None else graph.num_nodes(), width)
    check_edge_weight(edge_weight, graph)


@eager
def check_edge_weight(edge_weight: Tensor | None, graph: dgl.DGLGraph | None) -> None:
    if edge_weight is None:
        return
    num_edges = 0 if graph is None else graph.num_edges()
    if not isinstance(edge_weight, Tensor):
        raise DataError(f"edge_weight must be a tensor, not {type(edge_weight).__name__}.")
    if edge_weight.shape not in ((num_edges,), (num_edges, 1)):
        raise DataError(
            f"edge_weight has shape {list(edge_weight.shape)}, but there are {num_edges} edges."
        )
    check_finite(edge_weight, "edge_weight")
    if remembered(_has_negative, edge_weight):
        row = first_index(edge_weight < 0)[0]
        raise DataError(f"edge_weight, row {row}: the weight is negative. Use 0 or more.")


def _has_negative(values: Tensor) -> bool:
    return bool((values < 0).any())


def check_positions(positions: Tensor, graph: object, feat: Tensor) -> None:
    is_whole = isinstance(graph, dgl.DGLGraph) and graph.is_homogeneous
    if graph is not None and not (is_whole and len(graph_sizes(graph)) == 1):
        raise DataError("positions are for one graph or subgraph, not for blocks or a batch.")
    is_matrix = isinstance(positions, Tensor) and positions.ndim == 2 and positions.shape[1] > 0
    if not is_matrix or not positions.is_floating_point() or len(positions) != len(feat):
        raise DataError(
            f"positions must be a floating-point tensor with a row for each of the {len(feat)} "
            "nodes, as dgl_gsl.nn.node_positions returns it."
        )
    check_finite(positions, "positions")
