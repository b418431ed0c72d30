"""Graph structure learning on DGL.

`dgl_gsl.nn` holds the models, and `dgl_gsl.pipeline` loads, corrupts, trains and evaluates.
"""

from dgl_gsl._dgl import prepare_dgl_import as _prepare_dgl_import
from dgl_gsl._runtime.switch import accelerate

__all__ = ["accelerate"]
__version__ = "0.2.0"

_prepare_dgl_import()
