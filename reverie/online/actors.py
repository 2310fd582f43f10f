"""What Ape-X's workers do: act and appraise their own steps, or evaluate.

Each computes on one thread: sums differ with their number, and must not with where a worker runs.
"""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import MEMBERS, Learner, Setup
from reverie.envs.adapter import EnvAdapter
from reverie.envs.rollout import Choice, Situation, Step, play
from reverie.envs.simulator import EnvParams, Simulator
from reverie.imitator.forest import Forest
from reverie.memory.memories import Memory
from reverie.nets.device import CPU, one_thread, prepare_device
from reverie.online.exploration import Explorer
from reverie.online.params import LoopParams, ReplayParams
from reverie.online.replay import NOWHERE
from reverie.online.trainer import OnlineTrainer
from reverie.online.validation import validation_score
from reverie.policy.agent import Agent, Tracker
from reverie.runtime.seeding import derive, generator
from reverie.runtime.workers import Promise
from reverie.training.support_penalty import SupportPenalty

Weights = dict[str, np.ndarray]


def weights_of(learner: Learner) -> Weights:
    """A copy, with the target networks that priorities need, and without the optimisers."""
    state = learner.state().items()
    return {name: each.numpy(force=True) for name, each in state if ".optimiser." not in name}


def load_weights(learner: Learner, weights: Weights) -> None:
    learner.load({name: torch.tensor(array) for name, array in weights.items()})


@dataclass(frozen=True)
class Blueprint:
    """All that a worker needs but the weights. A learner cannot travel: its tensors are views."""

    env: EnvParams
    params: LoopParams
    memory: Memory
    imitator: Forest | None
    algorithm: type[Learner]
    setup: Setup
    support: SupportPenalty | None
    reward_size: float

    @classmethod
    def of(cls, view: EnvAdapter, trainer: OnlineTrainer) -> Self:
        agent, setup = trainer.agent, trainer.learner.setup
        return cls(
            env=view.simulator.params,
            params=trainer.params,
            memory=agent.memory,
            imitator=agent.imitator,
            algorithm=type(agent.learner),
            setup=replace(setup, placement=setup.placement._replace(device=CPU)),
            support=trainer.support,
            reward_size=trainer.reward_size,
        )

    def agent(self) -> Agent:
        prepare_device("cpu")
        # What Ray delivers is read-only, which torch does not accept.
        return Agent(*deepcopy((self.memory, self.imitator)), self.algorithm(self.setup))

    def view(self) -> EnvAdapter:
        return EnvAdapter(Simulator(self.env), self.memory.encoder.spec)


class Lived(NamedTuple):
    """One step of some lanes."""

    state: np.ndarray
    step: Step
    loss: np.ndarray
    """Of the transition that arrived at this state; zero where an episode starts."""

    def cut_short(self) -> Self:
        """The same observations as the last of every lane's episode, which is then truncated."""
        step = self.step
        none, under_way = np.zeros_like(step.closing), ~step.situation.first & ~step.closing
        closing = Step(
            situation=step.situation._replace(first=none),
            choice=step.choice,
            reward=np.zeros_like(step.reward),
            terminated=none,
            truncated=under_way,
            closing=~none,
        )
        return self._replace(step=closing)


class ApeXActor:
    """Plays some of the lanes, exploring by a fixed amount, with weights that may be stale.

    Each delivery ends with a spare step, with which the next begins. Should the actor die, its
    successor is given that `spare` to close the episodes that were under way.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        lanes: int,
        amount: float,
        warm_up: int,
        seed: int,
        spare: Lived | None,
    ) -> None:
        params, self._agent, view = blueprint.params, blueprint.agent(), blueprint.view()
        fixed = params.exploration.model_copy(update={"schedule": "constant", "start": amount})
        explorer, rng = Explorer(self._agent, fixed, warm_up), generator(seed)

        def choose(state: Tensor, now: Situation) -> Choice:
            return explorer.choose(state, now, self._clock, rng)

        self._tracker, self._open = Tracker(self._agent, lanes, choose), ExitStack()
        envs = self._open.enter_context(view.simulator.open(lanes))
        self._stream = play(envs, view, self._tracker, [derive(seed, n) for n in range(lanes)])
        self._appraiser = Appraiser(blueprint, lanes) if params.replay.prioritised else None
        self._lanes, self._pull_every = lanes, params.apex.pull_every
        self._clock, self._since_pull = 0, self._pull_every
        self._carried = [] if spare is None else [spare.cut_short()]

    def play(self, clock: range, newest: Promise) -> list[Lived]:
        """A step at each tick of the clock, which counts the steps of all actors together."""
        if self._since_pull >= self._pull_every:
            self._weights, self._since_pull = newest(), 0
            load_weights(self._agent.learner, self._weights)
        self._since_pull += len(clock) * self._lanes
        states, steps = [], []
        with one_thread():
            for tick in clock if self._carried else [clock.start, *clock]:
                self._clock = tick
                steps.append(next(self._stream))
                states.append(self._tracker.state)
            losses = np.zeros((len(steps), self._lanes), np.float32)
            if self._appraiser is not None:
                losses = self._appraiser.losses(states, steps, self._weights)
        lived = [*self._carried, *map(Lived, (state.numpy() for state in states), steps, losses)]
        self._carried = lived[-1:]
        return lived

    def close(self) -> None:
        self._open.close()


class Appraiser(OnlineTrainer):
    """Finds the loss that the learner would, by trying an update on a copy that is then reset.

    An actor's priorities are thus on the learner's own scale, whatever the algorithm.
    """

    def __init__(self, blueprint: Blueprint, lanes: int) -> None:
        params, memory = blueprint.params, blueprint.memory
        # Room for what is sent at once, and for the frames that its first state looks back on.
        steps = params.apex.send_every + (getattr(memory, "window", None) or 0) + 4
        own = {"lanes": lanes, "replay": ReplayParams(capacity=steps * lanes)}
        super().__init__(
            blueprint.agent(),
            params.model_copy(update=own),
            blueprint.support,
            blueprint.reward_size,
        )

    def losses(self, states: list[Tensor], steps: list[Step], weights: Weights) -> np.ndarray:
        """[steps, lanes]."""
        completed = []
        for state, step in zip(states, steps, strict=True):
            self.observe(state, step)
            completed.append(self.replay.completed)
        at = np.stack(completed)
        losses, whole = np.zeros(at.shape, np.float32), at != NOWHERE
        if whole.any():
            load_weights(self.learner, weights)
            batch = next(self.transitions().batches(at[whole][None, None], self.learner.setup))
            loss = self.learner.update(batch).squeeze(MEMBERS)
            losses[whole] = loss.reshape(-1, whole.sum()).mean(0).numpy()
        return losses


class Evaluator:
    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        self._agent, self._view = blueprint.agent(), blueprint.view()
        self._params, self._seed = blueprint.params, seed

    def score(self, step: int, weights: Promise) -> float:
        load_weights(self._agent.learner, weights())
        with one_thread():
            return validation_score(self._agent, self._view, self._params, self._seed, step)

    def close(self) -> None:
        """Its environments last for one evaluation, so none is open."""
