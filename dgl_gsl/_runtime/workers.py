"""The processes that `torchrun` starts. With one process, each function here does the obvious."""

import atexit
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from importlib import import_module
from threading import Event
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from dgl_gsl._runtime.eager import eager
from dgl_gsl.errors import GslError, SettingError, TrainingError

Value = TypeVar("Value")

# The others wait while the first worker fits a prior or evaluates. A death is noticed at once.
_PATIENCE = timedelta(hours=24)
_joined = Event()
_sums_are_shared: ContextVar[bool] = ContextVar("sums_are_shared", default=False)


def join() -> None:
    """Under `torchrun`, connect the workers: gloo carries CPU tensors, and nccl those on GPUs.

    A program that has made its own process group keeps it to itself, and each process runs alone.
    """
    is_launched = "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1
    if is_launched and not dist.is_initialized():
        # Imported later, it would hold on to the group, whose threads can then abort the exit.
        import_module("torch.distributed.nn.functional")
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        dist.init_process_group(backend, timeout=_PATIENCE)
        _joined.set()
        atexit.register(_leave)


def _leave() -> None:
    # gloo's threads need the GIL to free their last tensor, and torch 2.3 joins them holding it.
    time.sleep(0.25)
    dist.destroy_process_group()


def count() -> int:
    return dist.get_world_size() if _joined.is_set() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def from_first(work: Callable[[], Value]) -> Value:
    """Only the first worker does the `work`. All get its result, or its error."""
    if count() == 1:
        return work()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = work()
        except GslError as error:
            outcome[1] = error
    with _explained():
        dist.broadcast_object_list(outcome, src=0)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


def average(tensors: Iterable[Tensor]) -> None:
    """Replace each tensor by its mean over the workers, in one exchange."""
    if count() > 1:
        tensors = list(tensors)
        flat = _total(torch.cat([x.flatten() for x in tensors])) / count()
        for x, mean in zip(tensors, flat.split([x.numel() for x in tensors]), strict=True):
            x.copy_(mean.view_as(x))


@contextmanager
def attention_across_workers() -> Iterator[None]:
    """Inside, DIFFormer's simple kernel attends to the nodes of every worker's batch.

    All workers must run the same layers, forward and backward, the same number of times.

    >>> from dgl_gsl.nn import DIFFormer
    >>> with attention_across_workers():
    ...     logits = DIFFormer(3, 8, 2)(None, torch.randn(5, 3))
    """
    token = _sums_are_shared.set(dist.is_available() and dist.is_initialized())
    try:
        yield
    finally:
        _sums_are_shared.reset(token)


@eager
def require_own_nodes_only(what: str) -> None:
    if _sums_are_shared.get():
        raise SettingError(f"Attention cannot span several workers with {what}. Use one worker.")


def require_agreement(value: str, what: str) -> None:
    if count() > 1:
        differs = torch.tensor(float(from_first(lambda: value) != value))
        if _total(differs):
            raise SettingError(
                f"The workers differ in {what}. Give all the same command and files."
            )


@eager
def over_workers(sums: Tensor) -> Tensor:
    """The total of all workers' `sums`. All their losses depend on it, so gradients add up too."""
    if not _sums_are_shared.get():
        return sums
    total = _total(sums.detach().clone(memory_format=torch.contiguous_format))
    total = total + (sums - sums.detach())
    if total.requires_grad:
        total.register_hook(lambda grad: _total(grad.clone(memory_format=torch.contiguous_format)))
    return total


def _total(x: Tensor) -> Tensor:
    with _explained():
        dist.all_reduce(x)
    return x


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TrainingError(
            f"Worker {rank()} lost touch with another ({str(error).splitlines()[0]}). "
            "Run the same command again to resume."
        ) from error
