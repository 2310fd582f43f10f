"""All that is found out about a trained policy: its verdict, its rivals', and its reasons."""
