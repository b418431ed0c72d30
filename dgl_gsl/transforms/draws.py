"""Uniform draws from sorted sets of integers, and from the integers outside them."""

import numpy as np

from dgl_gsl.ops.pairs import Keys


def draw_from(population: Keys | int, count: int, rng: np.random.Generator) -> Keys:
    """`count` distinct members, sorted. An integer n stands for 0 … n − 1."""
    return np.sort(rng.choice(population, count, replace=False, shuffle=False))


def nth_free(taken: Keys, ranks: Keys) -> Keys:
    """The integers of the given ranks among those from 0 up that are not in sorted `taken`."""
    return ranks + np.searchsorted(taken - np.arange(len(taken)), ranks, side="right")
