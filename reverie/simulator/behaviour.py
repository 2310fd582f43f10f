"""A model of the logging policy, and of which actions were legal. Every world shares one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Actions, ContinuousActions
from reverie.simulator.mixture import Mixture, choose, flag_loss
from reverie.simulator.noise import Noise
from reverie.simulator.recurrent import Recurrent, Sizes
from reverie.simulator.statistics import Statistics, distinct_rows

MOST_MASKS = 512
"""Up to this many distinct masks, an imagined one is always among them."""
OVERSHOOT = 0.3
"""Actions at a bound are learnt as lying up to this far past it, so that draws land on it too."""


class ActionCode(Statistics):
    """Actions as networks read them, and the outputs that give a distribution over them."""

    mean: Tensor  # of a continuous action within [-1, 1]
    scale: Tensor
    masks: Tensor  # [masks, actions]: none if all is legal; a single full one if they are many

    def __init__(self, actions: Actions, statistics: dict[str, np.ndarray]) -> None:
        super().__init__(statistics)
        self.size, self.continuous = actions.size, isinstance(actions, ContinuousActions)
        self._actions, self.masked = actions, len(self.masks) > 0
        self._listed = bool(self.masks.any())
        discrete = self.size * (1 + self.masked)
        self.outputs = Mixture.width(self.size) if self.continuous else discrete

    @classmethod
    def fit(cls, episodes: Episodes) -> "ActionCode":
        actions, size, steps = episodes.spec.actions, episodes.spec.actions.size, episodes.steps()
        mean, scale, masks = np.zeros(size), np.ones(size), np.zeros((0, size), bool)
        if isinstance(actions, ContinuousActions):
            unit = logged_actions(episodes)[steps].numpy()
            mean, fixed = unit.mean(0), np.equal(actions.low, actions.high)
            scale = np.where(fixed, 1e3, unit.std(0).clip(1e-3))  # what cannot vary reads as 0
        elif episodes.legal is not None:
            masks, _ = distinct_rows(episodes.legal[steps])
            masks = masks if len(masks) <= MOST_MASKS else np.zeros((1, size), bool)
        statistics = {
            "mean": mean.astype(np.float32),
            "scale": scale.astype(np.float32),
            "masks": masks,
        }
        return cls(episodes.spec.actions, statistics)

    def encode(self, action: Tensor) -> Tensor:
        """From an index, or a vector within [-1, 1]."""
        if self.continuous:
            return (action - self.mean) / self.scale
        return self.mean.new_zeros(*action.shape, self.size).scatter_(-1, action[..., None], 1)

    def nearest(self, unit: Tensor) -> Tensor:
        """The continuous action that a vector stands for, within [-1, 1]."""
        actions = self._actions
        if isinstance(actions, ContinuousActions) and actions.parts:
            return unit.new_tensor(actions.to_unit(actions.from_unit(unit.numpy(force=True))))
        return unit.clamp(-1, 1)

    def draw_legal(self, outputs: Tensor, noise: Noise) -> Tensor:
        """A flag for each action, moved to the nearest logged mask where those are few."""
        if not self.masked:
            return outputs.new_ones(*outputs.shape[:-1], self.size, dtype=torch.bool)
        odds = outputs[..., self.size :]
        leaning = odds - noise.uniform(*odds.shape).logit(1e-6)
        if self._listed:
            return self.masks[(leaning @ self.masks.float().T).argmax(-1)]
        return leaning >= leaning.amax(-1, keepdim=True).clamp(max=0)


class LoggingPolicy(NamedTuple):
    """What the logging policy would do. Each tensor starts [members, lanes]."""

    code: ActionCode
    outputs: Tensor
    legal: Tensor

    def log_chances(self) -> Tensor:
        """Of discrete actions."""
        return self.outputs[..., : self.code.size].where(self.legal, -1e9).log_softmax(-1)

    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the deviation of a continuous action, within [-1, 1]."""
        mean, deviation = Mixture.of(self.outputs).moments()
        return (mean * self.code.scale + self.code.mean).clamp(-1, 1), deviation * self.code.scale

    def expected(self) -> Tensor:
        """The mean of the encoded action."""
        if self.code.continuous:
            return self.code.encode(self.moments()[0])
        return self.log_chances().exp()

    def draw(self, noise: Noise) -> Tensor:
        if self.code.continuous:
            drawn = Mixture.of(self.outputs).draw(noise)
            return self.code.nearest(drawn * self.code.scale + self.code.mean)
        return choose(self.log_chances(), noise)


