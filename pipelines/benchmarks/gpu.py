"""Times steps on a GPU beside PyTorch Geometric's, and whole runs beside the CPU's.

python pipelines/benchmarks/gpu.py

It writes results/gpu.csv. All data is generated. Each peer is timed on an edge list and on CSR,
and the quicker one counts.
"""

import argparse
import gc
import sys
import time
from collections.abc import Iterator
from functools import cache, partial
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from dgl_gsl._runtime.memo import forget_on
from dgl_gsl.data import Dataset
from dgl_gsl.errors import exit_on_error
from dgl_gsl.ops.devices import dgl_runs_on
from dgl_gsl.pipeline import run
from dgl_gsl.training.devices import find_device

# isort: split
import contenders as c
import torch
from graphs import many_small, planted, skewed
from measure import Contender, Measurement

sys.path.append(str(Path(__file__).resolve().parents[2]))  # the checkout, for `pipelines`
from pipelines.experiments import store
from pipelines.experiments.speed_tables import speed_tables

_WARM_UP_STEPS, _TIMED_STEPS = 3, 15
_WHOLE_RUN = 20_000, 140_000
_GRAPHS = {
    "10k nodes, 70k pairs": cache(partial(skewed, 10_000, 70_000)),
    "170k nodes, 1.2M pairs": cache(partial(skewed, 170_000, 1_200_000)),
    "1M nodes, 7M pairs": cache(partial(skewed, 1_000_000, 7_000_000)),
}
_SECTIONS = {
    "DIFFormer against SGFormer": (
        c.difformer,
        c.sgformer,
        _GRAPHS | {"a batch of 256 small graphs": partial(many_small, 256)},
    ),
    "VGCN against a two-layer GCN": (c.vgcn, c.pyg_gcn, _GRAPHS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--results", type=Path, default=store.RESULTS, help="where gpu.csv goes")
    arguments = parser.parse_args()
    device = find_device(arguments.device)
    torch.cuda.set_device(device)
    path, common = arguments.results / "gpu.csv", {"series": "", "conditions": conditions(device)}
    common["commit"], found = store.commit(), []
    for row in chain(steps(device), whole_runs(device)):
        print(row, file=sys.stderr)
        found.append(row | {"ratio": row["peer_seconds"] / row["seconds"]} | common)
        with store.editing(path) as rows:
            rows[:] = found
    print(speed_tables(store.read(path)))


def steps(device: torch.device) -> Iterator[store.Row]:
    for title, (our_model, peer_model, graphs) in _SECTIONS.items():
        for name, source in graphs.items():
            data = source()
            ours = measured(our_model, data, device)
            peers = [measured(partial(peer_model, csr=x), data, device) for x in (False, True)]
            peer = min(peers, key=lambda x: x.seconds)
            yield {
                "section": title,
                "case": name,
                "seconds": ours.seconds,
                "megabytes": ours.megabytes,
                "peer_seconds": peer.seconds,
                "peer_megabytes": peer.megabytes,
            }


def whole_runs(device: torch.device) -> Iterator[store.Row]:
    """At the defaults, with the run folder. The peer is the same run on this machine's CPU."""
    data, places = planted(*_WHOLE_RUN), {"": str(device), "peer_": "cpu"}
    for place in places.values():  # compiles the loops, and loads the kernels
        run(planted(2_000, 14_000), settings={"epochs": 2}, device=place, progress=False)
    title = "Whole runs on {:,} nodes and {:,} pairs, against the CPU".format(*_WHOLE_RUN)
    for model in ("difformer", "vgcn", "auto"):
        row: store.Row = {"section": title, "case": f"`{model}`"}
        for whose, place in places.items():
            with TemporaryDirectory() as out:
                started = time.perf_counter()
                score = run(data, model, device=place, out=out, progress=False).test_score
                row |= {f"{whose}seconds": time.perf_counter() - started, f"{whose}score": score}
        yield row


def measured(contender: Contender, data: Dataset, device: torch.device) -> Measurement:
    """The memory is the GPU's peak, with the data."""
    gc.collect()
    forget_on(device)
    before = torch.cuda.memory_allocated()
    work, times = contender(data, str(device)), []
    for step in range(_WARM_UP_STEPS + _TIMED_STEPS):
        if step == _WARM_UP_STEPS:
            torch.cuda.reset_peak_memory_stats()
        started = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    megabytes = (torch.cuda.max_memory_allocated() - before) / 1e6
    return Measurement(median(times[_WARM_UP_STEPS:]), megabytes)


def conditions(device: torch.device) -> str:
    libraries = ", ".join(f"{x} {version(x)}" for x in ("torch", "dgl", "torch_geometric"))
    kernels = "DGL's" if dgl_runs_on(device) else "torch's"
    machine = f"{torch.cuda.get_device_name(device)}, and {torch.get_num_threads()} CPU threads"
    return f"{machine}; {libraries}; {kernels} sparse kernels."


if __name__ == "__main__":
    with exit_on_error():
        main()
