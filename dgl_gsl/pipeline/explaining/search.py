"""Finds the few causes that weigh most among many, by adaptive group testing."""

import heapq
from collections.abc import Callable
from math import sqrt

import numpy as np

_FIRST, _BRANCHES, _MOST_TRIES = 8, 4, 48


def heaviest(weigh: Callable[[np.ndarray], float], count: int, wanted: int) -> dict[int, float]:
    """The weights of single causes out of `count`, which are numbered the likeliest first.

    `weigh` gives the weight of several together. A few are all tried. Of many, the first are, and
    the rest in groups, of which the heaviest for its size is parted again and again.
    """
    most, first = _MOST_TRIES + 2 * wanted, max(_FIRST, wanted)
    first = count if count <= most else first
    found = {index: weigh(np.array([index])) for index in range(first)}
    groups, tries = [(0.0, first, count)] * (first < count), first
    while groups and tries < most:
        _, start, stop = heapq.heappop(groups)
        for group in filter(len, np.array_split(np.arange(start, stop), _BRANCHES)):
            weight, tries = weigh(group), tries + 1
            if len(group) == 1:
                found[int(group[0])] = weight
            elif weight != 0:
                heapq.heappush(groups, (-abs(weight) / sqrt(len(group)), group[0], group[-1] + 1))
    return found
