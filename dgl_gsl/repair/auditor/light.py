"""The audit of a graph too large or too small for the `Auditor`: the prior's own evidence.

It takes fakes to be uniform. It screens no column, seeks no ring and reads no edge column.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.ops.overlap import symmetric_matrix
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import Keys, contains
from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.auditor.chance import p_values
from dgl_gsl.repair.auditor.context import Context
from dgl_gsl.repair.auditor.kinds import Kinds
from dgl_gsl.repair.auditor.share import TOO_FEW, Share, slope_of, stated_share
from dgl_gsl.repair.auditor.verdict import concluded
from dgl_gsl.repair.budget import budget_for, can_fit
from dgl_gsl.repair.driver import PriorFit
from dgl_gsl.repair.rules import LOWEST_LOGIT
from dgl_gsl.structure.candidates import two_hop_pairs


def is_light(num_nodes: int, num_pairs: int) -> bool:
    return budget_for(num_nodes, num_pairs).is_streamed or not can_fit(num_nodes, num_pairs)


def light_audit(fit: PriorFit, audit: EdgeAudit, context: Context, wanted: Keys) -> EdgeAudit:
    """Completes, in place, the `audit` that `fit` gave, and adds the `wanted` pairs."""
    observed, nodes, share, matrix = fit.observed, fit.num_nodes, TOO_FEW, None
    wanted = wanted[~contains(audit.keys, wanted)]
    if audit.fake_share is not None:
        share = _share(audit.fake_share, *fit.scores_against_chance())
        if not _has_triangles(observed, nodes):  # the candidates are the ends of two-step walks
            for part in chunks(len(audit.keys)):
                audit.real_probability[part] *= audit.observed[part]
    elif len(observed):
        matrix = symmetric_matrix(observed, np.ones(len(observed), np.float32), nodes)
    if len(wanted):
        unknown = torch.full((len(wanted),), LOWEST_LOGIT).sigmoid()
        audit = _with(audit, wanted, fit.link_probability(wanted) if fit.can_fit else unknown)
    if len(observed) and (context.kinds is not None or matrix is not None):
        kinds = Kinds(observed, context.kinds, nodes, matrix)
        for part in chunks(len(audit.keys)):
            at = part.start + np.flatnonzero(~audit.observed[part].numpy())
            audit.real_probability[at[~kinds.can_link(audit.keys[at])]] = 0
    return concluded(audit, share, nodes)


def _share(estimate: float, of_links: Tensor, of_random: Tensor) -> Share:
    scores = torch.cat([of_links, of_random]).numpy()
    p = p_values(scores, np.zeros((2, len(scores))), len(of_links))
    return stated_share(estimate, max(slope_of(p), 0.0), len(of_links), len(of_random))


def _has_triangles(observed: Keys, num_nodes: int) -> bool:
    """By one walk from each node, on the neighbour lists that the fit has made already."""
    lists = PairGraph(observed, num_nodes).neighbour_lists()
    return bool(contains(observed, two_hop_pairs(lists, 1, np.random.default_rng(0))).any())


def _with(audit: EdgeAudit, candidates: Keys, scores: Tensor) -> EdgeAudit:
    places = np.searchsorted(audit.keys, candidates)
    real = np.insert(audit.real_probability.numpy(), places, scores.numpy())
    return replace(
        audit,
        keys=np.insert(audit.keys, places, candidates),
        observed=torch.from_numpy(np.insert(audit.observed.numpy(), places, False)),
        real_probability=torch.from_numpy(real),
    )
