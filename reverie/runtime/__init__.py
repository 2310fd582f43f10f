"""What every layer stands on: errors, settings, seeds, progress and stored files."""
