import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from dgl_gsl.errors import RunFolderError, TrainingError
from dgl_gsl.pipeline import compare, read_result, run
from dgl_gsl.training import trainer
from tests import toy

RUNS = {
    "vgcn": ("vgcn", {}),
    "vgcn with refreshes": ("vgcn", {"prior": "fixed", "network": "pagerank", "refresh_every": 2}),
    "vgcn in batches": ("vgcn", {"batch_size": 40, "network": "gcn"}),
    "difformer in batches": ("difformer", {"batch_size": 40}),
    "sampled sage": ("sage", {"fanout": 2}),
}


def start(out, model="mlp", **settings):
    settings = {"epochs": 7, "checkpoint_every": 1, **settings}
    return run(toy.dataset(), model, settings=settings, out=out, progress=False)


def tables(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.csv")}


def interrupted(monkeypatch, steps, work):
    step, calls = trainer.step, count()

    def counted(*arguments):
        if next(calls) == steps:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "step", counted)
        with pytest.raises(KeyboardInterrupt):
            work()


@pytest.mark.parametrize(("model", "settings"), RUNS.values(), ids=RUNS)
def test_a_run_resumes_exactly_and_is_read_back_without_training(model, settings, monkeypatch):
    whole = start("whole", model, **settings)
    for steps in (3, 2):
        interrupted(monkeypatch, steps, lambda: start("parts", model, **settings))
    parts = start("parts", model, **settings, checkpoint_every=5)
    assert tables("parts") == tables("whole")
    assert parts.result["resumed_from_epoch"] > whole.result["resumed_from_epoch"] == 0
    assert not Path("parts/checkpoint").exists()

    monkeypatch.delattr(trainer, "step")
    again = start("whole", model, **settings)
    assert again.probabilities.equal(whole.probabilities)
    assert again.objective.predict(final=True).equal(whole.fit.raw)
    for field in ("scores", "chosen", "result"):
        assert getattr(again, field) == getattr(whole, field)
    assert (again.fit.history, again.fit.best) == (whole.fit.history, whole.fit.best)
    assert whole.audit is None or again.audit.real_probability.equal(whole.audit.real_probability)


def test_a_run_in_batches_that_the_release_left_unfinished_keeps_its_posterior(monkeypatch):
    settings = {"batch_size": 40, "network": "gcn", "prior": "fixed", "epochs": 2}
    with monkeypatch.context() as patch:
        patch.setattr("dgl_gsl.pipeline.models.vgcn._SHARED_FROM_EDGES", 0)
        interrupted(monkeypatch, 1, lambda: start("run", "vgcn", **settings))
    owner = Path("run/checkpoint/run.json")
    owner.write_text(owner.read_text().replace('"format_version": 4', '"format_version": 1'))
    state = start("run", "vgcn", **settings)
    assert (state.chosen["posterior"], state.resumed_from_epoch) == ("shared", 1)


def test_compare_resumes_cell_by_cell(monkeypatch):
    def grid():
        settings = {"epochs": 4, "checkpoint_every": 1}
        return compare(toy.dataset(), ["mlp", "gcn"], seeds=2, settings=settings, out="grid")

    interrupted(monkeypatch, 6, grid)
    first = read_result("grid/mlp/clean/seed-0")
    results = grid()
    assert results[0] == first
    assert [result["resumed_from_epoch"] for result in results] == [0, 2, 0, 0]


def test_another_runs_checkpoint_is_never_taken_or_replaced(monkeypatch):
    interrupted(monkeypatch, 3, lambda: start("run"))
    with pytest.raises(RunFolderError, match=r"different, unfinished run .*lr"):
        start("run", lr=0.5)
    assert start("run").result["resumed_from_epoch"] == 3


def test_two_runs_cannot_write_to_one_folder(monkeypatch):
    def intrude(*arguments):
        with pytest.raises(RunFolderError, match="Another run is writing"):
            start("run")
        raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "step", intrude)
    with pytest.raises(KeyboardInterrupt):
        start("run")


@pytest.mark.parametrize("module", ["training.checkpoints", "pipeline.steps.save"])
def test_a_full_disk_loses_no_checkpoint(module, monkeypatch):
    def fail(tensors, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    interrupted(monkeypatch, 3, lambda: start("run"))
    with monkeypatch.context() as patch:
        patch.setattr(f"dgl_gsl.{module}.save_file", fail)
        with pytest.raises(RunFolderError, match="No space left"):
            start("run")
    assert not tables("run")
    assert start("run").result["resumed_from_epoch"] == (3 if "checkpoints" in module else 7)
    assert tables("run") == tables(start("whole").folder)


def test_a_run_that_diverges_leaves_its_folder_free(monkeypatch):
    interrupted(monkeypatch, 3, lambda: start("run"))
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "step", lambda *arguments: float("nan"))
        with pytest.raises(TrainingError, match="diverged in epoch 4"):
            start("run")
    assert start("run", lr=0.001).folder == Path("run")


def test_a_users_checkpoint_folder_is_left_alone():
    Path("run/checkpoint").mkdir(parents=True)
    with pytest.raises(RunFolderError, match="has checkpoint"):
        start("run")
    assert Path("run/checkpoint").exists()


# Each life is a fork of a process that has loaded its libraries, so that kills land in the work.
LIVES = """
import os, random, signal, sys, time
import torch
from dgl_gsl.pipeline import run
from dgl_gsl.pipeline import runs
import sklearn.metrics, torch._dynamo
torch.set_num_threads(1)

def live(out, seconds=None):
    if (child := os.fork()) == 0:
        settings = {"epochs": 150, "patience": 0, "checkpoint_every": 1, "prior": "fixed",
                    "refresh_every": 3, "network": "pagerank"}
        run("toy.npz", "vgcn", settings=settings, out=out, progress=False)
        os._exit(0)
    if seconds is not None:
        saved = f"{out}/checkpoint/0-0-training.safetensors"
        stamp = lambda: os.path.exists(saved) and os.stat(saved).st_mtime_ns
        before, deadline = stamp(), time.time() + 60
        while stamp() == before and time.time() < deadline:
            time.sleep(0.001)
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    return os.waitpid(child, 0)[1]

assert live("whole") == 0
random.seed(0)
for _ in range(20):
    assert live("killed", random.uniform(0, 0.02)) == signal.SIGKILL
assert live("killed") == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
@pytest.mark.slow
def test_a_run_killed_at_twenty_random_moments_ends_as_an_undisturbed_one():
    toy.write()
    subprocess.run([sys.executable, "-c", LIVES], check=True)
    assert tables("killed") == tables("whole")
    assert read_result("killed")["resumed_from_epoch"] >= 20
