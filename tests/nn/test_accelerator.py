"""The stock models take the fast path, and with that switched off they run on DGL's kernels."""

import os
import subprocess
import sys
from pathlib import Path

import dgl
import pytest
import torch

import dgl_gsl
from dgl_gsl import accelerate
from dgl_gsl._cpu import jit
from dgl_gsl.nn import VGCN, DIFFormer, fit_prior
from tests import toy


def step_of(name):
    data = toy.dataset()
    feat, labels = data.features, data.labels
    if name in ("simple", "advanced"):
        model = DIFFormer(6, 8, 3, kernel=name)
        return lambda: torch.nn.functional.cross_entropy(model(data.graph, feat), labels).backward()
    model = VGCN(data.graph, feat, 8, 3, network=name)
    return lambda: model.loss(feat, labels, data.splits[0].train).backward()


@pytest.fixture
def loops(monkeypatch):
    """The names of the numba loops that have run."""
    names, compiled = set(), jit._compiled
    monkeypatch.setattr(
        jit,
        "_compiled",
        lambda loop, parallel: names.add(loop.__name__) or compiled(loop, parallel),
    )
    return names


def dgl_kernels_in(step):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        step()
    return {event.name for event in profile.events()} & {"GSpMM", "GSpMMBackward"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("simple", {"_sum_keys", "_apply", "_drop", "_normalise"}),
        ("advanced", {"_forward_tiles", "_backward_tiles"}),
        *((name, {"sum_and_dot_rows", "_find_live"}) for name in ("gcn", "pagerank", "separate")),
    ],
)
def test_the_stock_model_takes_the_accelerated_path(name, expected, loops, monkeypatch):
    monkeypatch.delenv("DGL_GSL_ACCELERATE", raising=False)
    assert not dgl_kernels_in(step_of(name))
    assert loops >= {"sum_rows", "_map_rows", *expected}


@pytest.mark.parametrize("name", ["simple", "advanced", "gcn", "pagerank", "separate"])
def test_without_it_a_step_runs_on_dgls_kernels_alone(name, loops, monkeypatch):
    monkeypatch.setenv("DGL_GSL_ACCELERATE", "0")
    assert dgl_kernels_in(step_of(name)) == {"GSpMM", "GSpMMBackward"}
    assert not loops


def test_the_context_overrides_the_variable_and_then_ends(loops, monkeypatch):
    monkeypatch.setenv("DGL_GSL_ACCELERATE", "0")
    step = step_of("simple")
    with accelerate(True):
        with accelerate(False):
            step()
        assert not loops
        step()
    assert loops
    loops.clear()
    step()
    assert not loops


def test_the_fitted_prior_does_not_depend_on_it(loops):
    data = toy.dataset()
    given = data.graph, data.features, data.labels, data.splits[0].train, data.splits[0].val
    with accelerate(False):
        expected = fit_prior(*given)
    assert not loops
    with accelerate(True):
        ours = fit_prior(*given)
    assert ours.rule == expected.rule
    ours, expected = (x.audit.real_probability[x.audit.observed] for x in (ours, expected))
    torch.testing.assert_close(ours, expected, atol=0.01, rtol=0)


def test_the_support_becomes_a_dgl_graph_only_when_needed_and_once_a_refresh(monkeypatch):
    data, built, make = toy.dataset(), [], dgl.graph
    model = VGCN(data.graph, data.features, 8, 3)
    monkeypatch.setattr(dgl, "graph", lambda *a, **k: built.append(make(*a, **k)) or built[-1])

    def supports_after_two_calls(is_accelerated):
        with accelerate(is_accelerated):
            model(data.features)
            model.predict(data.features, batch_size=20)
        return sum(bool(graph.has_edges_between(5, 5)) for graph in built if graph.num_nodes() > 5)

    assert supports_after_two_calls(True) == 0
    assert supports_after_two_calls(False) == 1
    model.refresh()
    assert supports_after_two_calls(False) == 2


def test_numba_and_hand_written_gradients_stay_in_their_package():
    package = Path(dgl_gsl.__file__).parent
    homes = {
        path.relative_to(package).parts[0]
        for path in package.rglob("*.py")
        for sign in ("import numba", "from numba", "autograd.Function")
        if sign in path.read_text(encoding="utf-8") and path.name != "torch_sparse.py"  # the GPU's
    }
    assert homes == {"_cpu"}


@pytest.mark.parametrize("layer", ["default", "workqueue"])
@pytest.mark.slow
def test_forked_children_and_threads_get_the_parents_results(layer):
    variables = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    done = subprocess.run(
        [sys.executable, "-m", "tests.nn.forks_and_threads"],
        cwd=Path(__file__).resolve().parents[2],
        env=os.environ | variables | {"OMP_WAIT_POLICY": "passive"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert (done.returncode, done.stdout.strip()) == (0, "all agree"), done.stderr
