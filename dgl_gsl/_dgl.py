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
    dgl = None if "dgl" in sys.modules else find_spec("dgl")
    if dgl is not None and dgl.origin is not None:
        folder = Path(dgl.origin).parent
        if (folder / "graphbolt" / "base.py").exists():
            _mend_dgl_2(folder)


def _mend_dgl_2(folder: Path) -> None:
    """Stand in for what DGL 2 imports on start-up, but only where the real thing is missing."""
    from importlib.metadata import version  # slow to import, and DGL 1 has no use for these

    import packaging.version

    if _imports_missing(folder / "utils" / "__init__.py", "setuptools", "extern"):
        sys.modules["setuptools.extern.packaging"] = packaging
    # GraphBolt ships a library for each torch release that it knows. Only DGL's distributed
    # sampler calls it.
    library = f"graphbolt/*graphbolt_pytorch_{version('torch').partition('+')[0]}.*"
    lacks_datapipes = _imports_missing(folder / "graphbolt" / "base.py", "torchdata", "datapipes")
    if lacks_datapipes or not any(folder.glob(library)):
        sys.modules["dgl.graphbolt"] = ModuleType("dgl.graphbolt")


def _imports_missing(source: Path, package: str, module: str) -> bool:
    if f"{package}.{module}".encode() not in source.read_bytes():
        return False
    found = find_spec(package)
    return found is None or PathFinder.find_spec(module, found.submodule_search_locations) is None
