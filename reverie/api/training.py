"""`fit`: what the stages from `world_model` to `train` do, in memory."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from reverie.api.reading import Logs, episodes_of, judges_key
from reverie.api.settings import AUTO, check_aim, check_device
from reverie.choosing.fitting import check_constraints, fit_learners
from reverie.dataset.episodes import concatenate
from reverie.imitator.fitting import ImitatorParams, can_imitate, fit_imitator
from reverie.memory.embedding import embed
from reverie.memory.fitting import learn_memory
from reverie.memory.params import HistoryParams
from reverie.nets.device import CPU, DeviceName
from reverie.nets.guest import training_as_guest
from reverie.nets.network import Placement
from reverie.ope.verdict import check_limits
from reverie.policy import Policy
from reverie.policy.provenance import Provenance
from reverie.runtime.deadline import share_of_time, within
from reverie.runtime.progress import one_bar
from reverie.runtime.settings import Index, Positive, parse
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.params import ModelParams
from reverie.simulator.storage import JUDGES, SIMULATOR
from reverie.training.experience import Embedded
from reverie.training.params import TrainParams

MODELS_SHARE = 0.35
"""Of `minutes`, the most that the memory and the learned simulator take."""


@training_as_guest()
def fit(
    logs: Logs,
    seed: int = 0,
    minutes: float | None = None,
    *,
    gamma: float | None = None,
    per: str = "step",
    horizon: float | None = None,
    limits: Mapping[str, float] | None = None,
    guardrails: Mapping[Any, Mapping[str, Any]] | None = None,
    capacity: Mapping[Any, int] | None = None,
    device: DeviceName = "cpu",
) -> Policy:
    """Train several policies, and return the best by a cautious estimate.

    Three tenths of the episodes are held out for `evaluate`. The recipe is the preset `auto`.

    Args:
        logs: What `read_logs` returned.
        seed: The same seed and logs give the same policy, unless `minutes` is set.
        minutes: About how long to take. The result then depends on the machine's speed.
        gamma: The discount. By default the aim is each episode's plain total reward.
        per: What `gamma` and `horizon` count: "step", or a unit of time such as "day".
        horizon: Only the decisions before so many steps, or days, count.
        limits: The most that each outcome may add up to in an average episode: `{"waste": 25}`.
        guardrails: Rules that it always keeps: `{"call": {"at_most": 2, "per": "7d"}}`.
        capacity: How often an action can be taken in a day, over all episodes: `{"call": 40}`.
        device: "cpu", "cuda", or "auto" for a GPU if there is one. The policy acts on the CPU.
    """
    episodes, seed = episodes_of(logs), parse(Index, seed, "seed")
    asked = check_aim(episodes, gamma, per, horizon)
    limits = check_limits(limits, episodes)
    check_constraints(guardrails, capacity, episodes)
    seconds = math.inf if minutes is None else 60 * parse(Positive, minutes, "minutes")
    placement, algo = Placement(check_device(device)), AUTO["algo"]
    models, train = ModelParams(**AUTO["world_model"]), TrainParams(**AUTO["train"])
    history, imitator = HistoryParams(**AUTO["history"]), ImitatorParams(**AUTO["imitator"])
    ensembles = Ensembles(episodes, models.simulator, seed, device=placement.device)
    wanted = [SIMULATOR]
    is_spare = minutes is None and placement.device == CPU and torch.get_num_threads() > 1
    if is_spare and (judged := judges_key(episodes, 0, CPU)) not in logs._ensembles:
        wanted.insert(0, JUDGES)  # on a spare core, so that `evaluate` need not fit them
        logs._ensembles[judged] = ensembles
    with one_bar() as bar, within(seconds):
        bar.begin("Learning a memory and a simulator", 0.35, pieces=len(wanted) + 1)
        with share_of_time(MODELS_SHARE):
            work = partial(learn_memory, episodes, models, history, seed, placement.device)
            memory = ensembles.fit_beside(work, *wanted).memory
        data = Embedded(concatenate(embed(memory, episodes)), memory, None, None)
        if can_imitate(episodes.spec):
            forest, imitated, _ = fit_imitator(data.episodes, imitator, seed)
            data = replace(data, imitator=forest, probabilities=imitated)
        bar.begin("Training and choosing a policy", 0.65, pieces=7)
        trained, _ = fit_learners(
            data,
            ensembles,
            algo,
            train,
            asked=asked,
            placement=placement,
            limits=limits,
            guardrails=guardrails,
            capacity=capacity,
        )
    agent = replace(trained.agent, learner=trained.agent.learner.on_the_cpu())
    return Policy(agent, provenance=Provenance.of(episodes, limits))
