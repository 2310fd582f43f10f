"""Training, offline and online, and the batches that both learn from."""
