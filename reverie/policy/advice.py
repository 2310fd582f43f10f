"""What goes with each action on a work list: its runner-up, its advantage, and a short reason."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.spec import ContinuousActions, Feature
from reverie.dataset.values import DIGEST
from reverie.policy.agent import Agent

MOST_NAMED, NOTABLE = 2, 0.4
"""A second feature is named if it counts for this share of the first."""
SCARCE = "is kept for others who gain more"
EXPLORED, ONLY, CLOSE = "drawn at random, to learn from", "nothing else is allowed", "a close call"


class Setting(NamedTuple):
    """What some decisions are made in. Masks are [rows, actions], each within the one before."""

    state: Tensor
    observation: np.ndarray
    candidates: np.ndarray | None
    legal: np.ndarray | None
    allowed: np.ndarray | None
    """By the guardrails too."""
    available: np.ndarray | None = None
    """And within the capacity, or else worth its price."""

    def take(self, rows: slice | np.ndarray) -> "Setting":
        return Setting._make(None if each is None else each[rows] for each in self)


class Advice(NamedTuple):
    advantages: np.ndarray
    """NaN where there is no runner-up, or the policy has no values in the reward's units."""
    runners_up: list[Any]
    reasons: list[str]


@torch.no_grad()
def advise(agent: Agent, now: Setting, action: np.ndarray) -> Advice:
    """The runner-up is what the policy would do without this action. Where the policy's own choice
    does not come out ahead of it, the advantage is 0."""
    count, actions = len(action), agent.spec.actions
    if isinstance(actions, ContinuousActions):
        return Advice(np.full(count, np.nan), [None] * count, [""] * count)
    liked, rows = agent.preferences(now.state, now.allowed, now.candidates), np.arange(count)
    legal = np.ones(liked.scores.shape, bool) if now.legal is None else now.legal
    allowed = legal if now.allowed is None else now.allowed
    available = (
        agent.affordable(now.state, liked, allowed) if now.available is None else now.available
    )
    other = liked.instead(available, action[:, None] == np.arange(legal.shape[1]))
    explored, alone = liked.chances(available)[rows, action] == 0, other == action
    advantage = _worth(agent, now, action) - _worth(agent, now, other)
    advantage = np.where(alone, np.nan, np.where(explored, advantage, advantage.clip(0)))

    reasons = _grounds(agent, now, action, other)
    for marked, text in ((advantage == 0, CLOSE), (alone, ONLY)):
        reasons[marked] = text
    for mask, narrower in ((legal, allowed), (allowed, available)):
        wanted = liked.instead(mask, ~mask)
        for place in np.unique(wanted[barred := ~narrower[rows, wanted]]):
            said = _forbidden(agent, place) if narrower is allowed else SCARCE
            reasons[barred & (wanted == place)] = f"{actions.label(place)} {said}"
    reasons[explored] = EXPLORED
    labels = {place: actions.label(place) for place in np.unique(other)}
    runners_up = [None if lone else labels[x] for x, lone in zip(other, alone, strict=True)]
    return Advice(advantage, runners_up, reasons.tolist())


def _worth(agent: Agent, now: Setting, action: np.ndarray) -> np.ndarray:
    if agent.advantages:
        return agent.advantages.worth(now.state).numpy()[np.arange(len(action)), action]
    value = agent.value(now.state, action, now.candidates)
    return np.full(len(action), np.nan, np.float32) if value is None else value


def _forbidden(agent: Agent, place: int) -> str:
    assert agent.guard is not None
    rules = (agent.guard.rules[name] for name, x in agent.guard.places.items() if x == place)
    return f"is not allowed: {next(rules).words}"


@torch.inference_mode(False)
@torch.enable_grad()
def _grounds(agent: Agent, now: Setting, action: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The features that do most for each action's lead: its slope in them, times how far they
    stand from the usual."""
    shown, grounds = agent.memory.shown, np.full(len(action), "", object)
    if (
        not len(shown)
        or now.candidates is not None
        or not (agent.advantages or agent.learner.recordable)
    ):
        return grounds
    state = now.state.clone().requires_grad_()
    scores = (
        agent.advantages.worth(state) if agent.advantages else agent.learner.prefer(state[None])[0]
    )
    ours, theirs = scores.gather(1, torch.tensor(np.c_[action, other])).T
    (slope,) = torch.autograd.grad((ours - theirs).sum(), state)
    state, features = state.detach(), agent.spec.features
    parts = torch.zeros(len(state), len(features)).index_add(
        1, shown, (slope * state)[:, : len(shown)]
    )
    sizes, columns = (each.tolist() for each in parts.topk(min(MOST_NAMED, len(features))))
    numeric = {x: place for place, x in enumerate(agent.memory.encoder.numeric.tolist())}
    deviations = state[:, : len(numeric)].numpy()
    for row, (size, column) in enumerate(zip(sizes, columns, strict=True)):
        named = (
            x for x, part in zip(column, size, strict=True) if part > max(NOTABLE * size[0], 0)
        )
        grounds[row] = (
            "; ".join(
                _said(
                    features[x],
                    now.observation[row, x],
                    deviations[row, numeric[x]] if x in numeric else 0,
                )
                for x in named
            )
            or "its usual choice"
        )
    return grounds


def _said(feature: Feature, value: float, deviation: float) -> str:
    if value != value:
        return f"{feature.spoken} is missing"
    if feature.kind == "numeric":
        number = float(value) + feature.offset
        level = "" if abs(deviation) < 0.5 else ", high" if deviation > 0 else ", low"
        return f"{feature.spoken} is {number:{'.0f' if abs(number) >= 100 else '.3g'}}{level}"
    label = [*(feature.levels or ("no", "yes")), DIGEST][int(value)]
    return (
        f"its {feature.spoken}" if str(label).startswith(DIGEST) else f"{feature.spoken} is {label}"
    )
