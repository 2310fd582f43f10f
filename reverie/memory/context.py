"""The last few steps as a decision transformer reads them, each with the return still to come."""

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import MANY_ACTIONS
from reverie.memory.memories import Memory, recent
from reverie.runtime.errors import ReverieError

CHUNK_POSITIONS = 4096


class Context(Memory):
    """A state is `steps` frames, newest first. The first stands in for any before it.

    A frame is `[the inner state, the action before it, the return to go, the step's number]`. Live,
    the return to go is the target less what has been earned. For training it is what did follow.
    """

    def __init__(self, inner: Memory, steps: int, target: float) -> None:
        super().__init__(inner.encoder)
        actions = inner.encoder.spec.actions
        if inner.image or actions.kind == "parametric" or actions.size > MANY_ACTIONS:
            raise ReverieError(
                "algo.name decision_transformer takes no lists of candidates, no hundreds of "
                "actions, and images only with memory: mdn_rnn."
            )
        self.inner, self._steps, self._target = inner, steps, target
        self._frame, self.recordable = inner.width + actions.size + 2, inner.recordable
        self.numbers, self.width = inner.numbers, steps * self._frame
        self._carried = [inner.carry_width, 2, self.width - self._frame]
        self.carry_width = sum(self._carried)

    @property
    def shared(self) -> Memory:
        return self.inner

    @property
    def needs_reward(self) -> bool:
        return True

    @property
    def chunk_positions(self) -> int:
        return min(CHUNK_POSITIONS, self.inner.chunk_positions)

    @property
    def may_be_missing(self) -> slice:
        return self.inner.may_be_missing

    def step(
        self, carry: Tensor, observation: Tensor, action: Tensor, reward: Tensor
    ) -> tuple[Tensor, Tensor]:
        carry, counts, earlier = carry.split_with_sizes(self._carried, 1)
        age, earned = counts.chunk(2, 1)
        state, carry = self.inner.step(carry, observation, action, reward)
        earned = earned + reward[:, None] * age.sign()
        frame = self._frames(state, action, self._target - earned, age)
        earlier = torch.where(age > 0, earlier, frame.repeat(1, self._steps - 1))
        context = torch.cat([frame, earlier], 1)
        return context, torch.cat([carry, age + 1, earned, context[:, : earlier.shape[1]]], 1)

    def embed(self, episodes: Episodes) -> Tensor:
        frames = self._logged(episodes, np.full(len(episodes), self._target))
        return self.recall(frames, episodes.previous, torch.arange(len(frames)))

    def embed_for_storage(self, episodes: Episodes) -> np.ndarray:
        return self._logged(episodes, episodes.returns()).numpy()

    def recall(self, stored: Tensor, previous: np.ndarray, at: Tensor) -> Tensor:
        return recent(stored, previous, at, self._steps).flatten(-2)

    def _logged(self, episodes: Episodes, returns: np.ndarray) -> Tensor:
        earned = episodes.reward.cumsum() - episodes.reward
        to_go = episodes.spread(returns + earned[episodes.starts]) - earned
        counts = (torch.tensor(x[:, None]).float() for x in (to_go, episodes.step_numbers()))
        action = self.encoder.logged_actions(episodes).roll(1, 0)
        return self._frames(self.inner.embed(episodes), action, *counts)

    def _frames(self, state: Tensor, action: Tensor, to_go: Tensor, age: Tensor) -> Tensor:
        return torch.cat([state, self.encoder.as_learnt(action) * age.sign(), to_go, age], 1)
