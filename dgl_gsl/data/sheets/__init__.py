"""Tables of nodes and edges, as people save them."""

from dgl_gsl.data.sheets.tables import Tables

__all__ = ["Tables"]
