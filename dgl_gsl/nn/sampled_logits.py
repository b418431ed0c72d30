"""Runs VGCN's network, a named one or the user's own, on each sampled graph."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.checks import check_finite, check_finite_by
from dgl_gsl._runtime.eager import eager
from dgl_gsl._runtime.memo import uploaded
from dgl_gsl._runtime.precision import negligible_weight
from dgl_gsl.errors import DataError
from dgl_gsl.nn.accelerated import is_stock
from dgl_gsl.nn.arguments import with_edge_weight
from dgl_gsl.nn.networks import NETWORKS
from dgl_gsl.nn.node_batch import GraphPart
from dgl_gsl.ops import devices


def sampled_logits(network: nn.Module, part: GraphPart, weights: Tensor, out_feats: int) -> Tensor:
    """The logits [N, S, out_feats], for S samples of the pairs' `weights` [P, S]."""
    given: dict[str, Any] = {}
    if part.known_labels is not None:
        given["known_labels"] = part.known_labels
    if part.strengths is not None:
        weights = weights * uploaded(part.strengths, weights.device).to(weights)[:, None]
    if part.typed is not None:
        typed, of_pairs = part.typed
        of_edges = weights.index_select(0, uploaded(of_pairs, weights.device))
        given["typed_edges"] = typed.times(of_edges)
    if not any(is_stock(network, kind) for kind in NETWORKS.values()):
        return _on_the_support(network, part, weights, out_feats, given)
    edges, edge_weight = part.pairs.weighted(weights)
    logits = network(edges, part.feat, edge_weight, **given)
    check_finite_by(logits[:, 0], part.feat)
    return logits


@eager
def _on_the_support(
    network: nn.Module, part: GraphPart, weights: Tensor, out_feats: int, given: dict[str, Any]
) -> Tensor:
    """For any network but a stock one. It may hold DGL's layers, some of which refuse weight 0."""
    feat, graph, edge_weight = part.feat, part.pairs.graph, part.pairs.edge_weight(weights)
    check_finite(feat, "feat")
    if devices.dgl_runs_on(feat.device):
        graph = devices.structure_on(graph, feat.device)
    if type(network) in NETWORKS.values():  # with a hook, the samples still share one pass
        return network(graph.local_var(), feat, edge_weight, **given)
    samples = edge_weight.clamp(min=negligible_weight(weights.dtype)).T.contiguous()
    by_sample, typed = [], given.get("typed_edges")
    for index, weight in enumerate(samples):
        own = given if typed is None else given | {"typed_edges": typed.of_sample(index)}
        call = partial(network, graph.local_var(), feat, **own)
        by_sample.append(with_edge_weight(call, network, weight)())
    _check_logits(by_sample[0], [len(feat), out_feats])
    return torch.stack(by_sample, dim=1)


def _check_logits(logits: object, wanted: list[int]) -> None:
    found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
    if found != wanted:
        raise DataError(f"The network must return logits of shape {wanted}, but returned {found}.")
