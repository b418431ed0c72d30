"""The evidence: what it holds, what it must not hold, and what it leaves out."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from dgl_gsl.data import Dataset, Tables, load
from dgl_gsl.errors import DataError, DataWarning
from dgl_gsl.evidence import Fitted, Targets
from dgl_gsl.evidence.edges import Edges
from dgl_gsl.evidence.nearby import nearby_labels
from dgl_gsl.evidence.screening import chance
from dgl_gsl.evidence.tokens import fit_guess
from dgl_gsl.ops.pairs import pair_set
from dgl_gsl.ops.propagation import adjacency_of
from dgl_gsl.ops.strengths import Strengths
from dgl_gsl.pipeline import predict, run
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.pipeline.problems import inputs_chosen, problem_of
from dgl_gsl.pipeline.trainable import unused_parts

NODES = 450
IDS = np.arange(NODES)
CLASSES = IDS % 3
MASKS = {"train": IDS < 210, "val": (IDS >= 210) & (IDS < 330), "test": IDS >= 330}
QUICK = {
    "difformer": {"update": "residual", "layers": 2, "epochs": 30},
    "vgcn": {"network": "residual", "layers": 2, "epochs": 30},
    "trees": {"epochs": 120},
}


def links(step=0, seed=0, count=1500):
    """From each class to the one `step` further on."""
    rng = np.random.default_rng(seed)
    source = rng.integers(NODES, size=count)
    return np.c_[source, (source + step + 3 * rng.integers(1, NODES // 3, size=count)) % NODES]


def noise(width, seed=1):
    return np.random.default_rng(seed).normal(size=(NODES, width))


def data(**changes):
    given = {"labels": CLASSES, "edges": links(), "directed": False, **MASKS}
    return Dataset.from_arrays(**given | changes)


def problem(dataset, **inputs):
    return problem_of(dataset, dataset.splits[0], Inputs(**inputs), torch.device("cpu"))


def trained(dataset, model, **options):
    return run(dataset, model, settings=QUICK[model], progress=False, **options)


def sentences(seed=0):
    rng = np.random.default_rng(seed)
    topics = [[f"{topic}{k}" for k in range(20)] for topic in ("sport", "food", "law")]
    common = [f"word{k}" for k in range(60)]
    return [" ".join([*rng.choice(topics[c], 3), *rng.choice(common, 10)]) for c in CLASSES]


def test_no_row_that_is_learned_from_holds_its_own_label():
    changed = np.where(IDS == 0, 1, CLASSES)
    before, after = (
        problem(data(labels=x, texts={"bio": sentences()}, directed=True), evidence="all")
        for x in (CLASSES, changed)
    )

    def shift(a, b):  # the labels' mean moves a little, and with it every row
        return (a - b).abs().max()

    for a, b in zip(before.folds, after.folds, strict=True):
        assert (shift(a.features, b.features) < 0.05) == (0 in a.nodes)
    assert shift(before.table()[1][0], after.table()[1][0]) < 0.05
    assert shift(before.table()[0][0], after.table()[0][0]) > 0.05
    assert before.without_labels().equal(after.without_labels())


@pytest.mark.parametrize("model", QUICK)
def test_test_labels_change_nothing_and_random_labels_are_not_learned(model):
    labels = np.random.default_rng(0).integers(3, size=NODES)
    shuffled = np.where(MASKS["test"], np.roll(labels, 1), labels)
    first, second = (trained(data(labels=x), model) for x in (labels, shuffled))
    assert first.probabilities.equal(second.probabilities)
    assert first.test_score < 1 / 3 + 0.13  # three standard errors


def test_pairs_listed_earlier_node_first_have_no_direction():
    nodes = pd.DataFrame({"id": IDS, "label": CLASSES})
    for ends, has_direction in ((links(), True), (np.sort(links(), axis=1), False)):
        dataset = load(Tables(nodes, pd.DataFrame(ends, columns=["source", "target"])))
        assert (Edges(dataset, Fitted()).typed is not None) == has_direction


def test_a_little_prose_is_given_as_words_also_on_new_data():
    texts = {"bio": [f"the {x} rare{k % 200}" for k, x in enumerate(sentences())]}
    state = trained(data(texts=texts), "vgcn", out="run")
    assert state.objective.problem.has_words
    again = predict("run", data(texts=texts)).iloc[:, -3:].to_numpy()
    np.testing.assert_allclose(again, state.probabilities, atol=1e-4)


def test_meaningless_columns_change_no_input():
    rng, signal = np.random.default_rng(2), np.eye(3)[CLASSES][:, :2] + noise(2, seed=3)
    words = rng.random((NODES, 300)) < np.where(np.arange(300) % 3 == CLASSES[:, None], 0.1, 0.01)
    junk = np.c_[noise(3), np.eye(4)[rng.integers(4, size=NODES)], rng.permutation(NODES)]
    junk[:, 1] += junk[:, 0]  # they cannot vouch for each other
    for features in (None, signal, words):
        extended = junk if features is None else np.c_[features, junk]
        plain, noisy = (problem(data(features=x)) for x in (features, extended))
        assert noisy.features.equal(plain.features)
        assert len(inputs_chosen(noisy)["meaningless_columns"]) == 5


def test_columns_that_speak_only_together_or_only_through_neighbours_stay():
    x, edges = noise(2), np.random.default_rng(0).integers(NODES, size=(900, 2))
    around = sp.coo_array((np.ones(900), edges.T), (NODES, NODES))
    for labels in (x[:, 0] * x[:, 1] > 0, (around + around.T) @ x.sum(axis=1) > 0):
        found = problem(data(features=x, labels=labels.astype(int), edges=edges))
        assert "meaningless_columns" not in inputs_chosen(found)


def test_unrelated_columns_get_uniform_chances():
    chances = np.array([chance(torch.randn(300, 2), torch.randn(300, 5)) for _ in range(400)])
    assert 0.06 < (chances < 0.1).mean() < 0.14


def test_weak_columns_leave_the_graph_on_and_strong_ones_need_none():
    weak, strong = (np.eye(3)[CLASSES] * size + noise(3) for size in (0.5, 6))
    unrelated = np.random.default_rng(0).integers(NODES, size=(900, 2))
    for features, edges, evidence in (
        (weak, np.r_[links(), unrelated], "all"),
        (strong, unrelated, "columns"),
    ):
        assert inputs_chosen(problem(data(features=features, edges=edges))) == {
            "evidence": evidence
        }


@pytest.mark.parametrize(
    ("model", "clue"),
    [
        *product(["vgcn", "difformer"], ["direction", "relation"]),
        *product(["trees"], ["text", "edge numbers"]),
    ],
)
def test_classes_that_show_in_one_thing_only_are_found(model, clue):
    ends = np.random.default_rng(0).integers(NODES, size=(2500, 2))
    gap = (ends[:, 1] - ends[:, 0]) % 3
    changes = {
        "direction": {"edges": np.where(gap[:, None] == 2, ends[:, ::-1], ends), "directed": True},
        "relation": {"edges": ends, "edge_data": {"relation": np.where(gap == 0, "same", "other")}},
        "text": {"edges": ends, "texts": {"bio": sentences()}},
        "edge numbers": {"edges": ends, "edge_data": {"size": ends[:, 1] % 3}, "directed": True},
    }
    assert trained(data(**changes[clue]), model).test_score > 0.9  # chance is a third


@pytest.mark.parametrize("model", QUICK)
def test_a_featureless_run_scores_new_nodes_but_no_other_graph(model):
    edges, known = links(), NODES - 30
    old = {name: x[:known] for name, x in {"labels": CLASSES, **MASKS}.items()}
    old = data(**old, edges=edges[(edges < known).all(axis=1)])
    state = trained(old, model, out="run")
    again = predict("run", old).iloc[:, -3:].to_numpy()
    np.testing.assert_allclose(again, state.probabilities, atol=1e-4)
    scores = predict("run", Dataset.from_arrays(edges=edges, directed=False))
    assert (pd.to_numeric(scores["prediction"]) == CLASSES)[known:].mean() > 0.9
    other = Dataset.from_arrays(edges=links(seed=5), directed=False)
    with (
        pytest.warns(DataWarning, match="new nodes"),
        pytest.raises(DataError, match="no features"),
    ):
        predict("run", other, allow_drift=True)


@pytest.mark.parametrize(("model", "cause"), [("mlp", "no features"), ("labelprop", "spreads")])
def test_a_run_that_knows_only_its_graph_refuses_a_stranger(model, cause):
    ids = np.char.add("n", IDS.astype(str))
    nodes, edges = (
        pd.DataFrame({"id": ids, "label": CLASSES}),
        pd.DataFrame(ids[links()], columns=["source", "target"]),
    )
    run(Tables(nodes, edges), model, settings={"epochs": 1}, out="run", progress=False)
    with pytest.raises(DataError, match=cause):
        predict("run", Tables(pd.DataFrame({"id": ["new"]})), allow_drift=True)


def test_a_prior_from_elsewhere_still_settles_how_new_links_are_judged():
    dataset, prior = data(), SimpleNamespace(probabilities=None)
    given = dataset, dataset.splits[0], Inputs(for_a_network=False), torch.device("cpu")
    assert (
        "columns_lead:value" in problem_of(*given, prior_of=lambda _: prior).evidence.fitted.tensors
    )


def test_a_text_model_with_no_text_is_told():
    (notice,) = unused_parts(data(), Inputs(text_model="any"))
    assert "text_model is not used" in notice


def edges_of(fitted, rows=slice(None), **columns):
    ends = np.c_[IDS, (IDS + 1) % NODES][rows]
    given = {name: x[rows] for name, x in columns.items()}
    return Edges(data(edges=ends, edge_data=given, directed=True), fitted)


def test_a_row_of_weight_0_is_no_edge():
    ends, weights = links(), np.arange(1500) % 4
    given, without = (
        Edges(data(edges=ends[rows], edge_weights=weights[rows], directed=True), Fitted())
        for rows in (weights >= 0, weights > 0)
    )
    assert given.summaries.equal(without.summaries)
    assert given.typed.source.equal(without.typed.source)


def test_later_edges_are_described_within_the_runs_span_of_time():
    fitted, times = Fitted(), 1.6e9 + 1000.0 * IDS
    before = edges_of(fitted, time=times).summaries
    assert edges_of(fitted, time=times + 1e8).summaries.equal(before)
    grown = edges_of(fitted, time=np.where(IDS == NODES - 1, 1.7e9, times))
    assert grown.summaries.equal(before)
    assert edges_of(fitted, slice(200, None), time=times).summaries[300].equal(before[300])


def test_a_relation_that_is_gone_or_new_changes_no_other():
    fitted, names = Fitted(), np.array([f"r{k}" for k in np.where(IDS < 3, 8, IDS % 8)])
    before = edges_of(fitted, relation=names).tokens.embedding
    after = edges_of(fitted, slice(3, None), relation=names).tokens.embedding
    assert after[4:].equal(before[4:])

    fitted, names = Fitted(), np.array(["a", "b", "c"])
    before = edges_of(fitted, relation=names[IDS % 2]).typed
    after = edges_of(fitted, relation=names[np.where(IDS < 3, 2, IDS % 2)]).typed
    assert after.types.equal(before.types.view(2, -1)[:, 3:].flatten())


def test_a_doubted_graph_gives_its_evidence_without_the_cut_pairs():
    fakes = np.random.default_rng(1).integers(NODES, size=(1500, 2))
    dataset = data(edges=np.r_[links(count=600), fakes])
    for cut, is_used in ((fakes, True), (links(count=600), False)):
        evidence = problem(dataset, evidence="columns", for_a_network=False).evidence
        keys = pair_set(*cut.T)
        doubted = Strengths(keys, np.zeros(len(keys), np.float32))
        for distrusted, differs in ((None, is_used), (doubted, True)):
            del evidence.fitted.tensors["repair:keys"], evidence.fitted.tensors["repair:weights"]
            assert (evidence.repaired(doubted, distrusted) is not evidence) == differs


def test_the_guess_and_the_nearby_labels_match_their_formulas():
    x = sp.random_array((40, 8), density=0.4, dtype=np.float32, random_state=0).tocsr()
    shown = Targets(torch.arange(0, 40, 2), torch.randn(20, 3))
    seen = torch.from_numpy(x.toarray()).double()[shown.nodes]
    ridge = torch.linalg.solve(seen.T @ seen + torch.eye(8), seen.T @ shown.rows.double())
    torch.testing.assert_close(fit_guess(x, shown).double(), ridge, atol=1e-4, rtol=0)

    graph = Dataset.from_arrays(edges=links(count=200) % 40).graph
    dense = torch.zeros(40, 40).double().index_put_(graph.edges(), torch.tensor(1.0).double())
    mean, start = dense / dense.sum(dim=1, keepdim=True), shown.on_all(40).double()
    found = nearby_labels(adjacency_of(graph, None, torch.empty(0)), [], shown).double()
    for k, hops in enumerate((1, 2, 4)):
        reached = mean.matrix_power(hops) @ start
        expected = (reached[:, :3] / reached[:, 3:]).nan_to_num()
        torch.testing.assert_close(found[:, 3 * k : 3 * k + 3], expected, atol=1e-5, rtol=0)
