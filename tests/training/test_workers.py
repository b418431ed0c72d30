"""Two workers under torchrun, which meet on the loopback interface."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

from dgl_gsl.pipeline import read_result
from dgl_gsl.training import Batch
from tests import toy
from tests.training import two_workers

CHECKOUT = Path(__file__).resolve().parents[2]


def torchrun(*words):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = "--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--master-port", str(port)
    command = [sys.executable, "-m", "torch.distributed.run", *options, *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def assert_gradients(name, model):
    for rank in range(2):
        found = load_file(f"{name}-{rank}.safetensors")
        torch.testing.assert_close(found, two_workers.gradients(model))


def test_two_workers_give_the_gradients_of_one_process(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    assert torchrun("-m", "tests.training.two_workers").wait() == 0
    for name in two_workers.MODELS:
        objective, _ = two_workers.set_up(name)
        first, second = (Batch(**torch.load(f"{name}-{rank}.pt")) for rank in range(2))
        assert not torch.isin(first.members, second.members).any()
        (sum(objective.loss(None, batch) for batch in (first, second)) / 2).backward()
        assert_gradients(name, objective.model)
    for name in two_workers.OWN_LOOPS:
        model, feat, inputs = two_workers.own_loop(name)
        (model(None, feat, **inputs).square().sum() / 2).backward()
        assert_gradients(name, model)


@pytest.mark.parametrize("model", ["difformer", "vgcn"])
@pytest.mark.slow
def test_a_two_worker_run_resumes_after_one_of_them_is_killed(model):
    settings = ["epochs=60", "patience=0", "checkpoint_every=1", "layers=2"] + [
        "network=gcn",
        "prior=fixed",
        "posterior=free",
        "refresh_every=2",
    ] * (model == "vgcn")
    settings += ["update=residual"] * (model == "difformer")
    words = "-m", "dgl_gsl", "run", toy.write(), "--model", model, "--set", *settings, "--out"
    printed = torchrun(*words, "whole").communicate()[0]
    assert printed.count("test accuracy") == 1

    launcher = torchrun(*words, "killed")
    while not list(Path("killed").glob("checkpoint/*training.safetensors")):
        assert launcher.poll() is None
        time.sleep(0.002)
    psutil.Process(launcher.pid).children()[-1].kill()
    assert launcher.wait() != 0
    assert torchrun(*words, "killed").wait() == 0

    result = read_result("killed")
    assert (result["config"]["workers"], result["chosen"]["batch_size"]) == (2, 45)
    assert result["resumed_from_epoch"] > 0
    assert result["test_score"] > 0.7
    assert Path("killed/predictions.csv").read_bytes() == Path("whole/predictions.csv").read_bytes()
