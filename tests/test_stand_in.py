"""The path of a GPU, without one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from dgl_gsl._runtime.memo import constant_inputs, remembered
from dgl_gsl.training.devices import find_device, inferred
from tests import stand_in
from tests.on_a_device import WHOLE

_QUICK = "difformer", "difformer-positions", "vgcn", "vgcn-appnp"
_IN_BATCHES = "difformer-batches", "vgcn-batches", "difformer-molecules"


@pytest.mark.skipif(not stand_in.IS_POSSIBLE, reason="this torch has no devices written in Python")
def test_runs_get_through_and_a_step_on_the_whole_graph_only_waits_for_its_loss():
    command = [sys.executable, "-m", "tests.on_a_device", *_QUICK, *_IN_BATCHES]
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    printed = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONPATH": paths})
    for name, traffic in json.loads(printed.splitlines()[-1]).items():
        assert isinstance(traffic, list), traffic
        kinds = [kind for kind, _ in traffic]
        assert kinds == ["wait"] if name in WHOLE else "upload" in kinds, (name, traffic)


def test_a_fact_about_a_tensor_is_found_again_only_once_it_may_have_changed():
    x, seen = torch.ones(2), []

    def total(x):
        seen.append(float(x.sum()))
        return seen[-1]

    with constant_inputs():
        assert [remembered(total, x), remembered(total, x)] == [2, 2]
        assert remembered(total, x.add_(1)) == 4
        assert [remembered(total, torch.full((1,), float(i))) for i in range(3)] == [0, 1, 2]
    x.numpy()[0] = 5
    assert remembered(total, x) == 7
    assert seen == [2, 4, 0, 1, 2, 7]


def test_inference_that_fills_the_device_goes_to_the_cpu_from_then_on(monkeypatch):
    model, moves, seen = torch.nn.Linear(1, 1, device="meta"), [], []
    monkeypatch.setattr(model, "to", lambda device: moves.append(device.type))

    def infer(features):
        seen.append(features.device.type)
        if len(seen) == 2:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    for _ in range(3):
        inferred(model, torch.ones(1), infer)
    assert seen == ["meta", "meta", "cpu", "cpu"]
    assert moves == ["cpu", "meta"] * 2


def test_each_worker_makes_its_own_gpu_the_current_one(monkeypatch):
    current = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert [find_device("cuda")] == current == [torch.device("cuda", 2)]
