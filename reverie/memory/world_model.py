"""The MDN-RNN of Ha and Schmidhuber (2018), "World Models".

From the state and an action it predicts the next observation (numbers by a mixture of diagonal
Gaussians, categories by softmax), the reward, and whether the episode ends.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.episodes import Episodes
from reverie.memory.encoder import bounded, moments
from reverie.memory.memories import RecurrentMemory

HEAD_WIDTH = 64
LOG_SIGMA_RANGE = (-4.0, 3.0)
MAX_LOGIT = 20.0


class Prediction(NamedTuple):
    log_weights: Tensor  # [rows, gaussians]
    means: Tensor  # [rows, gaussians, numbers], of the standardised innovation
    log_sigmas: Tensor  # [rows, gaussians, numbers]
    level_log_probabilities: Tensor  # [rows, levels]
    reward: Tensor  # [rows], standardised
    end_logit: Tensor  # [rows]


class Outcome(NamedTuple):
    """What followed each step."""

    innovation: Tensor  # [rows, numbers], NaN where unknown
    levels: Tensor  # [rows, levels], all zero where unknown
    reward: Tensor  # [rows], standardised
    terminated: Tensor  # [rows]

    def at(self, rows: Tensor | np.ndarray) -> "Outcome":
        return Outcome(*(column[rows] for column in self))


class Losses(NamedTuple):
    observation: Tensor  # nats per feature
    reward: Tensor  # squared error, in variances of the reward
    termination: Tensor  # nats


class WorldModel(nn.Module):
    """A number is predicted through its innovation, `next − persistence × current`.

    That is the change for a slow feature, and the value itself for one with no past. A memory
    that takes in rewards has the reward in the mixture too, so that the two are imagined together.
    """

    persistence: Tensor
    innovation_mean: Tensor
    innovation_scale: Tensor
    level_block: Tensor

    def __init__(self, memory: RecurrentMemory, gaussians: int) -> None:
        super().__init__()
        encoder = memory.encoder
        self.memory, self.gaussians = memory, gaussians
        self._mixed = encoder.numbers + encoder.uses_reward
        self._outputs = [gaussians, *[gaussians * self._mixed] * 2, len(encoder.level_code)]
        inputs = memory.width + encoder.action_width
        sizes = (sum(self._outputs), encoder.action_width + 1, 1)
        self.heads = nn.ModuleList(_head(inputs, size) for size in sizes)
        for name in ("persistence", "innovation_mean", "innovation_scale"):
            self.register_buffer(name, torch.ones(encoder.numbers))
        categories, block = encoder.level_feature.unique(return_inverse=True)
        self.register_buffer("level_block", block, persistent=False)
        self._categories = len(categories)

    def fit_innovations(self, episodes: Episodes) -> None:
        current, following = (
            part[episodes.steps()].numpy(force=True) for part in self._pairs(episodes)
        )
        current[np.isnan(following)] = np.nan
        slope = np.nansum(current * following, 0) / np.maximum(np.nansum(current**2, 0), 1e-6)
        persistence = slope.clip(-1, 1)
        mean, scale = moments(following - persistence * current)
        self.persistence.copy_(torch.from_numpy(persistence))
        self.innovation_mean.copy_(torch.from_numpy(mean))
        self.innovation_scale.copy_(torch.from_numpy(scale).clamp(min=1e-3))

    def outcomes(self, episodes: Episodes) -> Outcome:
        """The targets at every position."""
        encoder = self.memory.encoder
        current, following = self._pairs(episodes)
        innovation = following - self.persistence * current - self.innovation_mean
        levels = encoder.indicate(self._next_observations(episodes))[:, : len(self.level_block)]
        reward = encoder.tensor(episodes.reward).float() - encoder.reward_mean
        reward /= encoder.reward_scale
        terminated = encoder.tensor(episodes.terminals()).float()
        mixed = torch.column_stack([innovation / self.innovation_scale, reward])[:, : self._mixed]
        return Outcome(mixed, levels, reward, terminated)

    def forward(self, token: Tensor, summary: Tensor, action: Tensor) -> Prediction:
        """The summary's first half is the reward's own: other heads read it but cannot teach it."""
        own, shared = summary.tensor_split([summary.shape[1] // 2], 1)
        observation_head, reward_head, end_head = self.heads
        reward = reward_head(torch.cat([token, summary, action], 1))
        inputs = torch.cat([token, own.detach(), shared, action], 1)
        observation, end = observation_head(inputs), end_head(inputs)
        weights, means, log_sigmas, logits = observation.split_with_sizes(self._outputs, 1)
        shape = (len(token), self.gaussians, self._mixed)
        floor, ceiling = LOG_SIGMA_RANGE
        return Prediction(
            weights.log_softmax(1),
            means.reshape(shape),
            floor + (ceiling - floor) * log_sigmas.reshape(shape).sigmoid(),
            self._log_softmax_by_category(logits),
            # A term for each action: otherwise a reward for matching a memory is a parity problem.
            reward[:, 0] + (reward[:, 1:] * action).sum(1),
            end[:, 0],
        )

    def predict(self, state: Tensor, action: Tensor) -> Prediction:
        return self(*self.memory.split(state), action)

    def losses(self, prediction: Prediction, outcome: Outcome) -> Losses:
        """Each head's mean loss."""
        numbers = mixture_loss(*prediction[:3], outcome.innovation)
        levels = -(prediction.level_log_probabilities * outcome.levels).sum(1)
        features = max(1, self._mixed + self._categories)
        return Losses(
            (numbers + levels).mean() / features,
            nn.functional.mse_loss(prediction.reward, outcome.reward),
            nn.functional.binary_cross_entropy_with_logits(
                prediction.end_logit, outcome.terminated
            ),
        )

    def expected_observation(self, prediction: Prediction, observation: Tensor) -> Tensor:
        """The mean of each number, and the likeliest level of each category."""
        innovation = (prediction.log_weights.exp()[..., None] * prediction.means).sum(1)
        return self._observation(observation, innovation, prediction.level_log_probabilities)

    def _observation(self, observation: Tensor, innovation: Tensor, scores: Tensor) -> Tensor:
        encoder, following = self.memory.encoder, observation.clone()
        numbers = self.persistence * bounded(encoder.standardise(observation))
        numbers = bounded(
            numbers
            + self.innovation_mean
            + self.innovation_scale * innovation[:, : encoder.numbers]
        )
        following[:, encoder.numeric] = numbers * encoder.scale + encoder.mean
        for feature in encoder.level_feature.unique():
            own = encoder.level_feature == feature
            following[:, feature] = encoder.level_code[own][scores[:, own].argmax(1)]
        return following

    def _log_softmax_by_category(self, logits: Tensor) -> Tensor:
        if not self._categories:
            return logits
        logits = logits.clamp(-MAX_LOGIT, MAX_LOGIT)
        totals = logits.new_zeros(len(logits), self._categories)
        totals = totals.index_add(1, self.level_block, logits.exp())
        return logits - totals.log().index_select(1, self.level_block)

    def _pairs(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        encoder = self.memory.encoder
        current = encoder.standardise(encoder.tensor(episodes.observation))
        return current, encoder.standardise(self._next_observations(episodes))

    def _next_observations(self, episodes: Episodes) -> Tensor:
        following = np.roll(episodes.observation, -1, 0)
        following[episodes.ends[~episodes.final_known] - 1] = np.nan
        return self.memory.encoder.tensor(following)


def mixture_loss(log_weights: Tensor, means: Tensor, log_sigmas: Tensor, target: Tensor) -> Tensor:
    """Negative log likelihood under a mixture of diagonal Gaussians (Bishop 1994).

    log_weights [rows, gaussians]; means, log_sigmas [rows, gaussians, numbers]; target [rows,
    numbers], whose NaN entries are left out. Returns [rows].
    """
    known = ~target.isnan()[:, None]
    deviations = (target.nan_to_num(0)[:, None] - means) * (-log_sigmas).exp()
    log_density = -0.5 * deviations.square() - log_sigmas - 0.5 * math.log(2 * math.pi)
    return -(log_weights + (log_density * known).sum(2)).logsumexp(1)


def _head(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, HEAD_WIDTH), nn.SiLU(), nn.Linear(HEAD_WIDTH, outputs))
