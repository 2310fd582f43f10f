"""Holding outcomes to their limits, by charging a price for each (Le, Voloshin and Yue 2019).

    train on  r − Σ λ·c,    and raise or lower each λ until its outcome is just within its limit

Any algorithm that learns from rewards can be trained so, and the tries trace the gain against
the limit.
"""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from reverie.choosing.candidates import Candidate
from reverie.choosing.race import Priced, Trained
from reverie.choosing.ranking import Selection
from reverie.ope.evaluator import Evaluator

log = logging.getLogger(__name__)

TRIES, STRIDE = 6, 3.0
CAUTION = 0.7
"""The share of an outcome's 95% margin that must fit under its limit too. Validation episodes
are fewer than the test's, so their whole margin would waste the budget."""
CLOSE = 0.1


class _Try(NamedTuple):
    trained: Trained
    priced: Priced
    cautious: dict[str, float]
    """What each outcome may come to."""


@dataclass
class _Price:
    """Strides until it has been both too low and too high, and then interpolates."""

    first: float
    value: float = 0.0
    too_low: float = 0.0
    too_high: float = math.inf
    over: float = 0.0
    """What was overspent at `too_low`."""
    under: float = 0.0
    """What was left at `too_high`."""

    def adjust(self, spent: float, limit: float) -> bool:
        """Whether it had to move."""
        if spent > limit:
            self.too_low, self.over = self.value, spent - limit
        elif self.value and spent < limit - CLOSE * abs(limit):
            self.too_high, self.under = self.value, limit - spent
        else:
            return False
        if math.isinf(self.too_high):
            self.value = self.value * STRIDE or self.first
        elif self.too_low:
            # Spending may fall in one step anywhere between them, so keep away from the ends.
            share = min(max(self.over / (self.over + self.under), 0.25), 0.75)
            self.value = self.too_low * (self.too_high / self.too_low) ** share
        else:
            self.value = self.too_high / STRIDE
        return True


def train_within(
    limits: Mapping[str, float],
    free: Trained,
    retrain: Callable[[Candidate, dict[str, float]], Trained],
    evaluator: Evaluator,
) -> Trained:
    """The best try that keeps to the limits, or else the one that comes nearest."""
    tries = [last := _measured(free, limits, evaluator)]
    sizes = {
        name: max(abs(limits[name]), abs(spent), 1e-12) for name, spent in last.cautious.items()
    }
    return_size = max(abs(last.priced.gain), evaluator.held_out.spread / 10, 1e-6)
    prices = {name: _Price(return_size / size) for name, size in sizes.items()}
    learner = next((each for each in free.table if each.algorithm.name != "bc"), None)
    while learner and len(tries) <= TRIES:
        moved = [price.adjust(last.cautious[name], limits[name]) for name, price in prices.items()]
        if not any(moved):
            break
        charged = {name: price.value for name, price in prices.items()}
        candidate = replace(learner, label=f"{learner.label}, charging for {_listed(charged)}")
        tries.append(last := _measured(retrain(candidate, charged), limits, evaluator))

    def merit(each: _Try) -> tuple[float, float]:
        over = (max(0, each.cautious[name] - limit) / sizes[name] for name, limit in limits.items())
        return -sum(over), each.priced.gain

    best = max(tries, key=merit)
    reason = "it scored best within" if best.priced.within else "it came nearest to"
    return replace(
        best.trained,
        choice=Selection(best.trained.choice.winner, f"{reason} the limits"),
        table={key: score for each in tries for key, score in each.trained.table.items()},
        dropped=free.dropped,
        diverged=free.diverged,
        frontier=tuple(each.priced._replace(chosen=each is best) for each in tries),
    )


def _measured(trained: Trained, limits: Mapping[str, float], evaluator: Evaluator) -> _Try:
    """By the estimates themselves, since tries that leave the logs must be ranked too."""
    held_out = evaluator.held_out
    gain, *others = evaluator.evidence(trained.agent).gains
    spent, cautious = {}, {}
    for name, ours, logged in zip(held_out.logs.outcomes, others, held_out.logged[1:], strict=True):
        if name in limits:
            spent[name] = logged.value + ours.value
            cautious[name] = spent[name] + CAUTION * math.hypot(logged.margin(), ours.margin)
    log.info("%s: gain %.4g, %s", trained.choice.winner.label, gain.value, _listed(spent))
    within = all(cautious[name] <= limit for name, limit in limits.items())
    return _Try(trained, Priced(gain.value, spent, within), cautious)


def _listed(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {figure:.3g}" for name, figure in figures.items())
