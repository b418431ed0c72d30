"""What makes training in batches end where training on the whole graph does."""

import dgl
import numpy as np
import pytest
import torch

from dgl_gsl._runtime.stand_ins import StandIns, standing_in
from dgl_gsl._runtime.switch import accelerate
from dgl_gsl.nn import DIFFormer
from dgl_gsl.ops.pair_graph import PairGraph
from dgl_gsl.ops.pairs import pairs_of
from dgl_gsl.ops.subgraphs import halo_of
from dgl_gsl.pipeline import run
from dgl_gsl.pipeline.config import configure
from dgl_gsl.pipeline.models.base import Inputs
from dgl_gsl.pipeline.problems import problem_of
from dgl_gsl.training import Batch, Batches
from dgl_gsl.training.trainer import step
from tests import dense, toy

FEW_LABELS = {"train": np.arange(toy.NODES) < 12}


@pytest.mark.parametrize("is_on", [True, False])
def test_the_halo_holds_the_nodes_that_walks_visit_most(is_on):
    pairs = PairGraph(pairs_of(dgl.rand_graph(40, 50)), 40)
    weights, nodes = torch.rand(len(pairs.keys)), torch.tensor([3, 7, 20, 21])
    graph = dgl.remove_self_loop(pairs.graph)
    matrix = dense.adjacency(graph, weights.repeat(2).double())
    is_outside = torch.ones(40).index_fill(0, nodes, 0).double()
    walkers, visits = 1 - is_outside, 0
    for _ in range(3):
        walkers = is_outside * (matrix @ (walkers / (1 + matrix.sum(dim=0))))
        visits += walkers
    with accelerate(is_on):
        for most, expected in ((40, visits.nonzero()[:, 0]), (0, nodes[:0])):
            assert halo_of(graph, weights.repeat(2), nodes, most).equal(expected)
            assert pairs.halo_of(weights.__getitem__, nodes, most).equal(expected)


def test_a_full_halo_prefers_two_firm_edges_to_a_faint_one():
    graph = dgl.graph(([0, 1, 0, 1, 2, 3], [1, 2, 3, 0, 1, 0]))
    weights = torch.tensor([1, 1, 0.01]).repeat(2)
    assert halo_of(graph, weights, torch.tensor([0]), 2).tolist() == [1, 2]
    assert halo_of(graph, None, torch.tensor([0]), 2).tolist() == [1, 3]


def test_the_context_at_most_doubles_a_batch_and_stands_for_the_whole_graph():
    graph, members = dgl.to_bidirected(dgl.rand_graph(400, 4000)), torch.arange(0, 400, 10)
    part, stand_ins = Batch(members, 0.1, 0).with_context(
        lambda *given: halo_of(graph, None, *given), 400
    )
    assert part.nodes[: part.targets].equal(members)
    assert len(part.nodes.unique()) == len(part.nodes) == 80
    assert 80 + stand_ins.sampled * (stand_ins.weight - 1) == pytest.approx(400)


@pytest.mark.parametrize("kernel", ["simple", "advanced"])
@pytest.mark.parametrize("placed", [False, True])
def test_a_stand_in_counts_as_so_many_copies_of_itself(kernel, placed):
    model = DIFFormer(3, 4, 2, kernel=kernel, dropout=0, tau=0.5, with_positions=placed)
    model, feat = dense.randomised(model.double()), dense.leaf(7, 3)
    positions = torch.randn(7, 2, dtype=torch.float64)

    def logits(rows):
        return model(None, feat[rows], positions=positions[rows] if placed else None)[:7]

    with standing_in(StandIns(rows=7, sampled=2, weight=3)):
        ours = logits([*range(7)])
    inputs = [feat, *(x for x in model.parameters() if x.requires_grad and x.ndim > 1)]
    dense.assert_same_value_and_gradient(ours, logits([*range(7), 5, 6, 5, 6]), inputs)


def test_with_few_labels_an_epochs_batches_make_the_step_of_the_whole_graph():
    data = toy.dataset(**FEW_LABELS)
    problem = problem_of(data, data.splits[0], Inputs(), torch.device("cpu"), batch_size=45)
    given = {"dropout": 0, "input_dropout": 0, "positions": 4, "consistency": 1, "balance": True}
    given |= {"update": "none", "hidden": 64, "layers": 4}
    objective = configure("difformer", None, given).variants[0].build(problem)
    optimizer = torch.optim.SGD(objective.model.parameters(), lr=0)
    optimizer.state[next(objective.model.parameters())]["step"] = 100

    def gradients(batches):
        step(objective, optimizer, batches, "float32")
        return [x.grad for x in objective.model.parameters() if x.grad is not None]

    halves = problem.features[:, 0].argsort().argsort() // 45
    (batches,) = Batches.of_clusters(halves, 45, len(problem.train_nodes)).steps()
    torch.testing.assert_close(gradients(batches), gradients(None), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("labels", "sizes"), [(140, [5]), (12_000, [3, 2]), (10**6, [1] * 5)])
def test_a_step_takes_batches_until_it_has_enough_labels(labels, sizes):
    steps = list(Batches.of_clusters(torch.arange(10), 2, labels).steps())
    assert [[x.starts_step for x in some] for some in steps] == [
        [True] + [False] * (size - 1) for size in sizes
    ]


@pytest.mark.parametrize("model", ["difformer", "vgcn"])
def test_batches_change_no_chosen_setting(model):
    given = {"epochs": 1} | ({"network": "gcn", "prior": "fixed"} if model == "vgcn" else {})
    whole, parts = (
        run(toy.dataset(**FEW_LABELS), model, settings=given | more, progress=False).chosen
        for more in ({}, {"batch_size": 30})
    )
    assert list(parts.pop("val_scores", [])) == list(whole.pop("val_scores", []))
    assert parts == {**whole, "batch_size": 30}
