"""The ways an online run can begin: from nothing, or from a learner that was trained offline."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reverie.agent import Agent
from reverie.algos.learner import Member, Setup
from reverie.algos.ppo import OnPolicyLearner
from reverie.algos.registry import find_algorithm, settle
from reverie.algos.settings import ValueSettings
from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.split import Part
from reverie.evaluation.support import Support
from reverie.memory.embedding import embed
from reverie.memory.params import HistoryParams
from reverie.memory.simple import simple_memory
from reverie.nets.network import Placement
from reverie.online.params import BehaviourParams, FinetuneParams
from reverie.online.teachers import OnPolicyTeacher, Teacher
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive, generator
from reverie.training.candidates import DEFAULT_ALGORITHM
from reverie.training.experience import Embedded, Experience

CONSTRAINTS = ("bcq_threshold", "support_penalty", "cql_weight", "bc_weight")
ONLINE_DEFAULTS = {"batch_size": 128, "learning_rate": 1e-3}


def from_scratch(
    warm_up: Episodes, params: BehaviourParams, seed: int, placement: Placement
) -> Teacher:
    """`warm_up` is random play, which sets the scales and opens the replay buffer."""
    given = {key: value for key, value in params.algo.items() if value is not None}
    actions, section = warm_up.spec.actions, "behaviour.algo"
    name = given.pop("name", DEFAULT_ALGORITHM)
    algorithm = find_algorithm(name, actions.kind == "continuous", section)
    if not issubclass(algorithm.Settings, ValueSettings) and not issubclass(
        algorithm, OnPolicyLearner
    ):
        raise ReverieError(f"{section}.name cannot be {name}, which only imitates.")
    if needs_logs := [key for key in ("bcq_threshold", "support_penalty") if given.get(key)]:
        raise ReverieError(
            f"{section}.{needs_logs[0]} needs logs, and this stage has none. Set it to null."
        )
    settings = settle(
        algorithm,
        actions,
        ONLINE_DEFAULTS | _lifted(algorithm.Settings.model_fields) | given,
        section,
    )

    memory = simple_memory(warm_up, params.memory == "stack", HistoryParams(), every_level=True)
    states = replace(concatenate(embed(memory, warm_up)), part=warm_up.lengths * 0 + Part.TRAINING)
    problem = Experience(Embedded(states, memory, None, None), settings, placement.device).problem(
        0, open_ended=True
    )
    learner = algorithm(Setup(problem, [Member(derive(seed, "behaviour"), settings)], placement))
    kind = OnPolicyTeacher if isinstance(learner, OnPolicyLearner) else Teacher
    teacher = kind(Agent(memory, None, learner), params.loop)
    teacher.preload(states)
    return teacher


def from_offline(
    agent: Agent, logs: Episodes, params: FinetuneParams, placement: Placement
) -> Teacher:
    """`logs` holds the agent's states. Their training part opens the replay buffer."""
    learner, (member,) = agent.learner, agent.learner.setup.members
    if not isinstance(member.settings, ValueSettings):
        raise ReverieError(
            f"finetune needs a learner with values, not {learner.name}. Set algo.name."
        )
    changes = {} if params.keep_constraints else _lifted(type(member.settings).model_fields)
    changes["learning_rate"] = params.learning_rate or member.settings.learning_rate
    member = replace(member, settings=member.settings.model_copy(update=changes))
    learner = type(learner)(Setup(learner.setup.problem, [member], placement)).load(learner.state())

    training = logs.sample(
        Part.TRAINING, params.loop.replay.capacity // 2, generator(member.seed, "preload")
    )
    steps, penalised = training.steps(), getattr(member.settings, "support_penalty", 0)
    teacher = Teacher(
        Agent(
            agent.memory,
            agent.imitator if getattr(member.settings, "bcq_threshold", 0) else None,
            learner,
        ),
        params.loop,
        Support(training.observation[steps, : agent.memory.numbers], agent.memory.numbers)
        if penalised
        else None,
        float(abs(training.reward[steps]).mean()),
    )
    teacher.preload(training)
    return teacher


def _lifted(settings: Mapping[str, Any]) -> dict[str, float]:
    return {key: 0.0 for key in CONSTRAINTS if key in settings}
