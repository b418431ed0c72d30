"""How well a run's `labels.csv` finds wrong labels, beside a vote of the labelled neighbours.

A case's file holds the true classes under the extra key `clean_labels`.
"""

from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from dgl_gsl.pipeline import State
from dgl_gsl.pipeline.label_table import label_table
from pipelines.experiments.measures import scores_of, trained
from pipelines.experiments.runs import Folders, Run
from pipelines.experiments.store import Row


def with_wrong_labels(run: Run, folders: Folders) -> Row:
    """The AUROCs are over the training and validation labels, judged without the others."""
    state = trained(run, run.load(folders))
    data, is_known = state.dataset, state.split.train | state.split.val
    with np.load(run.source(folders)) as stored:
        is_wrong = (data.labels.numpy() != stored["clean_labels"])[is_known]
    alone = replace(state, dataset=replace(data, labels=data.labels.masked_fill(~is_known, -1)))
    return scores_of(state) | {
        f"{name}_alone": float(roc_auc_score(is_wrong, doubts_of(alone)[is_known]))
        for name, doubts_of in (("ours", _ours), ("vote", _neighbour_vote))
    }


def _ours(state: State) -> np.ndarray:
    table, doubts = label_table(state), np.zeros(state.dataset.num_nodes)
    doubts[table["node"]] = table["error_probability"]
    return doubts


def _neighbour_vote(state: State) -> np.ndarray:
    """The share of labelled neighbours with another class, smoothed by one that is undecided."""
    labels, (source, target) = state.dataset.labels, state.dataset.graph.edges()
    votes = labels[source] >= 0
    against = votes & (labels[source] != labels[target])
    against, votes = (target[x].bincount(minlength=len(labels)) for x in (against, votes))
    return ((against + 0.5) / (votes + 1)).numpy()
