"""From embedded logs and settings to a trained policy, for the train stage and for `fit` alike."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from reverie.algos.registry import MODEL_BASED
from reverie.choosing.advising import MOST_ACTIONS, advised, can_advise
from reverie.choosing.budgets import train_within
from reverie.choosing.candidates import Candidate, list_candidates
from reverie.choosing.capacity import Days
from reverie.choosing.race import Trained, train_offline
from reverie.choosing.spare_time import improve
from reverie.choosing.validation import EstimatedValidator, PlayedValidator, Validator
from reverie.dataset.aim import USUAL_DISCOUNT, Aim, AimParams
from reverie.dataset.columns import spilled
from reverie.dataset.constraints import read_capacity
from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.envs.adapter import EnvAdapter
from reverie.nets.network import Placement
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.ope.verdict import check_limits
from reverie.policy.advantages import Scarcity
from reverie.policy.agent import PLANNERS_SHARE
from reverie.policy.guardrails import Guard
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.cluster import Cluster
from reverie.runtime.deadline import seconds_left, share_of_time
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.fitting import can_simulate
from reverie.training.experience import Embedded
from reverie.training.imagination import Imagination
from reverie.training.params import TrainParams

log = logging.getLogger(__name__)

TRY_SHARE, SPARE_SHARE = 0.35, 0.15
"""Under a deadline: the share of what is left that one try at the limits gets, and the share of
the whole that is too little for another try."""


def fit_learners(
    data: Embedded,
    ensembles: Ensembles,
    algo: Mapping[str, Any],
    params: TrainParams,
    *,
    asked: AimParams,
    placement: Placement,
    view: EnvAdapter | None = None,
    checkpoints: Checkpoints | None = None,
    limits: Mapping[str, float] | None = None,
    guardrails: Any = None,
    capacity: Any = None,
    cluster: Cluster | None = None,
) -> tuple[Trained, Validator]:
    """The winner is chosen in the real environment `view` if there is one, else by estimates.

    The learners aim at what the verdict is `asked` for, unless `algo` has a discount of its own.
    """
    logs, seed, granted = ensembles.logs, ensembles.seed, seconds_left()
    limits = check_limits(limits, logs)
    guard, scarce = check_constraints(guardrails, capacity, logs)
    data = replace(data, guard=guard, guarded=spilled(guard.logged(logs)) if guard else None)
    rows = len(logs.complete_steps(Part.TRAINING))
    candidates = list_candidates(algo, logs.spec.actions, rows, can_simulate(logs))
    aim, follows = asked.aim(logs), algo.get("gamma") is None
    if follows:
        candidates = [_aimed(each, aim, logs) for each in candidates]
    plans = any(each.algorithm.plans for each in candidates)
    if scarce and plans:
        raise ReverieError("A planner cannot be trained to a capacity. Change algo.name.")
    imitations = [each for each in candidates if each.fallback]
    if not logs.reward.any():  # Only the plain imitation has anything to go by.
        candidates = imitations[:1] or candidates
    imagines = any(each.algorithm in MODEL_BASED for each in candidates)
    simulator = ensembles.simulator if imagines else None
    if unexplored := bool(imitations and view is None and simulator and not simulator.explored):
        log.info("The logs hardly vary their action in a given state, so only imitation is tried.")
        candidates = imitations

    @cache
    def held_out() -> HeldOut:
        worlds = simulator if unexplored or (view and not limits) else None
        worlds = worlds or ensembles.choosers
        return HeldOut(
            logs,
            Part.VALIDATION,
            data.memory,
            worlds,
            aim,
            seed,
            sample_share=PLANNERS_SHARE if plans else 1,
            diligence=ensembles.diligence,
            device=ensembles.device,
        )

    validator: Validator = EstimatedValidator(held_out, simulator, math.isfinite(granted))
    if view is not None:
        horizon = view.simulator.limit or int(logs.lengths.max())
        if (played := params.episodes(horizon, plans)) < params.episodes(horizon):
            log.info("A planner is validated on only %d episodes. See train.thrifty.", played)
        validator = PlayedValidator(view, played, seed)

    def train(
        candidates: list[Candidate], prices: Mapping[str, float], params: TrainParams, seed: int
    ) -> Trained:
        episodes = data.episodes
        for name, price in prices.items():
            episodes = replace(episodes, reward=episodes.reward - price * episodes.outcomes[name])
        if follows and aim.horizon:
            episodes = replace(episodes, reward=episodes.reward * aim.counts(aim.elapsed(episodes)))
        imagination = Imagination(ensembles, data.memory, prices, aim if follows else None, guard)
        priced = replace(data, episodes=episodes, imagination=imagination)
        return train_offline(
            priced, candidates, validator, params, seed, placement, checkpoints, cluster
        )

    def charging(candidate: Candidate, prices: Mapping[str, float]) -> Trained:
        with share_of_time(TRY_SHARE):
            return train([candidate], prices, params, seed)

    def longer(candidate: Candidate, times: int, number: int) -> Trained:
        updates = times * params.updates(rows, candidate.settings.batch_size)
        more = params.model_copy(update={"updates_per_epoch": updates})
        return train([candidate], {}, more, derive(seed, "try", number))

    with share_of_time(TRY_SHARE if limits else 1):
        trained = train(candidates, {}, params, seed)
    if limits:
        trained = train_within(limits, trained, charging, Evaluator(held_out()))
    elif math.isfinite(granted):
        trained = improve(trained, longer, SPARE_SHARE * granted)
    # Where an environment chooses, no worlds need be fitted only to put a figure on each action.
    if can_advise(logs) and not trained.kept.plans and (scarce or simulator or view is None):
        own = validator.held_out if isinstance(validator, EstimatedValidator) else held_out()
        trained = advised(trained, own, scarce)
    return trained, validator


def check_constraints(
    guardrails: Any, capacity: Any, logs: Episodes
) -> tuple[Guard | None, dict[int, Scarcity]]:
    """It is quick, so that a mistake can show before any long work."""
    most = read_capacity(capacity, logs.spec)
    if most and not can_advise(logs):
        raise ReverieError(
            f"capacity is priced in a learned simulator, which takes no images and at most "
            f"{MOST_ACTIONS} actions here. Leave it out of training, and give it to decide."
        )
    if most:
        Days.of(logs)
    scarce = {place: Scarcity(each) for place, each in most.items()}
    return Guard.for_logs(guardrails, logs), scarce


def _aimed(candidate: Candidate, aim: Aim, logs: Episodes) -> Candidate:
    """A learner with no model looks past a time-out, so only a discount bounds its values.

    One that cannot discount by each step's own gap takes the mean gap.
    """
    pace = aim.elapsed(logs)[logs.ends - 1].sum() / max(1, logs.transitions - len(logs))
    changes: dict[str, Any] = {"gamma": aim.gamma ** (pace or 1)}
    if candidate.algorithm not in MODEL_BASED and logs.terminated.mean() < 0.5:
        changes["gamma"] = min(changes["gamma"], USUAL_DISCOUNT)
    elif (
        aim.per != "step"
        and not candidate.algorithm.plans
        and hasattr(candidate.settings, "discount_by_gap")
    ):
        changes = {"gamma": aim.gamma ** float(aim.duration(np.ones(()))), "discount_by_gap": True}
    changes["gamma"] = float(changes["gamma"])
    return replace(candidate, settings=candidate.settings.model_copy(update=changes))
