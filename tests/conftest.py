import gc
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings

from dgl_gsl import accelerate  # first, since on Python 3.12 DGL imports only after dgl_gsl
from dgl_gsl._cpu import jit
from dgl_gsl.repair import fit_prior
from tests.shared_fits import once_per_input

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure():
    """The libraries make a million objects that are never garbage."""
    gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _both_forms_of_each_loop():
    """On one thread, float64 still takes the threaded form, and so meets the dense formulas.

    Compiling it for float32 as well would take a minute.
    """
    compiled, has_threads = jit._compiled, jit._has_threads

    def by_precision(loop, parallel):
        def call(*arguments):
            is_single = any(isinstance(x, np.ndarray) and x.dtype.char == "f" for x in arguments)
            compiled(loop, parallel and (has_threads() or not is_single))(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit, "_has_threads", lambda: True)
        patch.setattr(jit, "_compiled", by_precision)
        yield


@pytest.fixture(scope="session", autouse=True)
def _quicker_runs():
    """Runs share their priors, and do not wait for the disk, which only a power cut could tell."""
    shared, parts = (
        once_per_input(fit_prior),
        ("dgl_gsl.repair", "dgl_gsl.training", "dgl_gsl.auditing"),
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith(parts) and vars(module).get("fit_prior") is fit_prior:
                patch.setattr(module, "fit_prior", shared)
        patch.setattr("os.fsync", lambda file: None)
        yield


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
