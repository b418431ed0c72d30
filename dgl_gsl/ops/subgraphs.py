"""The pairs among some nodes of a large symmetric graph, in time linear in those nodes' edges."""

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.formats import CSR
from dgl_gsl._cpu.jit import cpu_kernel


def pairs_among(rows: CSR, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each pair once: its higher and its lower end as places in `nodes`, and its entry in `rows`.

    `nodes` are distinct int64 ids on the CPU.
    """
    assert rows.entries is not None
    place = torch.full((len(rows.starts) - 1,), -1, dtype=torch.int32)
    place[nodes] = torch.arange(len(nodes), dtype=torch.int32)
    most = int((rows.starts[nodes + 1] - rows.starts[nodes]).sum()) // 2 + 1
    ends, entries = torch.empty(2, most, dtype=torch.int32), torch.empty(most, dtype=torch.int64)
    count = np.zeros(1, np.int64)
    _collect(rows.starts, rows.columns, rows.entries, nodes, place, ends, entries, count)
    return ends[0, : count[0]], ends[1, : count[0]], entries[: count[0]]


@cpu_kernel
def _collect(
    starts: np.ndarray,
    columns: np.ndarray,
    entries: np.ndarray,
    nodes: np.ndarray,
    place: np.ndarray,
    ends: np.ndarray,
    found_entries: np.ndarray,
    count: np.ndarray,
) -> None:
    found = 0
    for high in range(len(nodes)):
        for at in range(starts[nodes[high]], starts[nodes[high] + 1]):
            low = place[columns[at]]
            if 0 <= low < high and found < len(found_entries):
                ends[0, found], ends[1, found], found_entries[found] = high, low, entries[at]
                found += 1
    count[0] = found
