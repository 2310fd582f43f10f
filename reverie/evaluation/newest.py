"""Logs that have grown since the live policy learnt from them: what has drifted, and which of two
policies is better on the newest episodes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import ks_2samp

from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.ope.checks import FEWEST_EPISODES
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.ope.verdict import Verdict
from reverie.policy.actor import Actor
from reverie.runtime.seeding import generator
from reverie.simulator.ensembles import Ensembles

STEPS, LEAST_DRIFT = 50_000, 0.1
MATURE = 0.8
"""The newest episodes must be old enough to show this share of an episode's steps. A policy that
earns early and drives customers away later would win on the first few."""
BY_CHANCE = 1.95
"""Kolmogorov's distance, in standard units, that one comparison in a thousand passes."""


@dataclass(frozen=True)
class NewestEpisodes:
    episodes: int
    """That came after the last one that the live policy learnt from."""
    drift: dict[str, float]
    """For each column that has moved, the share of its values that have, largest first."""
    verdict: Verdict | None
    """Of the new policy over the live one, on the test episodes among those, if they are mature."""

    @classmethod
    def of(
        cls, new: Actor, live: Actor, seen: np.ndarray, held_out: HeldOut, ensembles: Ensembles
    ) -> Self | None:
        """None unless the logs hold episodes from both before and after the live policy."""
        logs = held_out.logs
        fresh = np.arange(len(logs)) > (np.flatnonzero(seen)[-1] if seen.any() else len(logs))
        if fresh.sum() < FEWEST_EPISODES:
            return None
        assert logs.part is not None
        part = np.where((logs.part == Part.TEST) & ~fresh, Part.VALIDATION, logs.part)
        newest, verdict = replace(logs, part=part.astype(np.int8)), None
        if len(newest.members(Part.TEST)) and _are_mature(replace(held_out, logs=newest), held_out):
            worlds = replace(ensembles, logs=newest, folder=None).judges
            evaluator = Evaluator(replace(held_out, logs=newest, worlds=worlds))
            ours, theirs = map(evaluator.evidence, (new, live))
            verdict = evaluator.verdict(ours, theirs, "the baseline")
        return cls(int(fresh.sum()), drift(logs, fresh, held_out.seed), verdict)


def _are_mature(newest: HeldOut, everyone: HeldOut) -> bool:
    episodes, aim = everyone.population, everyone.aim
    age, worth = episodes.step_numbers(), aim.worth(aim.elapsed(episodes))
    shown, whole = (
        everyone.horizon.logged(episodes, worth * (age < each.horizon.steps)).value
        for each in (newest, everyone)
    )
    return shown >= MATURE * whole


def drift(logs: Episodes, fresh: np.ndarray, seed: int) -> dict[str, float]:
    """New episodes are younger, so the two sides are weighed on the same mix of ages."""
    marked, rng = replace(logs, part=fresh.astype(np.int8)), generator(seed, "drift")
    old, new = (marked.sample(Part(side), STEPS, rng) for side in (0, 1))
    ages = [side.step_numbers()[side.steps()] for side in (old, new)]
    counts = np.array([np.bincount(age, minlength=max(map(np.max, ages)) + 1) for age in ages])
    shared = (counts / counts.sum(1, keepdims=True)).min(0)
    columns = []
    for side, age, count in zip((old, new), ages, counts, strict=True):
        kept = side.steps()[rng.random(len(age)) < (shared * count.sum() / count.clip(1))[age]]
        names = ["(reward)", "(action)", *(feature.name for feature in logs.spec.features)]
        action = side.action[kept].reshape(len(kept), -1)[:, 0]
        columns.append([side.reward[kept], action, *side.observation[kept].T])
    least = max(LEAST_DRIFT, BY_CHANCE * np.sqrt(1 / len(old) + 1 / len(new)))
    moved = {
        name: float(
            ks_2samp(*(np.nan_to_num(x, nan=-1e38) for x in pair), method="asymp").statistic
        )
        for name, *pair in zip(names, *columns, strict=False)
    }
    return dict(sorted(((k, x) for k, x in moved.items() if x > least), key=lambda item: -item[1]))
