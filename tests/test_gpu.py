"""What needs a GPU. `make gpu-check` runs it; `test_stand_in.py` does what it can without one."""

import copy
import warnings
from contextlib import contextmanager

import dgl
import numpy as np
import pandas as pd
import pytest
import torch

from dgl_gsl.nn import VGCN, DIFFormer
from dgl_gsl.ops import devices
from dgl_gsl.ops.sparse import sddmm, spmm
from dgl_gsl.pipeline import predict, run
from dgl_gsl.training import trainer
from tests import dense, on_a_device, toy

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")

_GRAPHS = {
    "awkward": dense.awkward_graph,
    "int32": lambda: dense.awkward_graph(torch.int32),
    "random": lambda: dgl.graph(tuple(torch.randint(300, (2, 5000))), num_nodes=300),
    "more edges than pairs": lambda: dgl.graph(([0, 0, 0, 1, 1, 0], [1, 1, 1, 0, 0, 0])),
}


@pytest.fixture(params=["dgl", "torch"])
def each_kernel(request, monkeypatch):
    if request.param == "torch":
        monkeypatch.setattr(devices, "dgl_runs_on", lambda device: device.type == "cpu")
    else:
        _require_dgl_on_the_gpu()


def _require_dgl_on_the_gpu():
    if not devices.dgl_runs_on(torch.device("cuda", 0)):
        pytest.skip("this build of DGL has no CUDA")


@needs_gpu
@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("name", _GRAPHS)
@pytest.mark.parametrize(("of_x", "of_weight", "width"), [(3, 3, 3), (1, 3, 70), (3, 1, 1)])
def test_the_sparse_passes_match_the_dense_formulas(name, of_x, of_weight, width):
    graph = _GRAPHS[name]()
    x, y = (dense.leaf(graph.num_nodes(), samples, width) for samples in (of_x, 3))
    weight, (source, target) = dense.leaf(graph.num_edges(), of_weight), graph.edges()
    matrices = torch.stack([dense.adjacency(graph, w) for w in weight.T])
    expected = (matrices @ x.transpose(0, 1)).transpose(0, 1)
    ours = spmm(graph, x.cuda(), weight.cuda()).cpu()
    dense.assert_same_value_and_gradient(ours, expected, (x, weight))
    ours = sddmm(graph, x.cuda(), y.cuda()).cpu()
    dense.assert_same_value_and_gradient(ours, (x[source] * y[target]).sum(dim=-1), (x, y))


@needs_gpu
@pytest.mark.usefixtures("each_kernel")
def test_a_graph_without_edges_sums_to_zero():
    graph, x = dgl.graph(([], []), num_nodes=3), torch.ones(3, 2, device="cuda")
    assert spmm(graph, x).tolist() == [[0, 0]] * 3
    assert sddmm(graph, x, x).shape == (0,)


@needs_gpu
@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("kernel", ["simple", "advanced"])
@pytest.mark.parametrize("copies", [1, 3])
def test_difformer_computes_what_the_cpu_does(kernel, copies):
    graph = dgl.batch([dense.awkward_graph()] * copies)
    feat, weight = dense.leaf(graph.num_nodes(), 5), dense.leaf(graph.num_edges(), positive=True)
    model = dense.randomised(DIFFormer(5, 4, 3, 2, 2, kernel))
    ours = copy.deepcopy(model).cuda()(graph, feat.cuda(), weight.cuda()).cpu()
    dense.assert_same_value_and_gradient(ours, model(graph, feat, weight), [feat, weight])


@needs_gpu
@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("posterior", ["free", "smooth", "amortised"])
@pytest.mark.parametrize("network", ["pagerank", "separate", "gcn", "residual"])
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
    settings = {"epochs": 12} | ({"prior": "fixed"} if model == "vgcn" else {})
    full, mixed = (
        run(toy.write(), model, settings=settings | {"precision": name}, device=device, out=name)
        for name in ("float32", "bfloat16")
    )
    assert full.scores["test_score"] > 0.7
    assert mixed.scores["test_score"] == pytest.approx(full.scores["test_score"], abs=0.1)


