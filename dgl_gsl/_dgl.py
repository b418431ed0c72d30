"""Makes `import dgl` safe, without importing DGL or torch.

The package runs this before any of its modules, so they and the user import DGL as usual.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType


def prepare_dgl_import() -> None:
    # Without a backend, DGL prints a notice and writes to the home folder.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    # With this package, importing ogb (as DGL 2 does) starts a version check over the network.
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    if "dgl" not in sys.modules and _graphbolt_would_fail():
        # DGL 2 imports it on start-up, but only its distributed sampler calls it.
        sys.modules["dgl.graphbolt"] = ModuleType("dgl.graphbolt")


def _graphbolt_would_fail() -> bool:
    """GraphBolt ships a library for each torch release that it knows, and may need datapipes."""
    dgl = find_spec("dgl")
    if dgl is None or dgl.origin is None:
        return False
    folder = Path(dgl.origin).parent / "graphbolt"
    if not (folder / "base.py").exists():
        return False
    from importlib.metadata import version  # slow to import, and DGL 1 has no use for it

    if not any(folder.glob(f"*graphbolt_pytorch_{version('torch').partition('+')[0]}.*")):
        return True
    return b"torchdata.datapipes" in (folder / "base.py").read_bytes() and not _has_datapipes()


def _has_datapipes() -> bool:
    torchdata = find_spec("torchdata")
    if torchdata is None:
        return False
    return PathFinder.find_spec("datapipes", torchdata.submodule_search_locations) is not None
