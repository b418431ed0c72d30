"""Wrong labels: a ranking of the doubtful ones, and their correction before training."""

from dgl_gsl.labels.ranking import RankedLabels, rank_labels

__all__ = ["RankedLabels", "rank_labels"]
