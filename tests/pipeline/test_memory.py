"""Limits of memory below the machine's, and running out of it."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dgl_gsl._runtime import memory
from dgl_gsl.cli import main
from dgl_gsl.errors import MemoryLimitError
from dgl_gsl.pipeline import Pipeline, run
from dgl_gsl.pipeline.sizing import size_of
from dgl_gsl.training import trainer
from tests import toy

GB = 2**30


@pytest.fixture(autouse=True)
def machine_of_64_gb(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64 * GB))


def allowed():
    return size_of(None, torch.device("cpu")).memory


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"{text}\n")


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "max"}, 64),
        ("0::/", {"memory.max": 2 * GB}, 2),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 3 * GB}, 3),
        ("5:cpu:/a\n4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 4 * GB}, 4),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 2**63 - 4096}, 64),
    ],
)
def test_a_containers_limit_counts(groups, files, expected):
    write("proc/self/cgroup", groups)
    for name, text in files.items():
        write(f"sys/fs/cgroup/{name}", text)
    assert allowed() == expected * GB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit")
@pytest.mark.parametrize(("kind", "expected"), [("RLIMIT_DATA", 8), ("RLIMIT_AS", 7)])
def test_ulimit_counts(kind, expected, monkeypatch):
    import resource

    limits = {getattr(resource, kind): 8 * GB}
    monkeypatch.setattr(resource, "getrlimit", lambda x: [limits.get(x, resource.RLIM_INFINITY)])
    monkeypatch.setattr(memory, "_idle_addresses", lambda: GB)
    assert allowed() == expected * GB


def test_the_workers_of_one_machine_share_its_memory(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert allowed() == 16 * GB


def fill_the_gpu(*_):
    raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.parametrize(
    ("exhaust", "settings", "message"),
    [
        (lambda *_: torch.empty(2**58), {}, r"may have 68\.7 GB.*such as batch_size=11,"),
        (lambda *_: np.empty(2**58), {"batch_size": 30}, r"batch_size \(now 30\)"),
        (fill_the_gpu, {}, "GPU's memory.*batch_size=11, or use the device cpu"),
    ],
)
def test_running_out_in_training_names_the_cure(exhaust, settings, message, monkeypatch):
    monkeypatch.setattr(trainer, "step", exhaust)
    with pytest.raises(MemoryLimitError, match=message):
        run(toy.dataset(), "mlp", settings=settings, progress=False)


def test_the_command_line_says_it_in_one_line(monkeypatch, capsys):
    monkeypatch.setattr(np.lib.format, "read_array", lambda *_, **__: np.empty(2**58))
    with pytest.raises(SystemExit) as stop:
        main(["run", str(toy.write()), "--model", "mlp"])
    printed = capsys.readouterr().err
    assert (stop.value.code, printed.count("\n")) == (2, 1)
    assert printed.startswith("error: The step load ran out of memory")


def test_other_errors_pass_unchanged():
    with pytest.raises(RuntimeError, match="must match the size"):
        Pipeline(lambda _: torch.ones(2) + torch.ones(3))()
