"""The rival on tables: LightGBM on a node's columns and on summaries of its neighbours.

Text becomes a logistic regression's guess from tf-idf. That guess and the shares of the labels
nearby are cross-fitted, so no training node sees its own label.
"""

from collections.abc import Callable

import lightgbm
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from dgl_gsl.evaluation import METRICS
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.store import Row

# isort: split
import dgl
import torch
import torch.nn.functional as F
from torch import Tensor

_LONGEST_NAME = 50  # in characters; a shorter text is split into character n-grams


def plain_trees(run: Run, folders: Folders) -> Row:
    state = run.load(folders)
    data, graph, labels = state.dataset, state.dataset.graph, state.dataset.labels
    train, val, test = (mask.nonzero().flatten() for mask in vars(state.split).values())

    def cross_fitted(rows_from: Callable[[Tensor], Tensor], folds: int) -> Tensor:
        rows = rows_from(train)
        for rest, fold in KFold(folds, shuffle=True, random_state=run.seed).split(train):
            rows[train[fold]] = rows_from(train[rest])[train[fold]]
        return rows

    def shares_nearby(known: Tensor) -> Tensor:
        seen = torch.zeros(data.num_nodes, data.num_classes)
        seen[known, labels[known]] = 1
        hops = _two_hops(graph, seen, dgl.ops.copy_u_mean)
        return torch.cat([x / x.sum(dim=1, keepdim=True) for x in hops], dim=1)

    columns = [graph.in_degrees()[:, None], *([] if data.features is None else [data.features])]
    columns += [cross_fitted(_guesser(x.to_pylist(), labels), 3) for x in data.texts.values()]
    own = torch.cat(columns, dim=1).float()
    table = [own, cross_fitted(shares_nearby, 10)]
    for pool in (dgl.ops.copy_u_mean, dgl.ops.copy_u_max):
        table += _two_hops(graph, own, pool)
    x, y = torch.cat(table, dim=1).numpy(), labels.numpy()
    settings = {"objective": "multiclass", "num_class": data.num_classes, "learning_rate": 0.05}
    settings |= {"feature_fraction": 0.7, "min_data_in_leaf": 20 if len(train) > 500 else 5}
    trees = lightgbm.train(
        settings | {"early_stopping_round": 30, "seed": run.seed, "verbose": -1},
        lightgbm.Dataset(x[train], y[train]),
        600,
        [lightgbm.Dataset(x[val], y[val])],
    )
    return {
        name: METRICS[data.metric](torch.from_numpy(trees.predict(x[nodes])), labels[nodes])
        for name, nodes in (("validation", val), ("test", test))
    }


def _two_hops(graph: dgl.DGLGraph, rows: Tensor, pool: Callable) -> list[Tensor]:
    near = pool(graph, rows).nan_to_num(neginf=0)
    return [near, pool(graph, near).nan_to_num(neginf=0)]


def _guesser(cells: list[str | None], labels: Tensor) -> Callable[[Tensor], Tensor]:
    texts = [cell or "" for cell in cells]
    are_names = np.median([len(text) for text in texts]) < _LONGEST_NAME
    tokens = {"analyzer": "char_wb", "ngram_range": (2, 4)} if are_names else {}
    words = TfidfVectorizer(min_df=2, sublinear_tf=True, **tokens).fit_transform(texts)

    def guess(known: Tensor) -> Tensor:
        model = LogisticRegression(C=3, max_iter=60).fit(words[known.numpy()], labels[known])
        of_classes = F.one_hot(torch.from_numpy(model.classes_), int(labels.max()) + 1)
        return torch.from_numpy(model.predict_proba(words)).float() @ of_classes.float()

    return guess
