"""Offline training: batches from the logs and from imagination, and epochs of updates."""
