"""Learning while playing: the replay buffer, exploration, and the one online loop."""
