"""Offline RL algorithms, one to a file, over pure losses and networks with a members axis."""
