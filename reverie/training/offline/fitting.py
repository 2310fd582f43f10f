"""From embedded logs and settings to a trained policy, for the train stage and for `fit` alike."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from reverie.dataset.split import Part
from reverie.dynamics.ensembles import Ensembles
from reverie.dynamics.fitting import can_simulate
from reverie.envs.adapter import EnvAdapter
from reverie.nets.network import Placement
from reverie.ope.held_out import HeldOut
from reverie.ope.verdict import check_limits
from reverie.runtime.checkpoints import Checkpoints
from reverie.training.experience import Embedded
from reverie.training.imagination import Imagination
from reverie.training.offline.budgets import train_within
from reverie.training.offline.candidates import Candidate, list_candidates
from reverie.training.offline.judges import EstimateJudge, Judge, SimulatorJudge
from reverie.training.offline.params import TrainParams
from reverie.training.offline.race import Trained, train_offline


def fit_learners(
    data: Embedded,
    ensembles: Ensembles,
    algo: Mapping[str, Any],
    params: TrainParams,
    *,
    gamma: float,
    placement: Placement,
    view: EnvAdapter | None = None,
    checkpoints: Checkpoints | None = None,
    limits: Mapping[str, float] | None = None,
) -> tuple[Trained, Judge]:
    """The winner is chosen in the simulator `view` if there is one, else by estimates."""
    logs, seed = ensembles.logs, ensembles.seed
    limits = check_limits(limits, logs)
    rows = len(logs.complete_steps(Part.TRAINING))
    candidates = list_candidates(algo, logs.spec.actions, rows, can_simulate(logs))
    if not logs.reward.any():  # Only the plain imitation has anything to go by.
        candidates = [each for each in candidates if each.fallback][:1] or candidates

    @cache
    def held_out() -> HeldOut:
        worlds = ensembles.choosers
        return HeldOut(logs, Part.VALIDATION, data.memory, data.imitator, worlds, gamma, seed)

    judge: Judge
    if view is None:
        judge = EstimateJudge(held_out())
    else:
        judge = SimulatorJudge(
            view, params.episodes(view.simulator.limit or int(logs.lengths.max())), seed
        )

    def train(candidates: list[Candidate], prices: Mapping[str, float]) -> Trained:
        episodes = data.episodes
        for name, price in prices.items():
            episodes = replace(episodes, reward=episodes.reward - price * episodes.outcomes[name])
        priced = replace(
            data, episodes=episodes, imagination=Imagination(ensembles, data.memory, prices)
        )
        return train_offline(priced, candidates, judge, params, seed, placement, checkpoints)

    trained = train(candidates, {})
    if limits:
        trained = train_within(
            limits, trained, lambda one, prices: train([one], prices), held_out()
        )
    return trained, judge
