"""A linear term in the logits for a few numbers about each node (`features.profiles`)."""

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.checks import check_finite
from dgl_gsl.errors import DataError

_STEP = 2.0  # the term should settle before the rest of the model has learned the labels by heart


class ProfileTerm(nn.Module):
    """The `profiles` [N, P] given here fix each column's scale, and its range for other nodes."""

    def __init__(self, profiles: Tensor, out_feats: int) -> None:
        super().__init__()
        _check(profiles, None)
        deviation, mean = torch.std_mean(profiles.detach(), dim=0, correction=0)
        scale = torch.where(deviation > 1e-4 * mean.abs(), deviation.reciprocal(), 0)
        statistics = torch.stack([*profiles.detach().aminmax(dim=0), mean, scale])
        self.statistics: Tensor
        self.register_buffer("statistics", statistics.to("cpu", torch.get_default_dtype()))
        # Kept flat, so that the decay that a model's matrices need leaves these few weights alone.
        self.weight = nn.Parameter(torch.zeros(profiles.shape[1] * out_feats))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)

    def forward(self, profiles: Tensor | None, rows: int) -> Tensor:
        low, high, mean, scale = self.statistics
        profiles = _check(profiles, (rows, len(mean))).to(mean)
        return (
            (profiles.clamp(low, high) - mean) * (_STEP * scale) @ self.weight.view(len(mean), -1)
        )


def _check(profiles: Tensor | None, shape: tuple[int, int] | None) -> Tensor:
    is_matrix = isinstance(profiles, Tensor) and profiles.ndim == 2 and profiles.is_floating_point()
    if profiles is None or not is_matrix or shape not in (None, profiles.shape):
        wanted = "[nodes, columns]" if shape is None else list(shape)
        raise DataError(
            f"profiles must be a floating-point tensor of shape {wanted}, as node_profiles returns "
            "it. A model that was built with profiles needs them in each call."
        )
    check_finite(profiles, "profiles")
    return profiles
