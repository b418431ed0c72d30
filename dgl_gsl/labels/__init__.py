"""Wrong labels: a ranking of the doubtful ones, and their correction before training."""
