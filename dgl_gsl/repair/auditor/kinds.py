"""Which nodes can link: by their declared kinds, and by the sides of a two-sided graph."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from dgl_gsl._runtime.chunks import chunks
from dgl_gsl.ops.pairs import Keys, contains, decode, distinct, ends_of

_POWER_STEPS, _VOTES = 40, 4
# Of the independent cycles, the share that a link within a side may close. With no sides it is ⅓.
_MOST_ODD = 0.12
# Each cycle is even by chance half the time. With fewer, one side must also be the more crowded.
_FEWEST_CYCLES, _LEAST_IMBALANCE = 5, 0.2


class Kinds:
    """`declared` is −1 where unknown. Sides are sought in the symmetric `matrix`, if given.

    of_node: [N] numbers from 0, one for each declared kind on each side.
    """

    def __init__(
        self,
        observed: Keys,
        declared: np.ndarray | None,
        num_nodes: int,
        matrix: sp.csr_array | None = None,
    ) -> None:
        self._declared = np.zeros(num_nodes, np.int64) if declared is None else declared + 1
        parts = chunks(0 if declared is None else len(observed))
        codes = (distinct(self._codes(*decode(observed[part]))) for part in parts)
        self._linked = distinct(observed[:0], *codes)
        sides, self._component = None, np.zeros(num_nodes, np.int8)
        if matrix is not None:
            component = connected_components(matrix, directed=False)[1]
            sides = _sides(matrix, component, *decode(observed))
        self.are_two_sided = sides is not None
        if sides is None or (
            len(self._linked) == 1 and np.ptp(self._declared[ends_of(observed[:1])])
        ):
            sides = np.zeros(num_nodes, np.int8)  # two kinds also place the small components
        else:
            self._component = component
        self._sides = sides
        self.of_node = np.unique(3 * self._declared + sides, return_inverse=True)[1]
        self.are_several = bool(self.of_node.any())

    def can_link(self, keys: Keys) -> np.ndarray:
        """False for two nodes of one side, and for declared kinds that no link joins."""
        low, high = decode(keys)
        is_unknown = (self._declared[low] == 0) | (self._declared[high] == 0)
        is_seen = is_unknown | contains(self._linked, self._codes(low, high))
        is_one_side = self._sides[low] * self._sides[high] > 0
        return is_seen & (~is_one_side | self.are_unplaced(keys))

    def are_unplaced(self, keys: Keys) -> np.ndarray:
        """Whether only a path could tell if the ends are of one side, and none joins them."""
        low, high = decode(keys)
        return self._component[low] != self._component[high]

    def may_propose(self, keys: Keys) -> np.ndarray:
        return self.can_link(keys) & ~self.are_unplaced(keys)

    def _codes(self, low: Keys, high: Keys) -> Keys:
        first, second = self._declared[low], self._declared[high]
        return np.minimum(first, second) * (len(self._declared) + 1) + np.maximum(first, second)


def _sides(matrix: sp.csr_array, component: np.ndarray, low: Keys, high: Keys) -> np.ndarray | None:
    """A two-colouring that all links respect, or all but a few. The busier side is +1."""
    nodes, degree = matrix.shape[0], np.diff(matrix.indptr)
    # In the double cover, a component with no odd cycle falls into two.
    cover = sp.csr_array(sp.kron(sp.csr_array([[0, 1], [0, 0]]), matrix))
    sides = np.sign(np.subtract(*connected_components(cover, directed=False)[1].reshape(2, -1)))
    if not sides.all():
        sides = np.where(sides != 0, sides, _nearly_sides(matrix, degree))
    odd, cycles = (
        np.count_nonzero(sides[low] == sides[high]),
        len(low) - nodes + component.max() + 1,
    )
    if len(low) == 0 or odd > _MOST_ODD * cycles:
        return None
    surplus = np.bincount(component, sides * (degree > 0))
    if cycles < _FEWEST_CYCLES and abs(surplus).sum() < _LEAST_IMBALANCE * np.count_nonzero(degree):
        return None
    is_crowded = surplus > 0  # both sides have the same number of links
    return np.where(is_crowded[component], -sides, sides) * (degree > 0)


def _nearly_sides(matrix: sp.csr_array, degree: np.ndarray) -> np.ndarray:
    """The signs of the random walk's lowest eigenvector, mended by the neighbours' votes."""
    rng = np.random.default_rng(0)
    x, scale = rng.standard_normal(len(degree), np.float32), 1 / np.maximum(degree, 1, dtype="f")
    for _ in range(_POWER_STEPS):
        x = 0.2 * x - 0.8 * scale * (matrix @ x)
    sides = np.where(x > 0, 1, -1)
    for _ in range(_VOTES):
        is_outvoted = (sides * (matrix @ sides) > 0) & (rng.random(len(x)) < 0.7)
        sides[is_outvoted] *= -1
    return sides
