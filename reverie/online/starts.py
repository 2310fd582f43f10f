"""The ways an online run can begin: from nothing, or from a learner that was trained offline."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from reverie.algos.imagine import Imaginer
from reverie.algos.learner import Learner, Member, Setup
from reverie.algos.ppo import OnPolicyLearner, PPOSettings
from reverie.algos.registry import DEFAULT_ALGORITHM, find_algorithm, settle
from reverie.algos.settings import AlgoSettings, ValueSettings
from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.spec import Actions
from reverie.dataset.split import Part
from reverie.memory.embedding import embed
from reverie.memory.params import HistoryParams
from reverie.memory.simple import simple_memory
from reverie.nets.network import Placement
from reverie.online.on_policy import OnPolicyTrainer
from reverie.online.params import BehaviourParams, FinetuneParams
from reverie.online.trainer import OnlineTrainer
from reverie.policy.agent import Agent
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive, generator
from reverie.training.experience import Embedded, Experience
from reverie.training.support_penalty import SupportPenalty

SECTION = "behaviour.algo"
CONSTRAINTS = ("bcq_threshold", "support_penalty", "cql_weight", "bc_weight", "critic_bc_weight")
ONLINE_DEFAULTS = {"batch_size": 128, "learning_rate": 1e-3}


def from_scratch(
    warm_up: Episodes, params: BehaviourParams, seed: int, placement: Placement
) -> OnlineTrainer:
    """`warm_up` is random play, which sets the scales and opens the replay buffer."""
    algorithm, settings = _online_algorithm(params.algo, warm_up.spec.actions)
    if warm_up.transitions < settings.batch_size:
        raise ReverieError(f"behaviour.warm_up must be at least a batch: {settings.batch_size}.")
    memory = simple_memory(warm_up, params.memory == "stack", HistoryParams(), every_level=True)
    states = replace(concatenate(embed(memory, warm_up)), part=np.full(len(warm_up), Part.TRAINING))
    experience = Experience(Embedded(states, memory, None, None), settings, placement.device)
    members = [Member(derive(seed, "behaviour"), settings)]
    learner = algorithm(Setup(experience.problem(0, open_ended=True), members, placement))
    kind = OnPolicyTrainer if isinstance(learner, OnPolicyLearner) else OnlineTrainer
    trainer = kind(Agent(memory, None, learner), params.loop)
    trainer.preload(states)
    return trainer


def from_offline(
    agent: Agent, logs: Episodes, params: FinetuneParams, placement: Placement
) -> OnlineTrainer:
    """`logs` holds the agent's states. Their training part opens the replay buffer."""
    offline, (member,) = agent.learner, agent.learner.setup.members
    if isinstance(offline, Imaginer):
        return _on_policy(agent, params, placement)
    if not isinstance(member.settings, ValueSettings):
        raise ReverieError(f"finetune cannot go on from {offline.name}. Change algo.name.")
    changes = {} if params.keep_constraints else _lifted(type(member.settings))
    changes["learning_rate"] = params.learning_rate or member.settings.learning_rate
    settings = member.settings.model_copy(update=changes)
    setup = Setup(offline.setup.problem, [Member(member.seed, settings)], placement)
    imitator = agent.imitator if getattr(settings, "bcq_threshold", 0) else None
    agent = Agent(agent.memory, imitator, type(offline)(setup).load(offline.state()))

    half = params.loop.replay.capacity // 2
    training = logs.sample(Part.TRAINING, half, generator(member.seed, "preload"))
    steps, support = training.steps(), None
    if settings.support_penalty:
        support = SupportPenalty(
            training.observation[steps, : agent.memory.numbers], agent.memory.numbers
        )
    trainer = OnlineTrainer(agent, params.loop, support, float(abs(training.reward[steps]).mean()))
    trainer.preload(training)
    return trainer


def _on_policy(agent: Agent, params: FinetuneParams, placement: Placement) -> OnlineTrainer:
    """What was learnt in the worlds goes on as plain PPO, whose networks are the same."""
    offline, (member,) = agent.learner, agent.learner.setup.members
    ppo = find_algorithm("ppo", offline.continuous, SECTION)
    shared = member.settings.model_dump(include=set(ppo.Settings.model_fields))
    shared["learning_rate"] = params.learning_rate or member.settings.learning_rate
    setup = Setup(offline.setup.problem, [Member(member.seed, ppo.Settings(**shared))], placement)
    return OnPolicyTrainer(Agent(agent.memory, None, ppo(setup).load(offline.state())), params.loop)


def _online_algorithm(
    section: Mapping[str, Any], actions: Actions
) -> tuple[type[Learner], AlgoSettings]:
    given = {key: value for key, value in section.items() if value is not None}
    name = given.pop("name", DEFAULT_ALGORITHM)
    algorithm = find_algorithm(name, actions.kind == "continuous", SECTION)
    if not issubclass(algorithm.Settings, ValueSettings | PPOSettings):
        raise ReverieError(f"{SECTION}.name cannot be {name}, which needs logs to learn from.")
    for key in ("bcq_threshold", "support_penalty"):
        if given.get(key):
            raise ReverieError(f"{SECTION}.{key} needs logs, and this stage has none. Remove it.")
    values = ONLINE_DEFAULTS | _lifted(algorithm.Settings) | given
    return algorithm, settle(algorithm, actions, values, SECTION)


def _lifted(settings: type[AlgoSettings]) -> dict[str, float]:
    return {key: 0.0 for key in CONSTRAINTS if key in settings.model_fields}
