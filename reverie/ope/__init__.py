"""Off-policy evaluation: what an actor would gain over the logs, and whether to believe it."""
