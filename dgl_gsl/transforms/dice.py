"""DICE: delete internally, connect externally."""

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.errors import DataError
from dgl_gsl.ops.pairs import Keys, decode, draw_from, encode, nth_free
from dgl_gsl.transforms.changes import EdgeChanges
from dgl_gsl.transforms.corruption import Corruption


class Dice(Corruption):
    """Remove edges within classes and add edges across them, as an attacker who knows all labels.

    The simulated attacker reads every label, test labels included, so the corrupted graph carries
    information about them: say so when you report a score on it. Half of the changes, rounded
    down, are removals and the rest are additions, both uniform. Pairs with an unlabelled node
    (−1 or NaN) are left alone.

    >>> import dgl, torch
    >>> ring = dgl.graph((range(10), [*range(1, 10), 0]))
    >>> graph, changes = Dice(0.4, seed=0).apply(ring, torch.arange(10) // 5)
    >>> len(changes.added), len(changes.removed)
    (2, 2)
    """

    max_amount = 2

    def choose(
        self,
        pairs: Keys,
        count: int,
        num_nodes: int,
        labels: Tensor | None,
        rng: np.random.Generator,
    ) -> EdgeChanges:
        classes = _classes_of(labels, num_nodes)
        low, high = decode(pairs)
        labelled = (classes[low] >= 0) & (classes[high] >= 0)
        agree = classes[low] == classes[high]
        within, across = pairs[labelled & agree], pairs[labelled & ~agree]
        self.require_enough(count // 2, len(within), "edges within classes")
        removed = draw_from(within, count // 2, rng)
        added = self._draw_across(classes, across, count - len(removed), rng)
        return EdgeChanges(added=added, removed=removed)

    def _draw_across(
        self, classes: np.ndarray, taken: Keys, count: int, rng: np.random.Generator
    ) -> Keys:
        # With the nodes lined up by class, each one pairs with all that stand before its class.
        # That numbers the pairs across classes without gaps, so no draw is ever rejected.
        line = np.argsort(classes, kind="stable")[np.count_nonzero(classes < 0) :]
        partners = np.searchsorted(classes[line], classes[line])
        first_number = partners.cumsum() - partners
        place = np.zeros(len(classes), dtype=np.int64)
        place[line] = np.arange(len(line))
        earlier, later = np.sort(place[np.stack(decode(taken))], axis=0)

        free = int(partners.sum()) - len(taken)
        self.require_enough(count, free, "free pairs across classes")
        numbers = nth_free(np.sort(first_number[later] + earlier), draw_from(free, count, rng))
        later = np.searchsorted(first_number, numbers, side="right") - 1
        return np.sort(encode(line[later], line[numbers - first_number[later]]))


def _classes_of(labels: Tensor | None, num_nodes: int) -> np.ndarray:
    if labels is None:
        raise DataError("Dice needs labels. Call apply(graph, labels) or set graph.ndata['label'].")
    labels = torch.as_tensor(labels)
    if labels.shape not in ((num_nodes,), (num_nodes, 1)):
        raise DataError(
            f"Dice needs one class for each of the {num_nodes} nodes, but the labels have shape "
            f"{list(labels.shape)}. For multi-label data, choose another corruption."
        )
    return labels.detach().cpu().flatten().double().nan_to_num(-1).numpy()
