"""The noise model, the guesses that it pools, and the ranking of any model's labels."""

import dgl
import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax

from dgl_gsl.errors import DataError, SettingError
from dgl_gsl.labels import guesses, rank_labels
from dgl_gsl.labels.guesses import Clues, ridge_regression, self_training
from dgl_gsl.labels.noise import Noise, cost_and_gradient
from dgl_gsl.ops.propagation import adjacency_of


def drawn(probabilities, rng):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


def some_clues(nodes=40):
    graph = dgl.to_bidirected(dgl.remove_self_loop(dgl.rand_graph(nodes, 80)))
    adjacency = adjacency_of(graph, None, torch.empty(0))
    return Clues(torch.randn(nodes, 5), torch.randn(nodes, 2), adjacency), graph


def test_the_gradient_is_that_of_the_cost():
    rng = np.random.default_rng(0)
    given, x = (rng.normal(size=(30, 4, 2)), rng.integers(4, size=30)), rng.normal(size=27)
    numeric = approx_fprime(x, lambda x: cost_and_gradient(x, *given)[0], 1e-7)
    np.testing.assert_allclose(cost_and_gradient(x, *given)[1], numeric, atol=1e-4)


@pytest.mark.parametrize("rate", [0.0, 0.3])
def test_the_fit_tells_noise_from_a_weak_guess(rate):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 3, 1))
    transitions = (1 - rate) * np.eye(3) + rate * np.roll(np.eye(3), 1, axis=1)
    given = drawn(transitions[drawn(softmax(3 * scores[..., 0], axis=1), rng)], rng)
    noise = Noise.fit(scores, given)
    np.testing.assert_allclose(noise.transitions, transitions, atol=0.06)
    assert noise.weights[0] == pytest.approx(3, abs=0.6)


def test_leave_one_out_equals_refitting_without_the_node(monkeypatch):
    monkeypatch.setattr(guesses, "_RIDGES", (2.0,))
    clues, nodes, rows = some_clues()[0], torch.arange(25), torch.randn(25, 3)
    x = torch.cat([clues.rows(torch.arange(40)), torch.ones(40, 1)], dim=1).double()
    penalty = torch.diag(torch.tensor([2.0] * (x.shape[1] - 1) + [0.0]))

    def dense(node):
        seen = nodes[nodes != node]
        gram = x[seen].T @ x[seen] + penalty
        return x[node] @ torch.linalg.solve(gram, x[seen].T @ rows[seen].double())

    expected = torch.stack([dense(node) for node in range(40)])
    torch.testing.assert_close(ridge_regression(clues, nodes, rows)(torch.arange(40)), expected)


def test_no_guess_reads_the_label_that_it_judges():
    (clues, graph), nodes = some_clues(), torch.arange(25)
    rows = torch.eye(3)[nodes % 3]
    other = rows.index_put((torch.tensor([4]),), rows[5])
    before, after = (
        self_training(clues, nodes, x, torch.ones(3) / 3)(nodes) for x in (rows, other)
    )
    assert before[4].equal(after[4])
    assert not before.equal(after)
    links = torch.zeros(40, 40).index_put_(graph.edges(), torch.ones(()))
    torch.testing.assert_close(clues.sum_over_neighbours(nodes, rows), links[:, :25] @ rows)


@pytest.mark.parametrize("task", ["classes", "tags", "number"])
def test_planted_errors_come_first_with_their_true_label(task):
    rng = np.random.default_rng(0)
    hidden, wrong = 12 * rng.normal(size=(400, 4)), np.arange(10, 400, 20)
    if task == "classes":
        predictions, truth = softmax(hidden, axis=1), hidden.argmax(axis=1)
        spoiled, unknown = (truth + 1) % 4, -1
    elif task == "tags":
        predictions, truth = expit(hidden), (hidden > 0) * 1.0
        spoiled, unknown = np.abs(truth - [0, 1, 0, 0]), np.nan
    else:
        predictions, truth = hidden[:, 0], hidden[:, 0] + rng.normal(size=400) / 2
        spoiled, unknown = truth + 15, np.nan
    labels = truth.copy()
    labels[wrong], labels[:5] = spoiled[wrong], unknown
    nodes, suggested, errors = rank_labels(predictions, labels, task)
    assert sorted(nodes) == list(range(5, 400))
    assert set(nodes[:15]) <= set(wrong)
    np.testing.assert_allclose(suggested[:15], truth[nodes[:15]], atol=2 * (task == "number"))
    assert (np.diff(errors) <= 0).all()
    assert errors.sum() == pytest.approx(len(wrong), abs=6)


def test_very_few_labels_and_very_many_classes_are_ranked():
    assert rank_labels([[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]], [0, 1, 1]).nodes[0] == 1
    labels = np.arange(150)
    labels[7] = 8
    ranked = rank_labels(torch.eye(150, requires_grad=True), labels)
    assert (ranked.nodes[0], ranked.suggested[0]) == (7, 7)


@pytest.mark.parametrize(
    ("predictions", "labels", "task", "words"),
    [
        ([0.2, 0.7], [0, 1], None, "a column for each class"),
        ([[2.0, -1.0]], [0], None, "row 0: 2.0 must be a probability"),
        ([[0.5, 0.5]], [2], None, "a class from 0 to 1"),
        ([[0.5, 0.5]], [0, 1], None, r"labels has shape \[2\]"),
        ([[0.5, 0.5]], [-1], None, "no labelled node"),
        ([[0.5, 0.5]], ["cat"], None, "Give classes by index"),
        ([1.0, np.nan], [1.0, 2.0], "number", "row 1: nan must be finite"),
        ([[0.5, 0.5]], [0], "class", "Did you mean 'classes'"),
    ],
)
def test_bad_input_is_refused(predictions, labels, task, words):
    with pytest.raises((DataError, SettingError), match=words):
        rank_labels(predictions, labels, task)
