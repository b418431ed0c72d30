"""Keeps forked processes, such as those of `multiprocessing.Pool` or a DataLoader, from hanging.

A child inherits the books of OpenMP's thread pool but not its threads, and would wait for them for
ever. So once this process has computed, its children run on one thread.
"""

import os
from collections.abc import Callable
from functools import cache

import torch
from threadpoolctl import threadpool_limits


def in_each_child(action: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(after_in_child=action)


@cache
def expect_threads() -> None:
    in_each_child(_use_one_thread)


def _use_one_thread() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1, user_api="openmp")  # DGL and faiss may each bring their own
