"""A workspace: its template, its links, its git history, and `params.yaml` with its migrations."""
