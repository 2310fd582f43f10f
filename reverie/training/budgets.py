"""Holding outcomes to their limits, by charging a price for each (Le, Voloshin and Yue 2019).

    train on  r − Σ λ·c,    and raise or lower each λ until its outcome is just within its limit

Any algorithm that learns from rewards can be trained so, and the tries trace the gain against
the limit.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reverie.ope.evidence import Evidence
from reverie.ope.verdict import judge
from reverie.policy.agent import Agent
from reverie.training.candidates import Candidate
from reverie.training.choosing import Choice
from reverie.training.offline import Priced, Trained

log = logging.getLogger(__name__)

TRIES, STRIDE = 6, 3.0
CAUTION = 0.7
"""The share of an outcome's 95% margin that must fit under its limit too. Validation episodes
are fewer than the test's, so their whole margin would waste the budget."""
CLOSE = 0.1


class _Try(NamedTuple):
    trained: Trained
    priced: Priced
    excess: np.ndarray
    """Of each cautious outcome over its limit."""


def train_within(
    limits: Mapping[str, float],
    free: Trained,
    retrain: Callable[[Candidate, dict[str, float]], Trained],
    evidence: Evidence,
) -> Trained:
    """The best try that keeps to the limits, or else the one that comes nearest."""
    ceilings = np.array([*limits.values()])

    def measured(trained: Trained) -> _Try:
        agent = Agent(evidence.memory, evidence.imitator, trained.kept).only(trained.shipped)
        verdict = judge(agent, evidence)
        value, _, high = np.array([verdict.outcomes[name][0] for name in limits]).T
        spent, excess = (
            dict(zip(limits, value.tolist(), strict=True)),
            value + CAUTION * (high - value) - ceilings,
        )
        log.info("%s: gain %.4g, %s", trained.choice.winner.label, verdict.gain, _listed(spent))
        return _Try(trained, Priced(verdict.gain, spent, bool((excess <= 0).all())), excess)

    tries = [last := measured(free)]
    size = np.maximum(abs(ceilings), abs(ceilings + last.excess)) + 1e-12
    learner = next((each for each in free.table if each.algorithm.name != "bc"), None)
    first = max(abs(last.priced.gain), evidence.spread / 10, 1e-6) / size
    prices, too_low, too_high = (
        np.zeros(len(limits)),
        np.zeros(len(limits)),
        np.full(len(limits), np.inf),
    )
    for _ in range(TRIES if learner else 0):
        over, slack = last.excess > 0, (last.excess < -CLOSE * abs(ceilings)) & (prices > 0)
        if not (over | slack).any():
            break
        too_low, too_high = np.where(over, prices, too_low), np.where(slack, prices, too_high)
        raised = np.where(prices > 0, prices * STRIDE, first)
        between = np.where(
            too_low > 0, np.sqrt(too_low * too_high.clip(max=1e300)), too_high / STRIDE
        )
        prices = np.where(over | slack, np.where(np.isinf(too_high), raised, between), prices)
        named = dict(zip(limits, prices.tolist(), strict=True))
        assert learner is not None
        label = f"{learner.label}, charging for {_listed(named)}"
        tries.append(last := measured(retrain(replace(learner, label=label), named)))

    best = max(tries, key=lambda each: (-(each.excess / size).clip(0).sum(), each.priced.gain))
    reason = (
        "it scored best within the limits"
        if best.priced.within
        else "it came nearest to the limits"
    )
    return replace(
        best.trained,
        choice=Choice(best.trained.choice.winner, reason),
        table={key: score for each in tries for key, score in each.trained.table.items()},
        dropped=free.dropped,
        frontier=tuple(each.priced._replace(chosen=each is best) for each in tries),
    )


def _listed(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {figure:.3g}" for name, figure in figures.items())
