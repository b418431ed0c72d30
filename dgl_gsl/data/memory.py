"""Refuses data that cannot fit in memory, before the time is spent on reading it."""

from dgl_gsl._runtime.memory import memory_limit
from dgl_gsl.errors import DataError

# At the peak, an edge exists as read, as a pair key with its temporaries, and in both directions.
_BYTES_PER_EDGE = 56
_BYTES_PER_NODE = 64


def require_memory(needed_bytes: float, place: str) -> None:
    total = memory_limit()
    if needed_bytes > total:
        raise DataError(
            f"{place}: loading needs about {needed_bytes / 1e9:,.1f} GB of memory, and this "
            f"process may have {total / 1e9:,.1f} GB. Use a larger machine or a part of the data."
        )


def require_memory_for_graph(num_nodes: int, num_edges: int, place: str) -> None:
    """Features do not count, since large ones stay on disk."""
    needed = _BYTES_PER_NODE * num_nodes + _BYTES_PER_EDGE * num_edges
    require_memory(needed, f"{place} ({num_nodes:,} nodes, {num_edges:,} edges)")
