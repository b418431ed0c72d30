"""The support: the pairs that a sampled graph may hold.

Each pair sits in a slot. The first slots hold the observed pairs and those that the prior lists,
for good. The others hold candidates, which come and go. The number of slots never changes, so a
parameter per slot keeps its shape and its optimiser state, whatever the optimiser.
"""

from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor, nn

from dgl_gsl._runtime.memo import remembered, uploaded
from dgl_gsl.errors import DataError
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import Keys, contains, count_pairs, pairs_of
from dgl_gsl.structure.expected_graph import ExpectedGraph
from dgl_gsl.structure.prior import EdgePrior

_VACANT = -1


class Support(nn.Module):
    """`keys`, `slots` and `prior_logits` list the P pairs in one order.

    With no room for candidates, pair k sits in slot k, and there are no `slots`. The state is
    `slot_keys` and the prior's logits.
    """

    slot_keys: Tensor
    fixed_logits: Tensor

    def __init__(self, graph: dgl.DGLGraph, prior: EdgePrior, candidates_per_node: int) -> None:
        super().__init__()
        observed_keys = pairs_of(graph)
        self.num_nodes, self.idtype = graph.num_nodes(), graph.idtype
        self.fixed_keys, logits = prior.own_logits(observed_keys, self.num_nodes)
        self._is_observed = contains(observed_keys, self.fixed_keys)
        free = count_pairs(self.num_nodes) - len(self.fixed_keys)
        vacant = np.full(min(candidates_per_node * self.num_nodes, free), _VACANT)
        self.has_candidates = len(vacant) > 0
        slot_keys = np.append(self.fixed_keys, vacant) if self.has_candidates else self.fixed_keys
        self.register_buffer("slot_keys", torch.from_numpy(slot_keys))
        # The last entry is the prior of every other pair.
        logits = np.append(logits, logits.dtype.type(prior.unobserved_logit))
        self.register_buffer("fixed_logits", torch.from_numpy(logits))
        self._index()

    @property
    def observed(self) -> np.ndarray:
        """Whether the graph links each of `keys`."""
        return np.append(self._is_observed, np.zeros(len(self.candidate_keys), bool))

    @property
    def pairs(self) -> PairGraph:
        """Its DGLGraph is built when first asked for, and again after each refresh."""
        return PairGraph(self.keys, self.num_nodes, self.idtype)

    @property
    def unobserved_logit(self) -> float:
        return remembered(_last, self.fixed_logits)

    @property
    def num_outside(self) -> int:
        return count_pairs(self.num_nodes) - len(self.keys)

    @property
    def candidate_keys(self) -> Keys:
        return self.keys[len(self.fixed_keys) :]

    def expected_graph(self) -> ExpectedGraph:
        """Under the prior, without the candidates."""
        probabilities = self.fixed_logits[:-1].sigmoid().cpu().numpy()
        return ExpectedGraph(self.fixed_keys, probabilities, self._is_observed, self.num_nodes)

    def prior_logits(self, like: Tensor, chosen: Tensor | None = None) -> Tensor:
        """Of all pairs, or of those at the `chosen` indices in `keys`."""
        fixed = uploaded(self.fixed_logits, like.device)
        if chosen is not None:
            return fixed[chosen.clamp(max=len(fixed) - 1).to(fixed.device)].to(like)
        if not self.has_candidates:
            return fixed[:-1].to(like)
        return torch.cat([fixed[:-1], fixed[-1].expand(len(self.candidate_keys))]).to(like)

    @torch.inference_mode(False)
    def replace_candidates(self, chosen: Keys) -> Tensor:
        """Make the sorted `chosen` the candidates, and return the slots that changed hands."""
        if not self.has_candidates:
            return self.slot_keys[:0]
        before = self.slot_keys.cpu().numpy()
        after = before.copy()
        candidates = after[len(self.fixed_keys) :]
        stays = contains(chosen, candidates)
        newcomers = chosen[~contains(np.sort(candidates[stays]), chosen)]
        candidates[~stays] = _VACANT
        candidates[np.flatnonzero(~stays)[: len(newcomers)]] = newcomers
        self.slot_keys = torch.from_numpy(after).to(self.slot_keys.device)
        self._index()
        return torch.from_numpy(np.flatnonzero(before != after)).to(self.slot_keys.device)

    @torch.inference_mode(False)
    def _index(self) -> None:
        if not self.has_candidates:  # on a huge graph, each copy of the keys costs a gigabyte
            self.keys = self.sorted_keys = self.fixed_keys
            return
        slot_keys = self.slot_keys.cpu().numpy()
        fixed = len(self.fixed_keys)
        # Sorted keys keep the sparse passes' reads close together.
        order = fixed + np.argsort(slot_keys[fixed:])
        slots = np.append(np.arange(fixed), order[slot_keys[order] != _VACANT])
        self.keys = slot_keys[slots]
        self.sorted_keys = np.sort(self.keys)
        self.slots = torch.from_numpy(slots)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        stored = state_dict.get(prefix + "slot_keys", self.slot_keys)
        if not np.array_equal(stored[: len(self.fixed_keys)].cpu(), self.fixed_keys):
            raise DataError(
                "These weights belong to a VGCN with other edges. Build the model on the graph "
                "and the prior that it was trained with."
            )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
        self._index()


def _last(values: Tensor) -> float:
    return float(values[-1])
