"""The last step of any audit: what it may claim, and how suspect each node is."""

from dataclasses import replace

import numpy as np
import torch

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.repair.audit import EdgeAudit
from dgl_gsl.repair.auditor.share import Share

_BENEFIT_OF_THE_DOUBT = 4  # a node starts as if it had this many real links


def concluded(
    audit: EdgeAudit, share: Share, num_nodes: int, in_a_ring: np.ndarray | float = 0.0
) -> EdgeAudit:
    """`in_a_ring` is the belief in that, for each node. This changes `real_probability` in place.

    If the share is withheld, an unexpected link is as likely to be real as not.
    """
    if share.withheld is not None:
        for part in chunks(len(audit.keys)):
            real = audit.real_probability[part]
            real.copy_(torch.where(audit.observed[part], (1 + real) / 2, real))
    links, fakes = (audit.sum_at_nodes(of, num_nodes) for of in (np.ones_like, lambda x: 1 - x))
    suspicion = np.maximum(fakes / (links + _BENEFIT_OF_THE_DOUBT), in_a_ring, dtype=np.float32)
    is_stated = share.withheld is None
    return replace(
        audit,
        fake_share=share.estimate if is_stated else None,
        fake_share_interval=share.interval if is_stated else None,
        withheld=share.withheld,
        node_suspicion=torch.from_numpy(suspicion),
    )
