"""Stores measurements in results/speed.csv, with the conditions that they were made under."""

import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).resolve().parents[2]))  # the checkout, for `pipelines`
from pipelines.experiments import store
from pipelines.experiments.speed_tables import speed_tables

# For the contenders' processes. Without huge pages, the peers' large tensors are slow to get.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def show(path: Path, measured: list[store.Row]) -> None:
    keys = [_key(row) for row in measured]
    print(speed_tables([row for row in store.read(path) if _key(row) in keys]))


def save(path: Path, new: list[store.Row], is_whole_section: bool) -> None:
    """New rows take the place of their cases' old ones, or of their whole section's."""
    with store.editing(path) as rows:
        sections = list(dict.fromkeys(row["section"] for row in rows + new))
        kept = [x for x in rows if not (is_whole_section and x["section"] == new[0]["section"])]
        stamped = [row | {"commit": store.commit()} for row in new]
        by_key = {_key(row): row for row in kept + stamped}
        rows[:] = sorted(by_key.values(), key=lambda row: sections.index(row["section"]))


def _key(row: store.Row) -> tuple[str, str]:
    return row["section"], row["case"]


def conditions(device: str) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hardware = f"{processor[1] if processor else platform.machine()}, "
    hardware += f"{torch.get_num_threads()} threads"
    if device != "cpu":
        hardware += f", {torch.cuda.get_device_name(device)}"
    libraries = (f"{name} {version(name)}" for name in ("torch", "dgl", "torch_geometric", "numba"))
    pages = os.environ["THP_MEM_ALLOC_ENABLE"]
    return f"{hardware}; {', '.join(libraries)}; `THP_MEM_ALLOC_ENABLE` {pages}."
