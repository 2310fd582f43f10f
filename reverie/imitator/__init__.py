"""A model of the logging policy, and the mask that batch-constrained Q-learning takes from it."""
