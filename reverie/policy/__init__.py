"""What acts: a learnt policy, a user's rule, and the logging policy's stand-in."""

from reverie.policy.deployed import Decisions, Policy
from reverie.policy.episode_memory import EpisodeMemory

__all__ = ["Decisions", "EpisodeMemory", "Policy"]
