"""The labels near each node: over one hop and two, along each type of edge, and from afar."""

from collections.abc import Sequence

import scipy.sparse as sp
import torch
from torch import Tensor

from dgl_gsl.evidence.targets import Targets
from dgl_gsl.ops.propagation import Adjacency

_STEPS, _DECAY = 16, 0.9
_MOST_COLUMNS_BY_TYPE = 72


def nearby_labels(
    adjacency: Adjacency, by_type: Sequence[sp.csr_array], shown: Targets, share: float = 1.0
) -> Tensor:
    """For each way: the mean of the `shown` rows that it reaches, and how much of it reaches one.

    `share` is that of the known labels which are shown. Dividing by it keeps the reach the same
    whether a fold is hidden or not.
    """
    start = shown.on_all(adjacency.shape[0])

    def mean(x: Tensor) -> Tensor:
        return adjacency.neighbour_mean(x[:, None])[:, 0]

    far = first = mean(start)
    second = mean(first)
    ways = [first, second, mean(mean(second))]
    for _ in range(_STEPS):  # label propagation, which holds the known rows fixed
        far = _DECAY * far
        far[shown.nodes] = start[shown.nodes]
        far = mean(far)
    ways.append(far)
    if len(by_type) * start.shape[1] <= _MOST_COLUMNS_BY_TYPE:
        ways += [torch.from_numpy(matrix @ start.numpy()) for matrix in by_type]
    reach = torch.stack([way[:, -1] for way in ways], dim=1)
    means = [way[:, :-1] / way[:, -1:].clamp(min=1e-30) for way in ways]
    return torch.cat([*means, (reach / share).sqrt() / 2], dim=1)
