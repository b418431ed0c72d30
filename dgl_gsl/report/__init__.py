"""Results, laid out for people."""

from dgl_gsl.report.audit import audit_summary
from dgl_gsl.report.comparison_page import write_comparison
from dgl_gsl.report.explanation import explanation_summary
from dgl_gsl.report.run_page import write_report
from dgl_gsl.report.tables import parameter_summary, score_table

__all__ = [
    "audit_summary",
    "explanation_summary",
    "parameter_summary",
    "score_table",
    "write_comparison",
    "write_report",
]
