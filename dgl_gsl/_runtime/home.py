"""The folder for the cache, for scratch files, and for downloads when no root is given."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    folder = os.environ.get("DGL_GSL_HOME") or platformdirs.user_cache_dir("dgl_gsl")
    return Path(folder).expanduser()
