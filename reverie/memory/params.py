"""The memory's settings, apart from torch so that a skipped world model starts quickly."""

from typing import Literal

from reverie.runtime.settings import Count, NonNegative, Positive, Settings

MemoryKind = Literal["mdn_rnn", "stack", "none"]


class HistoryParams(Settings):
    window: Count | None = None
    """past steps that a state may draw on; null is all, or 4 for a stack"""
    previous_reward: bool = False
    """remember rewards too; always on when there are no features"""


class LossWeights(Settings):
    observation: NonNegative = 1.0
    """of the next observation"""
    reward: NonNegative = 1.0
    """of the reward"""
    termination: NonNegative = 1.0
    """of the episode's end"""


class WorldModelParams(Settings):
    hidden: Count = 32
    """width of the LSTM; half of it serves the reward alone"""
    layers: Count = 1
    """depth of the LSTM"""
    gaussians: Count = 3
    """components of the mixture over the next observation"""
    updates: Count = 800
    """gradient steps at most"""
    batch_size: Count = 1024
    """steps in a minibatch, padding included"""
    sequence_length: Count = 64
    """steps that a gradient flows back through"""
    learning_rate: Positive = 0.02
    """Adam's, with cosine decay"""
    weights: LossWeights = LossWeights()
    """the loss is a weighted sum of three"""
