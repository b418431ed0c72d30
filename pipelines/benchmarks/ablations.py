"""Our own contenders, with the accelerator or one of its parts taken away."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from unittest.mock import patch

from dgl_gsl import accelerate
from dgl_gsl.data import Dataset

# isort: split
from contenders import Work
from measure import Contender


def without(
    part: Callable[[], AbstractContextManager], ours: Contender, data: Dataset, device: str
) -> Work:
    work = ours(data, device)

    def ablated() -> None:
        with part():
            work()

    return ablated


def accelerator() -> AbstractContextManager:
    return accelerate(False)


def sparse_loops() -> AbstractContextManager:
    """The rest stays fused. On an unweighted graph, the passes are then DGL's `copy_u_sum`."""
    with ExitStack() as stack:
        for module in ("propagation", "sparse"):
            stack.enter_context(patch(f"dgl_gsl.ops.{module}.takes", lambda *_: False))
        return stack.pop_all()


def reuse_of_blocks() -> AbstractContextManager:
    return patch("dgl_gsl._cpu.buffers._blocks.expect_reuse", lambda: None)


def constant_features() -> AbstractContextManager:
    """A run then scans its features in each call, as a user's own loop does."""
    return patch("dgl_gsl.pipeline.trials.constant_inputs", nullcontext)
