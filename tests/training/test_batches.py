import platform

import dgl
import numpy as np
import pytest
import torch

from dgl_gsl.data import load
from dgl_gsl.errors import SettingError
from dgl_gsl.pipeline import run
from dgl_gsl.pipeline.config import configure
from dgl_gsl.pipeline.models.base import Inputs, Size
from dgl_gsl.pipeline.problems import problem_of
from dgl_gsl.pipeline.sizing import choose_batch_size
from dgl_gsl.training import Batches
from dgl_gsl.training.partition import find_clusters
from tests import toy

PRODUCTS = Size(2_449_029, 61_859_140, 100, 47, memory=24 * 10**9)


def settings_of(model, **settings):
    return configure(model, None, settings).variants[0]


@pytest.fixture
def without_metis(monkeypatch):
    def refuse(graph, count):
        raise dgl.DGLError("Metis partition does not support Windows.")

    monkeypatch.setattr(dgl, "metis_partition_assignment", refuse)


@pytest.fixture(params=["installed", "without_metis"])
def either_partitioner(request):
    if request.param == "without_metis":
        request.getfixturevalue("without_metis")


@pytest.mark.usefixtures("either_partitioner")
@pytest.mark.parametrize("thinned", [False, True])
def test_batches_cover_each_node_once_and_keep_most_edges(thinned, monkeypatch, capfd):
    if thinned:
        monkeypatch.setattr("dgl_gsl.training.partition._MOST_EDGES_FOR_METIS", 16_000)
    graph = load("digits").graph
    batches = list(Batches.of_clusters(find_clusters(graph, 400, 0), 400).epoch())
    assert torch.cat([batch.members for batch in batches]).sort().values.equal(graph.nodes())
    assert max(len(batch.members) for batch in batches) <= 400
    assert sum(graph.subgraph(b.members).num_edges() for b in batches) > 0.8 * graph.num_edges()
    assert capfd.readouterr() == ("", "")


@pytest.mark.usefixtures("either_partitioner")
@pytest.mark.parametrize(
    ("nodes", "edges", "size"), [(2, 1, 1), (9, 0, 2), (50, 3, 7), (50, 900, 1)]
)
def test_tiny_graphs_are_dealt_without_an_empty_batch(nodes, edges, size):
    clusters = find_clusters(dgl.rand_graph(nodes, edges), size, 0)
    members = [batch.members for batch in Batches.of_clusters(clusters, size).epoch()]
    assert all(map(len, members))
    assert set(torch.cat(members).tolist()) == set(range(nodes))


@pytest.mark.parametrize(("nodes", "edges"), [(90, 400), (30_000, 200_000)])
def test_clusters_do_not_depend_on_what_the_process_freed_before(nodes, edges):
    if nodes > 1000 and platform.libc_ver()[0] != "glibc":
        pytest.skip("only glibc can hand METIS zeroed memory")
    graph = dgl.to_bidirected(dgl.graph(tuple(torch.randint(nodes, (2, edges))), num_nodes=nodes))
    found, rng = set(), np.random.default_rng(0)
    for _ in range(8):
        litter = [rng.integers(-(2**40), 2**40, 2**power) for power in range(20)]
        del litter
        found.add(find_clusters(graph, nodes // 5, 0).numpy().tobytes())
    assert len(found) == 1


@pytest.mark.usefixtures("without_metis")
def test_without_metis_planted_clusters_are_found_under_the_seed():
    planted = torch.randperm(2000).view(8, 250)
    inside = planted[:, torch.randint(250, (2, 2000))].transpose(0, 1).flatten(1)
    edges = torch.cat([inside, torch.randint(2000, (2, 1600))], dim=1)
    graph = dgl.graph(tuple(edges.int()), num_nodes=2000)
    clusters = find_clusters(graph, 1000, 0)
    assert (clusters[inside[0]] == clusters[inside[1]]).float().mean() > 0.95
    assert clusters.equal(find_clusters(graph, 1000, 0))
    assert not clusters.equal(find_clusters(graph, 1000, 1))


@pytest.mark.usefixtures("without_metis")
@pytest.mark.parametrize(
    ("source", "target", "least_kept"),
    [
        pytest.param(range(1, 2000), range(1999), 0.95, id="path"),
        pytest.param(range(1, 2000), [0] * 1999, 0.04, id="star"),
        pytest.param(range(1000), range(1000, 2000), 0.95, id="pairs"),
        pytest.param([0, 5, 5], [0, 6, 6], 0.95, id="isolated"),
    ],
)
def test_without_metis_clusters_are_balanced_on_any_graph(source, target, least_kept):
    graph = dgl.graph((list(source), list(target)), num_nodes=2000)
    clusters = find_clusters(graph, 400, 0)
    assert len(clusters.bincount()) == 20
    assert (clusters.bincount() - 100).abs().max() <= 3
    assert (clusters[list(source)] == clusters[list(target)]).float().mean() > least_kept


def test_the_losses_of_an_epochs_batches_average_to_the_whole_loss():
    data = toy.dataset()
    problem = problem_of(data, data.splits[0], Inputs(), torch.device("cpu"), batch_size=20)
    objective = settings_of("mlp", dropout=0, input_dropout=0).build(problem)
    batches = Batches.of_clusters(find_clusters(data.graph, 20, 0), 20).epoch()
    mean = torch.stack([objective.loss(None, batch) for batch in batches]).mean()
    torch.testing.assert_close(mean, objective.loss(None))


@pytest.mark.parametrize("model", ["vgcn", "difformer", "gcn", "gat", "sage", "mlp"])
def test_every_model_learns_in_batches(model):
    state = run(toy.dataset(), model, settings={"epochs": 10, "batch_size": 30}, progress=False)
    assert state.chosen["batch_size"] == 30
    assert state.test_score > 0.7


@pytest.mark.parametrize("model", ["vgcn", "difformer"])
def test_multi_label_data_learns_in_batches(model):
    labels = np.eye(3)[toy.arrays()["labels"]]
    labels[::7, 0] = np.nan
    state = run(toy.dataset(labels=labels), model, settings={"epochs": 10, "batch_size": 30})
    assert state.test_score > 0.85


@pytest.mark.parametrize("model", ["vgcn", "difformer"])
def test_the_run_takes_batches_only_when_the_graph_will_not_fit(model):
    assert 1_000 <= choose_batch_size(settings_of(model), PRODUCTS) <= 50_000
    assert choose_batch_size(settings_of(model), PRODUCTS._replace(memory=10**12)) is None
    assert choose_batch_size(settings_of(model, batch_size=10**7), PRODUCTS) is None


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("difformer", {"kernel": "advanced"}, r"[\d,]+ trillion operations. kernel=simple"),
        ("vgcn", {"posterior": "smooth", "rank": 1000}, r"49\.0 GB.*rank=122 would fit"),
        ("gcn", {"hidden": 10**6}, r"20,002\.9 GB.*hidden=15625 would fit"),
    ],
)
def test_work_that_cannot_fit_is_refused_with_a_setting_that_would(model, settings, message):
    with pytest.raises(SettingError, match=message):
        settings_of(model, **settings).sized(PRODUCTS).check_size(PRODUCTS)
