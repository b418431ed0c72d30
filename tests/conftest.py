from importlib import import_module
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from dgl_gsl import accelerate  # first, since on Python 3.12 DGL imports only after dgl_gsl
from dgl_gsl._cpu import jit

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public graphs are not in ../shared/data, and the project ships none")
    return folder


@pytest.fixture(params=["accelerator", "dgl", "torch"])
def each_path(request, monkeypatch):
    """The CPU's loops, in blocks of a few rows; the definitions; and those where DGL cannot run."""
    monkeypatch.setattr(jit, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(jit, "_FEWEST_BLOCK_ROWS", 5)
    if request.param == "torch":
        monkeypatch.setattr("dgl_gsl.ops.devices.dgl_runs_on", lambda device: False)
    with accelerate(request.param == "accelerator"):
        yield request.param


@pytest.fixture(autouse=True)
def _private_folders(tmp_path, monkeypatch):
    """Keep caches, downloads and run folders out of the home folder and the checkout."""
    monkeypatch.setenv("DGL_GSL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    import_module("dgl").seed(0)
