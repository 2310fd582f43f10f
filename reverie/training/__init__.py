"""Offline training: batches, the epoch loop, held-out scores, and choosing among candidates."""
