"""What the world model relies on, what the actions move, and how far ahead it can see."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.memory.fitting import predict_steps
from reverie.memory.world_model import WorldModel

ACTION = "(action)"
WARM_UP = 3
MOST_MEASURED = 50


class Importance(NamedTuple):
    """The rise in held-out loss when one input is held at its mean, largest first."""

    values: dict[str, float]
    """Of each feature, and of the action, which is held at one fixed choice."""
    changes: dict[str, float]
    """Of each number's last change, which the model takes as an input of its own."""


def importance(model: WorldModel, episodes: Episodes, most: int = MOST_MEASURED) -> Importance:
    """Each feature takes a pass, so of many, only the `most` that the gradient points to."""
    memory, encoder, steps = model.memory, model.memory.encoder, episodes.steps()
    outcome = model.outcomes(episodes).at(steps)

    def loss(inputs: Episodes, held: Tensor | slice = slice(0)) -> float:
        tokens = encoder.tokens(inputs)
        tokens[:, held] = tokens[steps][:, held].mean(0)
        states, actions = memory.embed_tokens(tokens, inputs), encoder.logged_actions(inputs)
        return float(sum(model.losses(model.predict(states[steps], actions[steps]), outcome)))

    intact = loss(episodes)
    values: dict[str, float] = {}
    changes: dict[str, float] = {}
    owner = torch.cat([encoder.numeric] * 2 + [encoder.level_feature, encoder.missing_feature])
    is_change = torch.zeros(len(owner), dtype=torch.bool)
    is_change[encoder.numbers : 2 * encoder.numbers] = True
    features = episodes.spec.features
    measured = np.arange(len(features))
    if len(features) > most:
        leaning = _leaning(model, episodes)[: len(owner)].numpy()
        measured = np.sort(np.argsort(-np.bincount(owner, leaning, len(features)))[:most])
    for index, feature in ((i, features[i]) for i in measured):
        for rises, wanted in ((values, ~is_change), (changes, is_change)):
            if len(columns := ((owner == index) & wanted).nonzero()[:, 0]):
                rises[feature.name] = loss(episodes, columns) - intact
    one_action = np.broadcast_to(episodes.action[0], episodes.action.shape).copy()
    values[ACTION] = loss(replace(episodes, action=one_action)) - intact
    return Importance(_ranked(values), _ranked(changes))


@torch.enable_grad()
def _leaning(model: WorldModel, episodes: Episodes) -> Tensor:
    """[token width]: how much each step's loss would move, to first order, squared and summed."""
    encoder, steps = model.memory.encoder, episodes.steps()
    tokens = encoder.tokens(episodes).requires_grad_()
    states = model.memory.embed_tokens(tokens, episodes)[steps]
    prediction = model.predict(states, encoder.logged_actions(episodes)[steps])
    losses = model.losses(prediction, model.outcomes(episodes).at(steps))
    (gradient,) = torch.autograd.grad(torch.stack(losses).sum(), tokens)
    return (gradient * (tokens - tokens[steps].mean(0))).detach().square().sum(0)


def sensitivity(
    model: WorldModel, episodes: Episodes, rng: np.random.Generator
) -> dict[str, float]:
    """The mean change in each predicted feature when the actions are shuffled.

    A number's is in its standard deviations, and a category's is the probability that moved.
    """
    steps, encoder = episodes.steps(), model.memory.encoder
    shuffled = episodes.action.copy()
    shuffled[steps] = rng.permutation(shuffled[steps])
    real, other = (predict_steps(model, e) for e in (episodes, replace(episodes, action=shuffled)))
    observation = encoder.tensor(episodes.observation[steps])
    first, second = (model.expected_observation(each, observation) for each in (real, other))
    moved = torch.zeros(observation.shape[1])
    moved[encoder.numeric] = (
        encoder.standardise(first).sub(encoder.standardise(second)).abs().mean(0)
    )
    shifted = real.level_log_probabilities.exp() - other.level_log_probabilities.exp()
    moved.index_add_(0, encoder.level_feature, shifted.abs().mean(0) / 2)
    names = [feature.name for feature in episodes.spec.features]
    return _ranked(dict(zip(names, moved.tolist(), strict=True)))


def forecast(model: WorldModel, episodes: Episodes, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The first observations, [steps, episodes, features]: real, and as predicted.

    Predictions are open loop, from the first few and the actions. After its end an episode is NaN.
    """
    memory, encoder = model.memory, model.memory.encoder
    actions, rewards = encoder.logged_actions(episodes), encoder.tensor(episodes.reward).float()
    ages = np.arange(min(steps, episodes.lengths.max() + 1))[:, None]
    at = np.minimum(episodes.starts + ages, episodes.ends)
    observations = encoder.tensor(episodes.observation[at])
    carry = torch.zeros(len(episodes), memory.carry_width)
    for step, now in enumerate(at[:-1]):
        state, carry = memory.step(carry, observations[step], actions[now - 1], rewards[now - 1])
        if step + 1 >= WARM_UP:
            prediction = model.predict(state, actions[now])
            observations[step + 1] = model.expected_observation(prediction, observations[step])
    known = (ages < episodes.lengths + episodes.final_known)[..., None]
    return np.where(known, episodes.observation[at], np.nan), observations.numpy()


def _ranked(scores: dict[str, float]) -> dict[str, float]:
    return dict(sorted(scores.items(), key=lambda item: -item[1]))
