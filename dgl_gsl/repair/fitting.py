"""Fits a prior for each pair: empirical Bayes by negative sampling.

This file checks the input; `driver` fits, in float32, within a `budget`. But for the neighbour
search and sorting, time and memory are linear in nodes plus edges. Rounding can move a few pairs
into or out of the prior on another machine, and a seed then draws other graphs.
"""

from dataclasses import replace

import dgl
import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.checks import check_features, check_finite, check_single_graph
from dgl_gsl.errors import DataError, require_setting
from dgl_gsl.features.inputs import tells_nodes_apart
from dgl_gsl.ops.pairs import Keys, pairs_of
from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.auditor import Auditor, Context
from dgl_gsl.repair.auditor.light import is_light, light_audit
from dgl_gsl.repair.budget import budget_of_a_refit
from dgl_gsl.repair.driver import PriorFit
from dgl_gsl.repair.fitted_prior import FittedPrior
from dgl_gsl.repair.proxy import KnownLabels


@torch.inference_mode(False)
@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def fit_prior(
    graph: dgl.DGLGraph | None,
    feat: Tensor | None,
    labels: Tensor | None = None,
    train_mask: Tensor | None = None,
    val_mask: Tensor | None = None,
    *,
    seed: int = 0,
    context: Context | None = Context(),  # noqa: B008  (it is frozen)
) -> FittedPrior:
    """A prior for `VGCN`, with its `audit` of suspect and missing edges.

    Either `graph` or `feat` may be None, and constant features count as none. Only labels under
    the two masks are read; with no `val_mask`, a third of the training nodes validate. With no
    labels, nothing is chosen: if a tenth of the edges stand apart, the cut falls at even odds of a
    fake, and candidates weigh little.
    The audit alone reads the `context`, such as kinds of node. With None the audit is skipped, and
    holds only the fit's own rough scores. Leave out columns that mean nothing, as a run does:
    with labels, they blur the prior and its half of the audit's ranking.

    >>> prior = fit_prior(dgl.graph(([0, 1, 2], [1, 2, 3])), torch.randn(4, 5))
    >>> pairs, real_probability = prior.audit.suspects(2)
    >>> pairs.shape
    torch.Size([2, 2])
    """
    observed, num_nodes, feat = _checked(graph, feat, seed)
    if (labels is None) != (train_mask is None):
        raise DataError("Give labels and train_mask together, so that no test label is read.")
    known = None
    if labels is not None and train_mask is not None:
        known = KnownLabels.pick(labels, train_mask, val_mask, num_nodes)
    fit = PriorFit(graph, observed, num_nodes, feat, known, seed)
    prior = fit.run()
    if context is None:
        return prior
    if is_light(num_nodes, len(observed)):
        return replace(prior, audit=light_audit(fit, prior.audit, context, observed[:0]))
    del fit
    auditor, rough = Auditor(observed, num_nodes, feat, context, seed), prior.audit
    listed = rough.keys[~rough.observed.numpy()]
    audit = auditor.run(listed, with_labels=None if known is None else rough)
    if prior.is_damaged and audit.fake_share is not None:
        # The labels confirm the damage, and the fit that read them sees fakes with support too.
        audit = replace(audit, fake_share=max(audit.fake_share, rough.fake_share or 0.0))
    return prior.with_audit(audit)


@torch.inference_mode(False)
@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def refit_prior(graph: dgl.DGLGraph, feat: Tensor | None) -> FittedPrior:
    """For a saved run on a new graph: with no labels, no audit and no shortcuts."""
    observed, num_nodes, feat = _checked(graph, feat, 0)
    budget = budget_of_a_refit(num_nodes, len(observed))
    return PriorFit(graph, observed, num_nodes, feat, None, 0, budget).run()


@torch.inference_mode(False)
@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def audit_graph(
    graph: dgl.DGLGraph, feat: Tensor | None, context: Context, wanted: Keys, seed: int
) -> EdgeAudit:
    """The audit alone, with no labels. The sorted `wanted` pairs are scored too."""
    observed, num_nodes, feat = _checked(graph, feat, seed)
    if not is_light(num_nodes, len(observed)):
        return Auditor(observed, num_nodes, feat, context, seed).run(wanted=wanted)
    fit = PriorFit(graph, observed, num_nodes, feat, None, seed)
    return light_audit(fit, fit.run().audit, context, wanted)


def _checked(
    graph: dgl.DGLGraph | None, feat: Tensor | None, seed: int
) -> tuple[Keys, int, Tensor | None]:
    """The observed pairs, the number of nodes, and the features if they tell any apart."""
    require_setting(seed >= 0, "seed", seed, "0 or more")
    if graph is None and feat is None:
        raise DataError("fit_prior needs a graph, features or both.")
    if graph is not None:
        check_single_graph(graph)
    observed = np.empty(0, np.int64) if graph is None else pairs_of(graph)
    if feat is not None:
        check_features(feat, None if graph is None else graph.num_nodes())
    num_nodes = len(feat) if graph is None else graph.num_nodes()  # type: ignore[arg-type]
    if num_nodes == 0:
        raise DataError("The graph has no nodes.")
    if feat is not None:
        feat = feat.detach().cpu().float()
        check_finite(feat, "feat, as float32")
        feat = feat if tells_nodes_apart(feat) else None
    return observed, num_nodes, feat
