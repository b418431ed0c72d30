"""Times dgl_gsl beside its peers, and prints the tables of docs/speed.md.

python pipelines/benchmarks --root data --photo amazon_electronics_photo.npz --out speed.md

Run it on an idle Linux machine. It needs the `benchmarks` extra.
"""

import argparse
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from dgl_gsl.errors import exit_on_error
from dgl_gsl.report.tables import markdown_table

# isort: split
import torch
from cases import Case, all_cases
from measure import Measurement, side_by_side

PAIRED = ["Case", "dgl_gsl", "Peer", "Peer's time ÷ ours", "Our memory", "Peer's memory"]
ALONE = ["Case", "Time", "Memory"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="where cora and ogbn-arxiv are, or are downloaded to")
    parser.add_argument("--photo", help="Amazon Photo as an .npz file; without it, no such rows")
    parser.add_argument("--only", default="", help="a pattern to find in 'section: case'")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, help="write the tables here too")
    arguments = parser.parse_args()

    parts = [conditions(arguments.device)]
    for title, cases in all_cases(arguments.root, arguments.photo).items():
        chosen = [case for case in cases if re.search(arguments.only, f"{title}: {case.name}")]
        if rows := [row_of(case, arguments.device) for case in chosen]:
            header = ALONE if chosen[0].peer is None else PAIRED
            parts += [f"### {title}", markdown_table(header, rows)]
    text = "\n\n".join(parts) + "\n"
    print(text)
    if arguments.out:
        arguments.out.write_text(text, encoding="utf-8")


def row_of(case: Case, device: str) -> list[str]:
    contenders = [case.ours] if case.peer is None else [case.ours, case.peer]
    found = side_by_side(contenders, case.data, device, case.rounds)
    ratio = [f"{found[1].seconds / found[0].seconds:.3g}"] if len(found) == 2 else []
    row = [case.name, *map(duration, found), *ratio, *map(memory, found)]
    print(" | ".join(row), file=sys.stderr)
    return row


def duration(found: Measurement) -> str:
    return f"{found.seconds:.3g} s" if found.seconds >= 0.9995 else f"{1000 * found.seconds:.3g} ms"


def memory(found: Measurement) -> str:
    """Work in a process of its own leaves no trace in the worker's."""
    return f"{found.megabytes:,.0f} MB" if found.megabytes >= 0.5 else ""


def conditions(device: str) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hardware = f"{processor[1] if processor else platform.machine()}, "
    hardware += f"{torch.get_num_threads()} threads"
    if device != "cpu":
        hardware += f", {torch.cuda.get_device_name(device)}"
    libraries = (f"{name} {version(name)}" for name in ("torch", "dgl", "torch_geometric", "numba"))
    pages = os.environ.get("THP_MEM_ALLOC_ENABLE", "unset")
    return f"{hardware}; {', '.join(libraries)}; `THP_MEM_ALLOC_ENABLE` {pages}."


if __name__ == "__main__":
    with exit_on_error():
        main()
