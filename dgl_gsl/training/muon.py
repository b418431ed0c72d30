"""Muon (Jordan et al., 2024): each weight matrix steps along its momentum, made orthogonal.

    M ← β M + (1 − β) G,    W ← W − lr · c · √(longer side of W) · U Vᵀ,
    where U S Vᵀ = β M + (1 − β) G

Adam crawls along a matrix's weak directions, and this moves all of them alike. Deep networks then
need about half the epochs. torch's own Muon is too new to require, and works in bfloat16, which
most CPUs lack.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.optimizers import Adam

_BETAS = 0.9, 0.99
_ENTRY_STEP = 0.35  # c: the size of an entry's step, where Adam's is at most 1
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5


class Muon(Adam):
    """For the groups that are marked `orthogonal`. The others get Adam."""

    def __init__(self, groups: list[dict[str, Any]], lr: float, **options: Any) -> None:
        super().__init__(groups, lr, _BETAS, **options)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group.get("orthogonal")]
        try:
            _adams_step(self)
        finally:
            self.param_groups = groups
        for group in groups:
            if group.get("orthogonal"):
                self._step_orthogonally(group)

    def _step_orthogonally(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)  # matrices this small are far quicker in one batch
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for shape, weights in by_shape.items():
            steps = orthogonalised(torch.stack([self._look_ahead(x, group) for x in weights]))
            size = group["lr"] * _ENTRY_STEP * max(shape[-2:]) ** 0.5
            for weight, step in zip(weights, steps, strict=True):
                weight.sub_(step, alpha=size)

    def _look_ahead(self, weight: Any, group: dict[str, Any]) -> Tensor:
        """Nesterov's momentum."""
        state, beta = self.state[weight], group["betas"][0]
        if not state:  # under Adam's names, which its loading expects
            state.update(step=weight.new_zeros(()), exp_avg=torch.zeros_like(weight))
        state["step"] += 1
        gradient = weight.grad.add(weight, alpha=group["weight_decay"])
        return gradient.lerp_(state["exp_avg"].lerp_(gradient, 1 - beta), beta)


_adams_step = Adam.step


def hidden_matrices(model: nn.Module) -> set[Tensor]:
    """All but an `output` layer's, whose weak directions are rare classes and noise."""
    named = model.named_parameters()
    return {x for name, x in named if x.ndim > 1 and "output" not in name.split(".")}


def orthogonalised(matrices: Tensor) -> Tensor:
    """Nearly U Vᵀ for each U S Vᵀ of [..., m, n]: all but tiny singular values go to about 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    x, (a, b, c) = matrices.flatten(0, -3), _NEWTON_SCHULZ
    x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp(min=torch.finfo(x.dtype).tiny ** 0.5)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.view(matrices.shape)
