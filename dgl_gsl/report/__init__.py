"""Results, laid out for people."""

from dgl_gsl.report.tables import score_table

__all__ = ["score_table"]
