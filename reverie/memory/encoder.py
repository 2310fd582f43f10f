"""Raw features, actions and rewards as well-scaled network inputs.

A step's *token* is all that became known on arriving there:
`[numbers, their last change, indicators, previous action, previous reward]`.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import MANY_ACTIONS, ContinuousActions, DiscreteActions, Spec
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator

MAX_DEVIATIONS = 50.0
CODE_WIDTH = 48


class Encoder(nn.Module):
    """Numbers are standardised, and a missing one stands at the mean beside a flag.

    Each level that training saw has an indicator; any other level lights none.
    """

    numeric: Tensor  # the feature behind each number
    mean: Tensor
    scale: Tensor
    change_scale: Tensor
    level_feature: Tensor  # the feature and the code behind each level's indicator
    level_code: Tensor
    missing_feature: Tensor  # the feature behind each missing-value flag
    action_mean: Tensor
    action_scale: Tensor
    reward_mean: Tensor
    reward_scale: Tensor
    plausible: Tensor  # [2, features]
    action_codes: Tensor  # [actions, action width], only where they are too many to be one-hot

    def __init__(self, spec: Spec, uses_reward: bool, statistics: dict[str, np.ndarray]) -> None:
        super().__init__()
        self.spec, self.uses_reward = spec, uses_reward
        for name, values in statistics.items():
            self.register_buffer(name, torch.tensor(values))
        self.numbers, self.action_width = len(self.numeric), len(self.action_mean)
        self.indicators = len(self.level_code) + len(self.missing_feature)
        ranges = [feature.plausible or (-np.inf, np.inf) for feature in spec.features]
        self._screens = any(feature.plausible for feature in spec.features)
        self.register_buffer("plausible", torch.tensor(ranges).reshape(-1, 2).T, persistent=False)
        self.token_width = 2 * self.numbers + self.indicators + self.action_width + uses_reward

    @classmethod
    def fit(cls, episodes: Episodes, uses_reward: bool, every_level: bool = False) -> Self:
        """`every_level` also encodes those that the episodes lack, for an agent that will roam."""
        spec, steps = episodes.spec, episodes.steps()
        seen = episodes.observation[steps]
        is_numeric = np.array([feature.kind == "numeric" for feature in spec.features], bool)
        numeric = np.flatnonzero(is_numeric)
        mean, scale = moments(seen[:, numeric])
        moved = steps[~np.isin(steps, episodes.starts)]
        change = (episodes.observation[moved] - episodes.observation[moved - 1])[:, numeric] / scale
        levels = [
            (feature, code)
            for feature in np.flatnonzero(~is_numeric)
            for code in (
                np.arange(max(2, len(spec.features[feature].levels)))
                if every_level
                else np.unique(seen[:, feature])
            )
            if not np.isnan(code)
        ]
        drift, jitter = moments(change)
        actions = spec.actions
        codes = {}
        if isinstance(actions, DiscreteActions):
            width = actions.size if actions.size <= MANY_ACTIONS else CODE_WIDTH
            action_mean, action_scale = np.zeros(width), np.ones(width)
            if width < actions.size:
                signs = generator("action codes").choice([-1, 1], (actions.size, width))
                codes["action_codes"] = (signs / np.sqrt(width)).astype(np.float32)
        elif isinstance(actions, ContinuousActions):
            action_mean, action_scale = moments(episodes.action[steps])
        else:
            assert episodes.candidates is not None
            action_mean, action_scale = moments(episodes.candidates[steps, episodes.action[steps]])
        reward_mean, reward_scale = moments(episodes.reward[steps, None])
        statistics = {
            "numeric": numeric,
            "mean": mean,
            "scale": scale,
            # The change is not centred, so a steady drift is scaled by its size.
            "change_scale": np.maximum(abs(drift), jitter),
            "level_feature": np.array([feature for feature, _ in levels], np.int64),
            "level_code": np.array([code for _, code in levels], np.float32),
            "missing_feature": np.flatnonzero(np.isnan(seen).any(0)),
            "action_mean": action_mean.astype(np.float32),
            "action_scale": action_scale.astype(np.float32),
            "reward_mean": reward_mean,
            "reward_scale": reward_scale,
        }
        return cls(spec, uses_reward or not (spec.features or spec.image), statistics | codes)

    def standardise(self, observation: Tensor) -> Tensor:
        """[rows, numbers], still NaN where missing."""
        return (self.screened(observation).index_select(1, self.numeric) - self.mean) / self.scale

    def indicate(self, observation: Tensor) -> Tensor:
        """[rows, indicators]: the levels, then the missing-value flags."""
        if not self.indicators:
            return observation[:, :0]
        levels = observation.index_select(1, self.level_feature) == self.level_code
        missing = self.screened(observation).index_select(1, self.missing_feature).isnan()
        return torch.cat([levels, missing], 1).float()

    def screened(self, observation: Tensor) -> Tensor:
        """A sentinel is missing here as it was in the logs, however the observation came."""
        if not self._screens:
            return observation
        wild = (observation < self.plausible[0]) | (observation > self.plausible[1])
        return observation.masked_fill(wild, torch.nan)

    def action(self, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        """[rows, action width]: one-hot, a code, or the standardised action or chosen candidate."""
        if isinstance(self.spec.actions, DiscreteActions):
            if self.action_width < self.spec.actions.size:
                return torch.embedding(self.action_codes, action)
            return nn.functional.one_hot(action, self.action_width).float()
        if not isinstance(self.spec.actions, ContinuousActions):
            assert candidates is not None
            action = candidates[torch.arange(action.shape[0]), action]
        return self.action_features(action)

    def as_learnt(self, encoded: Tensor) -> Tensor:
        """An encoded action as learners have one: still one-hot, or a vector within [-1, 1]."""
        if not isinstance(actions := self.spec.actions, ContinuousActions):
            return encoded
        low, high = torch.tensor(actions.low), torch.tensor(actions.high)
        action = encoded * self.action_scale + self.action_mean
        return (2 * (action - low) / (high - low).clamp(min=1e-12) - 1).clamp(-1, 1)

    def action_features(self, features: Tensor) -> Tensor:
        return bounded((features - self.action_mean) / self.action_scale)

    def token(
        self, observation: Tensor, before: Tensor, action: Tensor, reward: Tensor, started: Tensor
    ) -> Tensor:
        """[rows, token width], from the standardised numbers, action and reward of the step before.

        Where `started` [rows, 1] is 0 there was no step before, and those are ignored.
        """
        numbers = self.standardise(observation)
        change = (numbers - before) / self.change_scale * started
        parts = [numbers, change, self.indicate(observation), action * started]
        if self.uses_reward:
            parts.append((reward[:, None] - self.reward_mean) / self.reward_scale * started)
        return bounded(torch.cat(parts, 1))

    def logged_actions(self, episodes: Episodes) -> Tensor:
        candidates = None if episodes.candidates is None else self.tensor(episodes.candidates)
        return self.action(self.tensor(episodes.action), candidates)

    def tokens(self, episodes: Episodes) -> Tensor:
        """[positions, token width]."""
        observation = self.tensor(episodes.observation)
        return self.token(
            observation,
            self.standardise(observation).roll(1, 0),
            self.logged_actions(episodes).roll(1, 0),
            self.tensor(episodes.reward).float().roll(1, 0),
            self.tensor(episodes.step_numbers() > 0).float()[:, None],
        )

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.mean.device)


def bounded(deviations: Tensor) -> Tensor:
    return deviations.nan_to_num(0).clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, ignoring NaN. A constant column gets a deviation of 1."""
    count = np.maximum((~np.isnan(values)).sum(0), 1)
    mean = np.nansum(values, 0, np.float64) / count
    deviation = np.sqrt(np.nansum((values - mean) ** 2, 0) / count)
    if (deviation > np.finfo(np.float32).max).any():
        raise ReverieError("The data holds values too large to learn from. Rescale them.")
    constant = deviation <= 1e-7 * np.abs(mean) + 1e-30
    return mean.astype(np.float32), np.where(constant, 1, deviation).astype(np.float32)
