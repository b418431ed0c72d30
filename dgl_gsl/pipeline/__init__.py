"""Load → corrupt → repair → train → evaluate → save, as steps from state to state."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so that checking a setting does
# not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
