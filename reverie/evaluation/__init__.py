"""How good a policy is: its returns in a simulator, and estimates from the logs alone."""
