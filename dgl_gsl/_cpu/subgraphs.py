"""The pairs among some nodes of a large symmetric graph, in time linear in those nodes' edges."""

import numpy as np
import torch
from torch import Tensor

from dgl_gsl._cpu.formats import CSR
from dgl_gsl._cpu.jit import cpu_kernel


def pairs_among(csr: CSR, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each pair once: its higher and its lower end as indices into `nodes`, and its entry in `csr`.

    `nodes` are distinct int64 ids on the CPU.
    """
    assert csr.entries is not None
    index = torch.full((len(csr.indptr) - 1,), -1, dtype=torch.int32)
    index[nodes] = torch.arange(len(nodes), dtype=torch.int32)
    most = int((csr.indptr[nodes + 1] - csr.indptr[nodes]).sum()) // 2 + 1
    ends, entries = torch.empty(2, most, dtype=torch.int32), torch.empty(most, dtype=torch.int64)
    count = np.zeros(1, np.int64)
    _collect(csr.indptr, csr.indices, csr.entries, nodes, index, ends, entries, count)
    return ends[0, : count[0]], ends[1, : count[0]], entries[: count[0]]


@cpu_kernel
def _collect(
    indptr: np.ndarray,
    indices: np.ndarray,
    entries: np.ndarray,
    nodes: np.ndarray,
    index: np.ndarray,
    ends: np.ndarray,
    found_entries: np.ndarray,
    count: np.ndarray,
) -> None:
    found = 0
    for high in range(len(nodes)):
        for at in range(indptr[nodes[high]], indptr[nodes[high] + 1]):
            low = index[indices[at]]
            if 0 <= low < high and found < len(found_entries):
                ends[0, found], ends[1, found], found_entries[found] = high, low, entries[at]
                found += 1
    count[0] = found
