"""A warehouse's tables become decisions: facts, events and rewards, as they stood at the time."""
