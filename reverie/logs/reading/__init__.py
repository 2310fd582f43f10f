"""From batches to episodes: what each column is, which rows go together, and what was chosen."""
