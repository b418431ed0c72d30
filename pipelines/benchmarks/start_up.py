"""What a run costs before it learns anything: imports, and at first the loops' compilation."""

import os
import subprocess
import sys
from collections.abc import Callable
from tempfile import TemporaryDirectory

from dgl_gsl.data import Dataset


def one_epoch(data: Dataset, device: str, is_compiled: bool) -> Callable[[], None]:
    def work() -> None:
        with TemporaryDirectory() as folder:
            variables = os.environ if is_compiled else os.environ | {"NUMBA_CACHE_DIR": folder}
            program = [sys.executable, "-m", "dgl_gsl", "run", "digits", "--set", "epochs=1"]
            subprocess.run(program, cwd=folder, env=variables, capture_output=True, check=True)

    return work
