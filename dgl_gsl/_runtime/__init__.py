"""What every part needs and no model defines: checks, workers, memos and files."""