@needs_gpu
@pytest.mark.parametrize("name", on_a_device.RUNS)
def test_a_run_learns_as_on_the_cpu_and_its_folder_predicts_there(name):
    cpu, gpu = (on_a_device.train(name, x, epochs=40, hidden=32) for x in ("cpu", "cuda"))
    assert gpu.test_score == pytest.approx(cpu.test_score, abs=0.25)
    saved = pd.read_csv(gpu.folder / "predictions.csv")
    again, column = predict(gpu.folder, root="root"), saved.columns[2]
    np.testing.assert_allclose(saved[column], again[column], atol=2e-3)


@contextmanager
def _waits():
    """An upload from ordinary memory also waits."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "called a synchronizing CUDA operation")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield caught
        finally:
            torch.cuda.set_sync_debug_mode("default")


@needs_gpu
@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("name", on_a_device.WHOLE)
def test_a_step_on_the_whole_graph_waits_once(name):
    waits = on_a_device.last_step_of(name, "cuda", _waits)
    assert len(waits) == 1, [f"{x.filename}:{x.lineno}" for x in waits]


@needs_gpu
@pytest.mark.parametrize("batch_size", [None, 40])
@pytest.mark.parametrize("model", ["gcn", "gat", "sage"])
def test_the_baselines_learn(model, batch_size):
    _require_dgl_on_the_gpu()
    settings = {"epochs": 40, "batch_size": batch_size}
    assert run(toy.write(), model, settings=settings, device="cuda").test_score > 0.7


@needs_gpu
def test_validation_in_batches_leaves_the_gpu_only_if_it_does_not_fit(monkeypatch):
    seen, inference = [], DIFFormer.inference

    def fails_the_third_time(self, graph, feat, *arguments, **options):
        seen.append(feat.device.type)
        if len(seen) == 3:
            torch.empty(1 << 42, device="cuda")
        return inference(self, graph, feat, *arguments, **options)

    monkeypatch.setattr(DIFFormer, "inference", fails_the_third_time)
    state = on_a_device.train("difformer-batches", "cuda", epochs=30, update="none")
    assert seen[:3] == ["cuda"] * 3
    assert set(seen[3:]) == {"cpu"}
    assert state.test_score > 0.7


@needs_gpu
def test_a_run_leaves_the_gpus_random_state_alone():
    torch.cuda.manual_seed(5)
    before = torch.cuda.get_rng_state()
    for device in ("cpu", "cuda"):
        on_a_device.train("mlp", device, epochs=2)
        assert torch.cuda.get_rng_state().equal(before)


@needs_gpu
@pytest.mark.parametrize(
    "name", ["difformer", "vgcn-appnp", "difformer-batches", "vgcn-batches", "auto"]
)
def test_a_stopped_run_goes_on_as_if_it_had_not_stopped(name, monkeypatch, tmp_path):
    settings, step, calls = {"epochs": 6, "checkpoint_every": 1}, trainer.step, iter(range(99))

    def stops_once(*arguments, **options):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return step(*arguments, **options)

    monkeypatch.setattr(trainer, "step", stops_once)
    with pytest.raises(KeyboardInterrupt):
        on_a_device.train(name, "cuda", **settings)
    resumed = on_a_device.train(name, "cuda", **settings)
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    whole = on_a_device.train(name, "cuda", **settings)
    assert resumed.resumed_from_epoch == (1 if "batches" in name else 3)  # 3 batches an epoch
    losses = ([epoch.loss for epoch in x.fit.history] for x in (resumed, whole))
    np.testing.assert_allclose(*losses, rtol=1e-3)
    torch.testing.assert_close(resumed.fit.raw, whole.fit.raw, atol=2e-3, rtol=0)
