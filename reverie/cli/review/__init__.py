"""Comparing runs by what git holds of them: params.yaml, dvc.lock and metrics/."""
