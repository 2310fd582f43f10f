"""The library's steps, strung together in memory."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import tests.tasks  # noqa: F401
from reverie.choosing.candidates import list_candidates
from reverie.choosing.race import train_offline
from reverie.choosing.validation import PlayedValidator
from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.spec import DiscreteActions, Feature, Spec
from reverie.dataset.split import Part, SplitParams, split
from reverie.envs.adapter import EnvAdapter
from reverie.envs.collection import collect
from reverie.envs.simulator import EnvParams, Simulator
from reverie.imitator.fitting import ImitatorParams, fit_imitator
from reverie.memory.embedding import embed
from reverie.memory.fitting import learn_memory
from reverie.memory.params import HistoryParams, WorldModelParams
from reverie.memory.simple import simple_memory
from reverie.nets.network import Placement
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.policy.agent import Agent
from reverie.policy.playing import play_episodes
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.params import SimulatorParams
from reverie.training.experience import Embedded
from reverie.training.imagination import Imagination
from reverie.training.params import TrainParams


def simulate(env_id, max_steps=None, **kwargs):
    simulator = Simulator(EnvParams(id=env_id, kwargs=kwargs, max_steps=max_steps))
    return EnvAdapter(simulator, simulator.spec)


def with_split(episodes, test=0.1):
    return replace(episodes, part=split(episodes.ids, SplitParams(test=test)))


def random_logs(view, transitions=2000, seed=0):
    return with_split(collect(view, transitions, seed))


def make_episodes(rewards, terminated=True, final_known=True, labels=(0, 1), **columns):
    """From a list of each episode's rewards. The observation counts positions unless given."""
    count, reward = len(rewards), np.concatenate([[*each, 0.0] for each in rewards])
    observation = columns.pop("observation", np.arange(len(reward))[:, None])
    features = tuple(Feature(name=f"x{i}", path=(i,)) for i in range(observation.shape[1]))
    return Episodes(
        spec=Spec(features=features, actions=DiscreteActions(labels=labels)),
        ids=np.arange(count),
        lengths=np.array([len(each) for each in rewards]),
        terminated=np.broadcast_to(terminated, count).copy(),
        final_known=np.broadcast_to(final_known, count).copy(),
        observation=np.float32(observation),
        action=columns.pop("action", np.zeros(len(reward), np.int64)),
        reward=reward,
        **columns,
    )


def fit_model(*arguments, **params):
    return _fit(*arguments, **params).model


def _fit(logs, window=None, previous_reward=False, **params):
    params = WorldModelParams(**{"updates": 10, "hidden": 8, "batch_size": 256} | params)
    history = HistoryParams(window=window, previous_reward=previous_reward)
    return learn_memory(logs, params, history, seed=0)


def make_memory(logs, kind="none", window=None, previous_reward=False, **params):
    if kind == "mdn_rnn":
        return _fit(logs, window, previous_reward, **params).memory
    return simple_memory(
        logs, kind == "stack", HistoryParams(window=window, previous_reward=previous_reward)
    )


def prepare(logs, memory=None):
    memory = make_memory(logs) if memory is None else memory
    states = concatenate(embed(memory, logs))
    if logs.spec.actions.kind == "continuous" or logs.spec.image:
        return Embedded(states, memory, None, None)
    forest, probabilities, _ = fit_imitator(states, ImitatorParams(trees=20, learning_rate=0.3), 0)
    return Embedded(states, memory, forest, probabilities)


@dataclass
class Lab:
    """A task with logs that are ready to train on."""

    view: EnvAdapter
    logs: Episodes
    data: Embedded
    world_updates: int = 100

    @classmethod
    def of(cls, env_id, transitions=2000, memory="none", **kwargs):
        view = simulate(env_id, **kwargs)
        logs = random_logs(view, transitions)
        return cls(view, logs, prepare(logs, make_memory(logs, memory)))

    @cached_property
    def ensembles(self):
        return Ensembles(
            self.logs, SimulatorParams(worlds=2, judges=6, updates=self.world_updates), seed=0
        )

    def held_out(self, gamma=0.99, part=Part.TEST, imagined=False):
        name = "judges" if part == Part.TEST else "choosers"
        worlds = getattr(self.ensembles, name) if imagined else None
        return HeldOut(self.logs, part, self.data.memory, worlds, Aim(gamma), 0)

    def evaluator(self, *arguments, **keywords):
        return Evaluator(self.held_out(*arguments, **keywords))

    def train(
        self, algo, updates=150, seed=0, validator=None, placement=None, checkpoints=None, **train
    ):
        small = {"hidden": [32], "batch_size": 64, "learning_rate": 0.01}
        candidates = list_candidates(small | algo, self.logs.spec.actions)
        data = replace(self.data, imagination=Imagination(self.ensembles, self.data.memory))
        params = TrainParams(**{"epochs": 1, "seeds": 1, "updates_per_epoch": updates} | train)
        validator = validator or PlayedValidator(self.view, 8, seed)
        return train_offline(
            data, candidates, validator, params, seed, placement or Placement(), checkpoints
        )

    def agent(self, algo, updates=150, **train):
        return Agent(self.data.memory, self.data.imitator, self.train(algo, updates, **train).kept)

    def score(self, agent):
        return play_episodes(agent, self.view, 30, 0, "test").returns().mean()
