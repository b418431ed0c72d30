"""The guesses at a node's class, side by side, and the noise that best explains the labels."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dgl_gsl.labels.guesses import Clues, Guess, at_most, ridge_regression, self_training
from dgl_gsl.labels.noise import Noise, sample_size

_FEW_LABELS = 5_000  # with more, the unlabelled nodes have little to add
_MOST_LIKELIHOODS = 1 << 17
_LEAST_SHARE_OF_THE_USUAL = 0.2


@dataclass(frozen=True, eq=False)
class ClassGuesses:
    """They learn from the labels of `teachers` alone, and are calibrated on the `sample`'s.

    `votes` [N, C] counts the neighbours among the teachers, whose class shares are `usual`.
    """

    clues: Clues
    labels: Tensor
    teachers: Tensor
    sample: Tensor
    usual: Tensor
    votes: Tensor
    ridge: Guess
    taught: Guess | None = None

    @classmethod
    def of(
        cls, clues: Clues, labels: Tensor, num_classes: int, teachers: Tensor, known: Tensor
    ) -> "ClassGuesses":
        """Of the `labels` [N], only those of the `known` nodes are read, `teachers` among them."""
        sample = known[at_most(sample_size(num_classes), len(known))]
        rows = F.one_hot(labels[teachers], num_classes).float()
        votes = clues.sum_over_neighbours(teachers, rows)
        ridge = ridge_regression(clues, teachers, rows)
        guesses = cls(clues, labels, teachers, sample, _shares(rows), votes, ridge)
        return guesses._taught(rows, _shares(F.one_hot(labels[sample], num_classes)))

    def scores(self, nodes: Tensor) -> np.ndarray:
        """[n, C, K]"""
        linear, votes = self.ridge(nodes).float(), self.votes[nodes].clamp(min=0)
        ratios = (linear / self.usual).clamp(min=_LEAST_SHARE_OF_THE_USUAL), 1 + votes / self.usual
        scores = [linear - self.usual, *(x.log() for x in ratios)]
        return torch.stack(scores + ([self.taught(nodes)] if self.taught else []), dim=2).numpy()

    def evidence(self) -> tuple[np.ndarray, np.ndarray]:
        """What `Noise.fit` takes."""
        return self.scores(self.sample), self.labels[self.sample].numpy()

    def under(self, noise: Noise) -> "ClassGuesses":
        """With a self-training that trusts each label only as far as the `noise` allows."""
        likelihoods = torch.from_numpy(noise.transitions.T).float()[self.labels[self.teachers]]
        shares = _shares(torch.from_numpy(noise.posterior(*self.evidence())))
        return self._taught(likelihoods, shares)

    def _taught(self, likelihoods: Tensor, shares: Tensor) -> "ClassGuesses":
        if len(likelihoods) > _FEW_LABELS or likelihoods.numel() > _MOST_LIKELIHOODS:
            return self
        return replace(self, taught=self_training(self.clues, self.teachers, likelihoods, shares))


def _shares(rows: Tensor) -> Tensor:
    """None is 0."""
    return F.normalize(rows.sum(dim=0).float() + 0.5, p=1, dim=0)
