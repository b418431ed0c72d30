"""Whether a model's training fits in memory, and else in which batches it does."""

import math

import torch

from dgl_gsl._runtime import workers
from dgl_gsl._runtime.memory import memory_limit
from dgl_gsl.data import Dataset
from dgl_gsl.features.inputs import STRUCTURAL_WIDTH
from dgl_gsl.pipeline.models.base import Settings, Size

_SHARE_FOR_A_STEP = 0.35  # the rest is for the data, the evaluation and other programs
_BYTES_A_BATCH = 1.5e9
_BATCH_NODES = range(1_000, 50_001)
_GRAPHS_A_BATCH = 64


def size_of(dataset: Dataset | None, device: torch.device) -> Size:
    """With no `dataset`, the size of the smallest one."""
    memory = memory_limit()
    if device.type == "cuda":
        memory = min(memory, torch.cuda.get_device_properties(device).total_memory)
    if dataset is None:
        return Size(2, 1, 2, 2, memory)
    width = STRUCTURAL_WIDTH if dataset.features is None else dataset.features.shape[1]
    pairs, has_graphs = dataset.graph.num_edges() // 2, dataset.molecules is not None
    return Size(dataset.num_nodes, pairs, width, dataset.num_classes, memory, has_graphs)


def choose_batch_size(settings: Settings, size: Size) -> int | None:
    """None is the whole graph. It depends on the limit of memory, not on how much is free."""
    if size.many_graphs:
        return settings.batch_size or _GRAPHS_A_BATCH
    needed, budget = settings.sized(size).training_bytes(size), _SHARE_FOR_A_STEP * size.memory
    nodes = settings.batch_size or size.nodes
    if settings.batch_size is None and needed > budget:
        fitting = int(size.nodes * min(budget, _BYTES_A_BATCH) / needed / 2)  # half is context
        nodes = min(max(fitting, _BATCH_NODES[0]), _BATCH_NODES[-1])
    if workers.count() > 1:
        return min(nodes, math.ceil(size.nodes / workers.count()))
    return nodes if nodes < size.nodes else None


def cure_for_memory(batch_size: int | None, nodes: int) -> str:
    """What to change once training has run out of memory all the same."""
    if batch_size is None:
        return f"Train in batches, such as batch_size={max(min(nodes // 8, _BATCH_NODES[-1]), 1)}"
    return f"Lower hidden or batch_size (now {batch_size})"
