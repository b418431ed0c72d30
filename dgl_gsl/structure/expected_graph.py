"""What the prior's expected graph says about a node and about a pair. No label plays any part."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.ops.overlap import adamic_adar
from dgl_gsl.ops.pairs import Keys, decode

NODE_COLUMNS, PAIR_COLUMNS = 2, 5


class ExpectedGraph:
    """Each of the sorted `keys` weighs its probability. Some of them are `observed`."""

    def __init__(
        self, keys: Keys, probabilities: np.ndarray, observed: np.ndarray, num_nodes: int
    ) -> None:
        self.keys, self._num_nodes = keys, num_nodes
        self._weights, self._observed = probabilities.astype(np.float32), observed

    @cached_property
    def of_nodes(self) -> Tensor:
        """The log of each node's expected degree, and of its observed one, with the self-loop."""
        ends = decode(self.keys)
        degrees = [
            1 + sum(np.bincount(nodes, weights, self._num_nodes) for nodes in ends)
            for weights in (self._weights, self._observed)
        ]
        return torch.from_numpy(np.log(np.column_stack(degrees), dtype=np.float32))

    def of_pairs(self, keys: Keys) -> Tensor:
        """The ends' shared neighbours on three scales, and the smaller and larger log degree."""
        shared = adamic_adar(self.keys, torch.from_numpy(self._weights), self._num_nodes, keys)
        small, large = torch.stack([self.of_nodes[x, 0] for x in decode(keys)]).aminmax(dim=0)
        cosine = shared / ((small + large) / 2).exp()
        columns = (shared + 0.05).log(), (cosine + 1e-3).log(), shared / small.exp(), small, large
        return torch.stack(columns, dim=1)
