"""How an agent that is still learning picks its actions, with their true propensities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from reverie.algos.actors import GaussianActor
from reverie.algos.ppo import OnPolicyLearner
from reverie.dataset.spec import ContinuousActions
from reverie.envs.collection import random_actor
from reverie.envs.rollout import Choice, Situation
from reverie.imitator.forest import softmax
from reverie.online.params import ExplorationParams
from reverie.policy.acting import draw
from reverie.policy.agent import Agent
from reverie.runtime.errors import ReverieError


@dataclass(frozen=True)
class Explorer:
    agent: Agent
    params: ExplorationParams
    warm_up: int = 0

    def __post_init__(self) -> None:
        if self.kind not in self._kinds or (self._on_policy and self.params.burst_every):
            raise ReverieError(
                f"{self.agent.learner.name} needs exploration.kind {' or '.join(self._kinds)}"
                + (", with no bursts." if self._on_policy else ".")
            )
        if self.kind == "epsilon" and max(self.params.start, self.params.floor) > 1:
            raise ReverieError("exploration.start and floor are chances here: keep them within 1.")

    @cached_property
    def kind(self) -> str:
        return self.params.kind or self._kinds[0]

    def amount(self, step: int) -> float:
        params, done = self.params, step / self.params.steps
        if params.schedule == "constant":
            return params.start
        if params.schedule == "linear":
            return max(
                params.floor,
                params.start + done * (params.floor - params.start) * (params.start > params.floor),
            )
        return max(params.floor, params.start * 0.5**done)

    def choose(self, state: Tensor, now: Situation, step: int, rng: np.random.Generator) -> Choice:
        """`step` counts the steps taken so far, and is what the schedules go by."""
        agent, params, actions = self._acting, self.params, self.agent.spec.actions
        bursting = (
            params.burst_every
            and step % params.burst_every >= params.burst_every - params.burst_steps
        )
        if step < self.warm_up or bursting:
            return random_actor(actions, rng)(now)
        if self.kind in ("epsilon", "gaussian"):
            return agent.choose(state, now.legal, now.candidates, rng, self.amount(step))
        if not isinstance(actions, ContinuousActions):
            temperature = 1 if self.kind == "own" else max(self.amount(step), 1e-8)
            return draw(softmax(agent.prefer(state, now.candidates) / temperature, now.legal), rng)
        actor, device = vars(agent.learner)["actor"], agent.learner.setup.placement.device
        noise = torch.tensor(rng.standard_normal((1, len(state), actions.size), np.float32))
        with torch.inference_mode():
            drawn = actor.sample_squashed(state[None].to(device), noise.to(device))
        unit, log_density = (each[0].numpy(force=True) for each in drawn)
        halves = np.subtract(actions.high, actions.low) / 2
        return Choice(
            actions.from_unit(unit), np.exp(log_density.clip(max=80)) / halves[halves > 0].prod()
        )

    @cached_property
    def _acting(self) -> Agent:
        return self.agent.for_rollouts()

    @property
    def _on_policy(self) -> bool:
        return isinstance(self.agent.learner, OnPolicyLearner)

    @property
    def _kinds(self) -> list[str]:
        """Those that suit the learner, the usual one first."""
        if self._on_policy:
            return ["own"]
        if not self.agent.learner.continuous:
            return ["epsilon", "softmax"]
        stochastic = isinstance(vars(self.agent.learner).get("actor"), GaussianActor)
        return ["own", "gaussian"] if stochastic else ["gaussian"]
