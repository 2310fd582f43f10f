"""Decision transformer (Chen et al. 2021): imitate the logs, knowing the return that followed.

    tokens: ..., a_t−1, R_t, s_t    with R_t the sum of the rewards from step t on
    L     = the error of predicting a_t at s_t, over the last K steps

It acts by asking for a high return, and counting that down by what it earns. `memory/context.py`
keeps the steps. Where luck decides the return, it takes the luck for skill (Paster et al. 2022).
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import log_loss
from reverie.algos.models import Model
from reverie.algos.settings import ActingSettings, AlgoSettings
from reverie.memory.context import Context
from reverie.memory.memories import Memory
from reverie.nets.network import Network
from reverie.nets.transformer import Transformer
from reverie.runtime.settings import Count, NonNegative, Positive, Real


class TransformerSettings(AlgoSettings):
    context: Count = 4
    """steps that the transformer reads"""
    target_return: Real | None = None
    """the undiscounted return to ask for; by default the best in the logs"""
    hidden: Annotated[tuple[Count, ...], Field(min_length=1)] = (64, 64)
    weight_decay: NonNegative = 1e-4
    clip_gradient: Positive | None = 0.25


class DiscreteTransformerSettings(TransformerSettings, ActingSettings):
    pass


class Sequences(Model):
    def architecture(self, setup: Setup) -> Callable[..., Network]:
        tokens = [setup.problem.actions, 1, setup.problem.state_width + 1]
        return partial(Transformer, tokens, setup.settings.context)


class SequenceLearner(Learner[TransformerSettings]):
    """All of it but the form of its actions."""

    def __init__(self, setup: Setup[TransformerSettings]) -> None:
        super().__init__(setup)
        problem = setup.problem
        self._widths = [problem.state_width, problem.actions, 1, 1]
        self.actor = Sequences(setup, "actor", sum(self._widths), problem.actions)

    @abstractmethod
    def errors(self, outputs: Tensor, earlier: Tensor, batch: Batch) -> Tensor:
        """[members, batch, steps]. `earlier` is the actions of all steps but the last."""

    def own_memory(self, memory: Memory) -> Memory:
        asked, best = self.settings.target_return, self.setup.problem.good_return
        return Context(memory, self.settings.context, best if asked is None else asked)

    def update(self, batch: Batch) -> Tensor:
        _, before, _, age = frames = self._frames(batch.state)
        errors = self.errors(self._predict(*frames), before[:, :, 1:], batch)
        # A step counts unless it only stands in for one before the episode's start.
        real = torch.cat([age[:, :, 1:, 0] > 0, torch.ones_like(age[:, :, 0], dtype=torch.bool)], 2)
        loss = (errors * real).sum(2) / real.sum(2)
        self.actor.minimise(loss)
        return loss.detach()

    def _frames(self, state: Tensor) -> tuple[Tensor, ...]:
        """Each part is [members, batch, steps, ...], oldest first."""
        frames = state.unflatten(-1, (self.settings.context, -1)).flip(2)
        return frames.split_with_sizes(self._widths, -1)

    def _predict(self, state: Tensor, before: Tensor, to_go: Tensor, age: Tensor) -> Tensor:
        to_go = to_go / self.setup.problem.return_deviation
        return self.actor(torch.cat([before, to_go, state, age.log1p() / 2], -1))


class DiscreteDecisionTransformer(SequenceLearner):
    name = "decision_transformer"
    Settings = DiscreteTransformerSettings

    def errors(self, outputs: Tensor, earlier: Tensor, batch: Batch) -> Tensor:
        last = log_loss(outputs[:, :, -1], batch.action, batch.legal)
        return torch.cat(
            [log_loss(outputs[:, :, :-1], earlier.argmax(-1), None), last[..., None]], 2
        )

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self._predict(*self._frames(state))[:, :, -1]


class DecisionTransformer(SequenceLearner):
    name = "decision_transformer"
    continuous = True
    Settings = TransformerSettings

    def errors(self, outputs: Tensor, earlier: Tensor, batch: Batch) -> Tensor:
        logged = torch.cat([earlier, batch.action[:, :, None]], 2)
        return (outputs.tanh() - logged).square().mean(-1)

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self._predict(*self._frames(state))[:, :, -1].tanh()
