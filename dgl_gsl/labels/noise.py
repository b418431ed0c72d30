"""Class-conditional label noise, fitted to guesses that never saw the labels that they judge.

    p(true = c | i)  = softmax(sᵢ w + b)_c          K guesses' scores sᵢ [C, K], pooled
    p(given = y | i) = Σ_c p(true = c | i) T_cy     T_cc = 1 − ε_c, and T_cy = ε_c R_cy elsewhere

A weak guess and noise both cause disagreement, but only noise causes it where the guess is surest.
That tells ε from w. The fit is the mode of the posterior, with logit ε_c ~ N(θ, 0.5²) and a
Dirichlet prior on each row of R. Time is O(n C K + C²) a step, for n ≤ 5,000 labels.

Mistakes that are as predictable as right labels pass for the truth.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

_MOST_LABELS, _MOST_SCORES = 5_000, 1 << 20
_SPREAD_OF_WEIGHTS, _SPREAD_OF_BIASES, _SPREAD_OF_RATES = 3.0, 1.0, 0.5
_USUAL_RATE, _SPREAD_OF_THE_MEAN_RATE = 0.05, 2.0
_PRIOR_MISTAKES_A_CLASS = 4.0
_MOST_CLASSES = 128  # with more, R is uniform
_LIMIT = {"maxiter": 200}


def sample_size(num_classes: int) -> int:
    """How many labels are enough for a fit."""
    return max(min(_MOST_LABELS, _MOST_SCORES // num_classes), 1)


@dataclass(frozen=True)
class Noise:
    """`transitions` is T [C, C], with a row for each true class, and `cost` what was minimised."""

    weights: np.ndarray
    biases: np.ndarray
    transitions: np.ndarray
    cost: float

    @classmethod
    def fit(cls, scores: np.ndarray, given: np.ndarray, most: float = 0.6) -> "Noise":
        """From scores [n, C, K] and classes [n]. The typical class's ε is at `most` this."""
        from scipy.optimize import minimize  # slow to import

        _, classes, guesses = scores.shape
        scores = (scores - scores.mean(axis=1, keepdims=True)).astype(np.float64)
        unit = np.sqrt(np.square(scores).mean(axis=(0, 1)))
        unit[unit < 1e-9] = np.inf  # a guess that says nothing gets no weight
        top = logit(min(most, 0.9 * (1 - 1 / classes)))  # beyond chance, classes would swap names
        start = np.zeros(1 + guesses + 2 * classes + classes**2 * (classes <= _MOST_CLASSES))
        start[0], start[1 : 1 + guesses] = min(logit(0.2), top), 1 / guesses
        low, high = np.full_like(start, -np.inf), np.full_like(start, np.inf)
        # A guess that leaves a label out leans against it, which a negative weight could read.
        high[0], low[1 : 1 + guesses] = top, 0
        step, scores = _steps(given, classes, guesses)[: len(start)], scores / unit

        def in_steps(z: np.ndarray) -> tuple[float, np.ndarray]:
            cost, gradient = cost_and_gradient(z * step, scores, given)
            return cost, gradient * step

        bounds, options = np.stack([low, high], axis=1) / step[:, None], {"ftol": 1e-7}
        best = minimize(in_steps, start / step, jac=True, bounds=bounds, options=options | _LIMIT)
        _, weights, biases, _, rates, mistakes = _unpacked(best.x * step, classes, guesses)
        return cls(weights / unit, biases, _transitions(rates, mistakes), float(best.fun))

    def beliefs(self, scores: np.ndarray) -> np.ndarray:
        """p(true) [n, C], before the given label is seen."""
        return softmax(scores @ self.weights + self.biases, axis=1)

    def posterior(self, scores: np.ndarray, given: np.ndarray) -> np.ndarray:
        """p(true | given) [n, C]."""
        joint = self.beliefs(scores) * self.transitions.T[given]
        return joint / joint.sum(axis=1, keepdims=True)

    def errors(self, scores: np.ndarray, given: np.ndarray) -> np.ndarray:
        """p(true ≠ given) [n], summed over the other classes so that small ones stay exact."""
        is_other = np.arange(len(self.biases)) != given[:, None]
        return (self.posterior(scores, given) * is_other).sum(axis=1).clip(max=1)


def cost_and_gradient(x: np.ndarray, scores: np.ndarray, given: np.ndarray) -> tuple[float, Any]:
    """The negative log posterior at x = (θ, w, b, logit ε − θ, the logits of R)."""
    _, classes, guesses = scores.shape
    level, weights, biases, offsets, rates, mistakes = _unpacked(x, classes, guesses)
    flat, is_other = scores.reshape(-1, guesses), ~np.eye(classes, dtype=bool)
    beliefs = softmax((flat @ weights).reshape(-1, classes) + biases, axis=1)
    joint = beliefs * _transitions(rates, mistakes).T[given]
    likelihoods = joint.sum(axis=1, keepdims=True).clip(min=1e-300)
    posterior, counts = joint / likelihoods, np.zeros((classes, classes))
    np.add.at(counts.T, given, posterior)

    mean = np.zeros(1 + guesses + 2 * classes)
    mean[0], mean[1] = logit(_USUAL_RATE), 1  # with few labels, the first guess orders them
    spreads = _SPREAD_OF_THE_MEAN_RATE, _SPREAD_OF_WEIGHTS, _SPREAD_OF_BIASES, _SPREAD_OF_RATES
    spread = np.repeat(spreads, [1, guesses, classes, classes])
    deviations = (np.concatenate([level, weights, biases, offsets]) - mean) / spread
    imagined = _PRIOR_MISTAKES_A_CLASS / (classes - 1)
    log_mistakes = np.log((classes - 1) * mistakes[is_other].clip(min=1e-300)).sum()
    cost = deviations @ deviations / 2 - np.log(likelihoods).sum() - imagined * log_mistakes

    of_logits, wrong = beliefs - posterior, (counts + imagined) * is_other
    of_rates = rates * counts.sum(axis=1) - (counts * is_other).sum(axis=1)
    of_likelihood = [[of_rates.sum()], of_logits.ravel() @ flat, of_logits.sum(axis=0), of_rates]
    of_mistakes = mistakes * wrong.sum(axis=1, keepdims=True) - wrong
    gradient = np.append(np.concatenate(of_likelihood) + deviations / spread, of_mistakes)
    return cost, gradient[: len(x)]


def _steps(given: np.ndarray, classes: int, guesses: int) -> np.ndarray:
    """Roughly each number's standard error. In these units L-BFGS needs far fewer steps."""
    counts = np.bincount(given, minlength=classes) / 10
    by_kind = np.full(1 + guesses, counts.sum()), counts, counts, counts.repeat(classes) / classes
    return (np.concatenate(by_kind) + 1) ** -0.5


def _unpacked(x: np.ndarray, classes: int, guesses: int) -> tuple[np.ndarray, ...]:
    level, weights, biases, offsets, rest = np.split(x, np.cumsum([1, guesses, classes, classes]))
    rest = rest.reshape(classes, classes) if len(rest) else np.zeros(1)
    others = np.where(np.eye(classes, dtype=bool), -np.inf, rest)
    return level, weights, biases, offsets, expit(level + offsets), softmax(others, axis=1)


def _transitions(rates: np.ndarray, mistakes: np.ndarray) -> np.ndarray:
    return np.diag(1 - rates) + rates[:, None] * mistakes
