"""Torch building blocks that are quick on small batches: networks, optimisers, devices."""
