"""From embedded logs and settings to a trained policy, for the train stage and for `fit` alike."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from reverie.dataset.split import Part
from reverie.dynamics.ensembles import Ensembles
from reverie.dynamics.fitting import can_simulate
from reverie.envs.translation import Translation
from reverie.nets.network import Placement
from reverie.ope.evidence import Evidence
from reverie.runtime.checkpoints import Checkpoints
from reverie.training.budgets import train_within
from reverie.training.candidates import Candidate, list_candidates
from reverie.training.experience import Embedded
from reverie.training.imagination import Imagination
from reverie.training.judges import EstimateJudge, Judge, SimulatorJudge
from reverie.training.offline import Trained, train_offline
from reverie.training.params import TrainParams


def fit_learners(
    data: Embedded,
    ensembles: Ensembles,
    algo: Mapping[str, Any],
    params: TrainParams,
    *,
    gamma: float,
    placement: Placement,
    view: Translation | None = None,
    checkpoints: Checkpoints | None = None,
    limits: Mapping[str, float] | None = None,
) -> tuple[Trained, Judge]:
    """The winner is chosen in the simulator `view` if there is one, else by estimates."""
    logs, seed = ensembles.logs, ensembles.seed
    rows = len(logs.complete_steps(Part.TRAINING))
    candidates = list_candidates(algo, logs.spec.actions, rows, can_simulate(logs))
    if not logs.reward.any():  # Only the plain imitation has anything to go by.
        candidates = [each for each in candidates if each.fallback][:1] or candidates

    @cache
    def evidence() -> Evidence:
        senses = data.memory, data.imitator
        return Evidence(logs, Part.VALIDATION, *senses, ensembles.choosers, gamma, seed)

    judge: Judge
    if view is None:
        judge = EstimateJudge(evidence())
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
            limits, trained, lambda one, prices: train([one], prices), evidence()
        )
    return trained, judge