@dataclass(frozen=True, eq=False)
class Cloning:
    """The task of predicting the logged action, and the legal ones."""

    code: ActionCode
    seen: Tensor  # [positions, width]: the encoded row, then the action before it
    action: Tensor
    legal: Tensor

    @classmethod
    def of(
        cls, code: ActionCode, encoded: Tensor, episodes: Episodes, rng: np.random.Generator
    ) -> "Cloning":
        action = logged_actions(episodes).to(encoded.device)
        seen = torch.cat([encoded, before(code.encode(action), episodes)], 1)
        if code.continuous:
            past = action.new_tensor(rng.random(action.shape)) * code.scale.clamp(max=OVERSHOOT)
            action = code.encode(action + past * action.trunc())
        return cls(code, seen, action, logged_legal(episodes).to(encoded.device))

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.seen.shape[1], self.seen.shape[1], self.code.outputs, linear=True)

    def inputs(self, at: Tensor) -> tuple[Tensor, Tensor]:
        seen = torch.embedding(self.seen, at)
        return seen, seen

    def loss(self, outputs: Tensor, at: Tensor) -> Tensor:
        if self.code.continuous:
            return Mixture.of(outputs).loss(self.action[at])
        log_chances = LoggingPolicy(self.code, outputs, self.legal[at]).log_chances()
        loss = -log_chances.gather(-1, self.action[at][..., None])[..., 0]
        if not self.code.masked:
            return loss
        return loss + flag_loss(outputs[..., self.code.size :], self.legal[at].float()).sum(-1)


def replay(behaviour: Recurrent, cloning: Cloning, episodes: Episodes) -> LoggingPolicy:
    """What the logging policy's model expects at each logged position."""
    memories = behaviour.replay(lambda at: cloning.seen[at], episodes)
    return LoggingPolicy(
        cloning.code, behaviour.head(memories, cloning.seen[None]), cloning.legal[None]
    )


def logged_actions(episodes: Episodes) -> Tensor:
    """At each position: an index, or a vector within [-1, 1]."""
    actions, action = episodes.spec.actions, episodes.action
    return torch.tensor(
        actions.to_unit(action) if isinstance(actions, ContinuousActions) else action
    )


def logged_legal(episodes: Episodes) -> Tensor:
    if episodes.legal is None:
        return torch.ones(1, 1, dtype=torch.bool).expand(
            len(episodes.reward), episodes.spec.actions.size
        )
    return torch.tensor(episodes.legal)


def traces_of(values: Tensor, episodes: Episodes, rates: Tensor) -> Tensor:
    """[positions, rates, width]: running means of the rows before each position."""
    traces = values.new_zeros(len(values), len(rates), values.shape[1])
    for step in range(1, int(episodes.lengths.max()) + 1 if len(rates) else 0):
        at = torch.from_numpy(episodes.starts[episodes.lengths >= step] + step).to(values.device)
        traces[at] = traces[at - 1].lerp(values[at - 1, None], rates)
    return traces


def before(values: Tensor, episodes: Episodes) -> Tensor:
    """Each position's row of the position before it, and zeros where an episode starts."""
    return values.roll(1, 0).index_fill_(0, torch.from_numpy(episodes.starts).to(values.device), 0)
