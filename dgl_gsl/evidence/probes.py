"""Quick models that tell, on validation, whether some columns add anything to others."""

import numpy as np
import torch
from torch import Tensor

from dgl_gsl.evidence.targets import Targets

_MOST_ROWS = 4_000
_RIDGES = (0.01, 0.1, 1.0, 10.0)
_TREES, _ALIKE = 48, 16


def linear_errors(x: Tensor, train: Targets, val: Targets) -> Tensor:
    """The squared error of ridge regression at each validation node, at its best strength.

    A guess is replaced by the mean label of the other validation nodes that it is nearest to.
    Else a right but timid guess would count as a large error.
    """
    train, val = train.at_most(_MOST_ROWS), val.at_most(_MOST_ROWS)
    mean = x[train.nodes].double().mean(dim=0)
    seen, held_out = x[train.nodes].double() - mean, x[val.nodes].double() - mean
    values, axes = torch.linalg.eigh(seen.T @ seen)
    right, left = axes.T @ (seen.T @ train.rows.double()), held_out @ axes
    unit = values.mean().clamp(min=1e-12)
    guesses = (left @ (right / (values + ridge * unit)[:, None]) for ridge in _RIDGES)
    best = min(guesses, key=lambda guess: _errors(guess, val).mean()).float()
    distances = torch.cdist(best, best).fill_diagonal_(torch.inf)
    alike = distances.topk(min(_ALIKE, 1 + len(val) // 20), largest=False).indices
    return _errors(val.rows[alike].mean(dim=1), val)


def forest_errors(x: Tensor, train: Targets, val: Targets) -> Tensor:
    """The same of a forest, which also sees what columns say only together."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow to import

    train, val = train.at_most(_MOST_ROWS), val.at_most(_MOST_ROWS)
    forest = ExtraTreesRegressor(_TREES, min_samples_leaf=3, max_features=0.5, random_state=0)
    forest.fit(x[train.nodes].numpy(), np.squeeze(train.rows.numpy()))
    return _errors(torch.from_numpy(forest.predict(x[val.nodes].numpy())), val)


def _errors(guess: Tensor, val: Targets) -> Tensor:
    return (guess.reshape(val.rows.shape) - val.rows).square().sum(dim=1)
