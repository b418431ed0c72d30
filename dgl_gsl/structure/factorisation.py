"""A low-rank Z whose dot products hold a graph: zᵢ · zⱼ ≈ `gap` on its pairs, and 0 on all others.

Up to 128 columns are fitted by least squares. Each further column holds all the pairs of one hub,
almost without error. That is close to the least relaxed KL, so training has no cause to undo it.
A low rank cannot hold a dense graph, and the KL then gives up edges to keep the other pairs off.

Shapes: Z is (N, R). For P pairs, time is O(N R + 128 (128 N + P)); nothing of size N × N is built.
"""

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.normalize import l2_normalize
from dgl_gsl.ops.pairs import Keys, count_pairs, decode, distinct
from dgl_gsl.ops.sparse import pair_dots
from dgl_gsl.structure.candidates import neighbour_lists

_FITTED_COLUMNS = 128
_STEPS = 60
_FIRST_STEP = 0.3
_HUB_LENGTH = 20.0  # two neighbours of a hub err by (gap / length)², and steps grow with it


def factorise(keys: Keys, num_nodes: int, rank: int, gap: float) -> Tensor:
    z = torch.zeros(num_nodes, rank, device="cpu")
    fitted = min(rank, _FITTED_COLUMNS)
    hubs = _greedy_cover(keys, num_nodes, rank - fitted)
    column = np.full(num_nodes, rank)
    column[hubs] = fitted + np.arange(len(hubs))
    z[hubs, column[hubs]] = _HUB_LENGTH

    low, high = decode(keys)
    first = np.minimum(column[low], column[high])
    is_held = first < rank
    neighbour = np.where(column[low] == first, high, low)
    z[neighbour[is_held], first[is_held]] = gap / _HUB_LENGTH
    if fitted and not is_held.all():
        z[:, :fitted] = gap**0.5 * _least_squares(keys[~is_held], num_nodes, fitted)
    return z


def _greedy_cover(keys: Keys, num_nodes: int, most: int) -> np.ndarray:
    """Up to `most` nodes, each with the most pairs that no earlier one has."""
    indptr, neighbours = neighbour_lists(keys, num_nodes)
    left = np.diff(indptr)
    hubs: list[int] = []
    while len(hubs) < most and left.max() > 0:
        hubs.append(hub := int(left.argmax()))
        left[neighbours[indptr[hub] : indptr[hub + 1]]] -= 1
        left[hub] = 0
    return np.array(hubs, np.int64)


@torch.inference_mode(False)
def _least_squares(keys: Keys, num_nodes: int, rank: int) -> Tensor:
    """Gradient descent with momentum. All rows take steps of one length, whatever their degree."""
    ends = torch.from_numpy(distinct(*decode(keys)))
    z = torch.zeros(num_nodes, rank, device="cpu")  # a row of zeros gets no gradient, and stays
    z[ends] = torch.randn(len(ends), rank, device="cpu") * (_FIRST_STEP / rank**0.5)
    momentum = torch.zeros_like(z)
    for length in np.linspace(_FIRST_STEP, 0, _STEPS, endpoint=False):
        with torch.enable_grad(), torch.autocast("cpu", enabled=False):
            (gradient,) = torch.autograd.grad(_squared_error(z.requires_grad_(), keys), z)
        z = z.detach().sub_(l2_normalize(momentum.lerp_(gradient, 0.3)), alpha=float(length))
    return z


def _squared_error(z: Tensor, keys: Keys) -> Tensor:
    """From dot products of 1 on the pairs and 0 elsewhere. The two kinds weigh alike in total."""
    dots = pair_dots(z, keys)
    # ‖Z Zᵀ‖ = ‖Zᵀ Z‖, so the sum over all pairs needs only an R × R matrix.
    everywhere = ((z.T @ z).square().sum() - z.square().sum(dim=1).square().sum()) / 2
    weight = len(keys) / max(count_pairs(len(z)) - len(keys), 1)
    return (dots - 1).square().sum() + weight * (everywhere - dots.square().sum())
