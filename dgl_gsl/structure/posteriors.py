"""The posteriors. Each gives the logit of ρᵢⱼ, inside the support and outside it.

A call is for the inside: for all its pairs, or for those at the `chosen` indices in its keys.
"""

from typing import Any

import torch
from torch import Tensor, nn

from dgl_gsl._runtime.memo import uploaded
from dgl_gsl.ops.pairs import Keys, decode
from dgl_gsl.ops.sparse import pair_dots
from dgl_gsl.structure.factorisation import factorise
from dgl_gsl.structure.support import Support

_SHARED_STEP = 0.01  # one step of Adam moves every pair, so it must be a small one


class FreePosterior(nn.Module):
    """logit ρᵢⱼ = logit ρ°ᵢⱼ + rᵢⱼ, with one r per slot. Pairs outside stay at the prior.

    Starting at r = 0, or decaying to it, is starting at the prior, or decaying to it.
    """

    moves_outside_pairs = False

    def __init__(self, support: Support) -> None:
        super().__init__()
        self.residual = nn.Parameter(torch.zeros(len(support.slot_keys)))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.residual)

    def forward(self, support: Support, chosen: Tensor | None = None) -> Tensor:
        residual: Tensor = self.residual
        slots = chosen
        if support.has_candidates:
            slots = support.slots if chosen is None else support.slots[chosen]
        if slots is not None:
            residual = residual.index_select(0, uploaded(slots, residual.device))
        return support.prior_logits(residual, chosen) + residual

    def outside(self, support: Support, keys: Keys) -> Tensor:
        return self.residual.new_full((len(keys),), support.unobserved_logit)

    def forget(self, slots: Tensor, optimizer: torch.optim.Optimizer | None) -> None:
        """Clear what `slots` remember of their last pairs."""
        state = {} if optimizer is None else optimizer.state.get(self.residual, {})
        # Rprop's step size is no memory of a gradient, and 0 would freeze the newcomer.
        memories = [value for name, value in state.items() if name != "step_size"]
        for tensor in (self.residual, self.residual.grad, *memories):
            if isinstance(tensor, Tensor) and tensor.shape == self.residual.shape:
                tensor.detach()[slots] = 0


class SharedPosterior(nn.Module):
    """logit ρᵢⱼ = (1 + a) logit ρ°ᵢⱼ + b in the support. No parameter belongs to a pair, so all
    labels speak about the same two numbers, and a batch costs nothing for the other pairs.
    """

    moves_outside_pairs = False

    def __init__(self) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(2))

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.change)

    def forward(self, support: Support, chosen: Tensor | None = None) -> Tensor:
        slope, shift = _SHARED_STEP * self.change
        return torch.addcmul(shift, 1 + slope, support.prior_logits(self.change, chosen))

    def outside(self, support: Support, keys: Keys) -> Tensor:
        slope, shift = _SHARED_STEP * self.change
        return ((1 + slope) * support.unobserved_logit + shift).expand(len(keys))

    def forget(self, slots: Tensor, optimizer: torch.optim.Optimizer | None) -> None:
        """No parameter belongs to a slot."""


class SmoothPosterior(nn.Module):
    """logit ρᵢⱼ = zᵢ · zⱼ + bᵢ + bⱼ + s, for every pair; s is `start` plus a learned shift.

    If it `follows_prior`, each pair's logit also has the prior's gap to an unobserved pair's.
    The optimiser sees Z / `unit`, so a small `unit` shortens Adam's steps. `state_dict` holds Z.
    """

    moves_outside_pairs = True

    def __init__(
        self, support: Support, rank: int, start: float, follows_prior: bool, unit: float
    ) -> None:
        super().__init__()
        self.follows_prior, self.unit = follows_prior, unit
        self.start: Tensor
        self.register_buffer("start", torch.tensor(start, dtype=torch.float64))
        self.embedding_in_units = nn.Parameter(torch.empty(support.num_nodes, rank))
        self.bias = nn.Parameter(torch.empty(support.num_nodes))
        self.shift = nn.Parameter(torch.empty(()))
        self.reset_parameters()

    @property
    def embedding(self) -> Tensor:
        """Z, of shape (N, rank)."""
        return self.unit * self.embedding_in_units

    def reset_parameters(self) -> None:
        # Z = 0 is a saddle, and unit noise switches on a quarter of all pairs.
        nn.init.normal_(self.embedding_in_units, std=0.01)
        nn.init.zeros_(self.bias)
        nn.init.zeros_(self.shift)

    @torch.no_grad()
    def add_prior(self, support: Support) -> None:
        """Add to a fresh Z the columns that bring each pair's logit to its prior's."""
        z: Tensor = self.embedding_in_units
        floor = max(float(self.start), support.unobserved_logit)
        if floor > self.start:  # a constant column lifts all pairs from s to the unobserved prior
            z[:, 0] += float(floor - self.start) ** 0.5 / self.unit
            z = z[:, 1:]
        keys = support.fixed_keys
        if len(keys) and not self.follows_prior:
            gap = max(float(support.fixed_logits[0]) - floor, 0)
            z.add_(factorise(keys, len(z), z.shape[1], gap).to(z), alpha=1 / self.unit)

    def forward(self, support: Support, chosen: Tensor | None = None) -> Tensor:
        logits = self.outside(
            support, support.keys if chosen is None else support.keys[chosen.numpy()]
        )
        if self.follows_prior:
            return logits + (support.prior_logits(logits, chosen) - support.unobserved_logit)
        return logits

    def outside(self, support: Support, keys: Keys) -> Tensor:
        ends = (torch.from_numpy(end).to(self.bias.device) for end in decode(keys))
        low, high = (self.bias.index_select(0, end) for end in ends)
        dots = self.unit**2 * pair_dots(self.embedding_in_units, keys)
        return dots + low + high + (self.start.to(self.shift) + self.shift)

    def forget(self, slots: Tensor, optimizer: torch.optim.Optimizer | None) -> None:
        """No parameter belongs to a slot."""

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + "embedding"] = self.unit * destination.pop(
            prefix + "embedding_in_units"
        )

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        if (z := state_dict.pop(prefix + "embedding", None)) is not None:
            state_dict[prefix + "embedding_in_units"] = z / self.unit
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
