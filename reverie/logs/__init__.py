"""Other people's files, turned into the transition table."""
