"""The suite's tasks, with logs of an expert added, and the rules that are judged on each."""

import os
import sys
from importlib import import_module

import numpy as np
import pandas as pd

from benchmarks.controllers import swing_up
from benchmarks.frames import following
from benchmarks.runs import ROOT

sys.path.insert(0, os.environ.get("REVERIE_SUITE", str(ROOT.parent / "shared/suite")))
problems, exports = import_module("problems"), import_module("exports")

TRUE_EPISODES = {"Retention": 20_000, "Sepsis": 30_000, "Pricing": 2000, "Heating": 1000}
USUAL_TRUE_EPISODES, TRUE_SEED = 300, 10**6


class ExpertPendulum(problems.Pendulum):
    """Most rows are at rest, and a few sharp ones decide the outcome."""

    episodes = 100

    def habit(self, observation):
        return swing_up(*observation.T)


TASKS = problems.TASKS | {"ExpertPendulum": ExpertPendulum}

_PENDULUM = {
    "swing up": lambda rows: swing_up(rows.x0, rows.x1, rows.x2),
    "no torque": 0,
    "spin": lambda rows: 2 * np.sign(rows.x2),
}
# A good or harmless one, a bad one, and one that the logs hardly try.
RULES = {
    "BlindCartPole": {
        "follow the pole": lambda rows: 1 * (rows.x1 > 0),
        "always left": 0,
        "alternate": lambda rows: rows.step % 2,
    },
    "Pendulum": _PENDULUM,
    "ExpertPendulum": _PENDULUM,
    "Acrobot": {
        "pump": lambda rows: np.where(rows.x5 > 0, 2, 0),
        "brake": lambda rows: np.where(rows.x5 > 0, 0, 2),
        "always right": 2,
    },
    "Pricing": {
        "a sale every fourth week": lambda rows: np.where(rows.step % 4 == 3, 0, 4),
        "always cheapest": 0,
        "always dearest": 4,
    },
    "Heating": {
        "a little cooler": lambda rows: (0.4 + 0.25 * (20.9 - rows.x0)).clip(0, 1),
        "much warmer": lambda rows: (0.4 + 0.25 * (23 - rows.x0)).clip(0, 1),
        "off": 0,
    },
    "Retention": {
        "call about tickets": lambda rows: np.where(rows.x5 > 0, 4, rows.step % 4 == 3),
        "always 30% off": 3,
        "always call": 4,
    },
    "Sepsis": {"no treatment": 0, "a middle dose": 12, "the most of both": 24},
    "Placebo": {
        "the likeliest": lambda rows: rows[["x0", "x1", "x2", "x3"]].to_numpy().argmax(1),
        "always the first": 0,
        "the least likely": lambda rows: rows[["x0", "x1", "x2", "x3"]].to_numpy().argmin(1),
    },
}


class Truth:
    """True gains: an actor's returns less the logging policy's, from the same starts.

    Acrobot's logging policy is not at hand, so its logs stand for it.
    """

    def __init__(self, name: str, lanes: int | None = None, share: float = 1) -> None:
        self._kind = TASKS[name]
        self._lanes = lanes or round(share * TRUE_EPISODES.get(name, USUAL_TRUE_EPISODES))
        self._paired = name != "Acrobot"
        if self._paired:
            self._logged = self.returns(None)
        else:
            self._logged = problems.returns(problems.logs(self._kind)).to_numpy()

    def of_policy(self, policy) -> tuple[float, float]:
        """The gain, and its standard error."""
        return self._gain(self.acting(policy))

    def acting(self, policy):
        from reverie.envs.rollout import Situation

        lanes, actions = self._lanes, policy.spec.actions
        follower = policy.agent.follow(lanes, np.random.default_rng(0))

        def act(observation, reward):
            first = np.full(lanes, reward is None)
            earned = np.zeros(lanes) if reward is None else np.float64(reward)
            action = follower(Situation(observation, earned, first)).action
            return action if actions.kind == "continuous" else np.array(actions.labels)[action]

        return act

    def of_rule(self, rule) -> tuple[float, float]:
        steps = iter(range(self._kind.horizon))

        def act(observation, _):
            rows = pd.DataFrame(observation).add_prefix("x").assign(step=next(steps))
            return rule(rows) if callable(rule) else np.full(len(rows), rule)

        return self._gain(act)

    def of_stacking(self, policy, actions) -> tuple[float, float]:
        """Of a torch function of four stacked frames."""
        import torch

        def predict(frames):
            return policy(torch.from_numpy(frames)).detach().numpy()

        choices = 0 if actions.kind == "continuous" else actions.size
        act = following(predict, 4, choices, actions.size)
        labels = np.array(actions.labels) if choices else None
        return self._gain(lambda seen, _: labels[act(seen)] if choices else act(seen))

    def _gain(self, act) -> tuple[float, float]:
        earned = self.returns(act)
        sides = [earned - self._logged] if self._paired else [earned, self._logged]
        error = np.sqrt(sum(side.var() / len(side) for side in sides))
        return float(earned.mean() - self._logged.mean()), float(error)

    def returns(self, act, outcome=None) -> np.ndarray:
        """As `problems.play`, without its table. None plays the logging policy.

        `outcome`, of the observations and the actions, is summed in place of the reward.
        """
        task, total = self._kind(self._lanes, TRUE_SEED), np.zeros(self._lanes)
        observation, reward, alive = task.reset(), None, np.ones(self._lanes, bool)
        for step in range(task.horizon):
            seen = np.float32(observation)
            action = task.habit(seen) if act is None else act(seen, reward)
            observation, reward, ended = task.step(np.asarray(action).reshape(self._lanes))
            total += problems.GAMMA**step * (outcome(seen, action) if outcome else reward) * alive
            alive &= ~ended
            if alive.mean() < 1e-3:
                break
        return total
