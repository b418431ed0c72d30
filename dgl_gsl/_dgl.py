"""Makes `import dgl` safe, without importing DGL or torch.

The package runs this before any of its modules, so they and the user import DGL as usual.
"""

import os


def prepare_dgl_import() -> None:
    # Without a backend, DGL prints a notice and writes to the home folder.
    os.environ.setdefault("DGLBACKEND", "pytorch")
