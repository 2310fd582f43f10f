"""The memories that need no training."""

from dataclasses import replace

from reverie.dataset.episodes import Episodes
from reverie.memory.encoder import Encoder
from reverie.memory.frames import FrameMemory
from reverie.memory.memories import Memory, NoMemory, StackMemory
from reverie.memory.params import HistoryParams


def simple_memory(
    episodes: Episodes, stack: bool, history: HistoryParams, every_level: bool = False
) -> Memory:
    """A stack or no memory at all, with its inputs scaled by these episodes."""
    if episodes.spec.image is not None:
        blind = replace(episodes, observation=episodes.observation[:, :0])
        return FrameMemory(Encoder.fit(blind, uses_reward=False), history.window if stack else 1)
    encoder = Encoder.fit(episodes, history.previous_reward, every_level)
    return StackMemory(encoder, history.window) if stack else NoMemory(encoder)
