from pathlib import Path

import pytest
import torch
from hypothesis import settings

import dgl_gsl  # noqa: F401  (on Python 3.12, DGL imports only after it)

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public graphs are not in ../shared/data, and the project ships none")
    return folder


@pytest.fixture(autouse=True)
def _private_folders(tmp_path, monkeypatch):
    """Keep caches, downloads and run folders out of the home folder and the checkout."""
    monkeypatch.setenv("DGL_GSL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
