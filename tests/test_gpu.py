"""The graph stays on the CPU, as it must with PyPI's DGL, while the rest is on the GPU."""

import copy

import dgl
import pytest
import torch

from dgl_gsl.nn import VGCN, DIFFormer
from dgl_gsl.pipeline import run
from tests import dense, toy

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")


@needs_gpu
@pytest.mark.parametrize("kernel", ["simple", "advanced"])
@pytest.mark.parametrize("copies", [1, 3])
def test_difformer_computes_what_the_cpu_does(kernel, copies):
    graph = dgl.batch([dense.awkward_graph()] * copies)
    feat, weight = dense.leaf(graph.num_nodes(), 5), dense.leaf(graph.num_edges(), positive=True)
    model = dense.randomised(DIFFormer(5, 4, 3, 2, 2, kernel))
    ours = copy.deepcopy(model).cuda()(graph, feat.cuda(), weight.cuda()).cpu()
    dense.assert_same_value_and_gradient(ours, model(graph, feat, weight), [feat, weight])


@needs_gpu
@pytest.mark.parametrize("posterior", ["free", "smooth"])
@pytest.mark.parametrize("network", ["pagerank", "separate", "gcn"])
def test_vgcn_computes_what_the_cpu_does(posterior, network):
    feat, labels = dense.leaf(dense.NODES, 5), torch.arange(dense.NODES) % 3
    model = VGCN(dense.awkward_graph(), feat, 4, 3, posterior, network=network, refresh_every=1)
    expected = dense.randomised(model).predict_on_mean_graph(feat)
    torch.testing.assert_close(model.cuda().predict_on_mean_graph(feat.cuda()).cpu(), expected)
    for _ in range(2):
        model.train().loss(feat.cuda(), labels.cuda(), labels.cuda() >= 0).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.usefixtures("each_path")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("model", ["vgcn", "difformer"])
def test_mixed_precision_learns_as_full_precision_does(device, model):
    full, mixed = (
        run(toy.write(), model, settings={"epochs": 12, "precision": name}, device=device, out=name)
        for name in ("float32", "bfloat16")
    )
    assert full.scores["test_score"] > 0.7
    assert mixed.scores["test_score"] == pytest.approx(full.scores["test_score"], abs=0.1)
