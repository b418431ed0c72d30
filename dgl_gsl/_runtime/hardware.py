"""The machine that a run used, as a leaderboard asks for it."""

import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from dgl_gsl._runtime.memory import memory_limit


def hardware(device: str) -> str:
    """Such as "AMD EPYC 7B13, 8 threads, 34 GB", after the GPU if `device` is one."""
    threads = torch.get_num_threads()
    host = f"{_processor()}, {threads} thread{'s' * (threads > 1)}, {memory_limit() / 1e9:.0f} GB"
    if torch.device(device).type != "cuda":
        return host
    gpu = torch.cuda.get_device_properties(device)
    return f"{gpu.name} ({gpu.total_memory / 1e9:.0f} GB) with {host}"


@cache
def _processor() -> str:
    with suppress(OSError):  # on Linux, `platform` gives only the architecture
        listed = Path("/proc/cpuinfo").read_text(errors="replace")
        if found := re.search(r"^model name\s*: (.+)", listed, re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()
