"""Trials drawn from the returns of Collections: how large they must be, and how often they err.

It needs the suite (REVERIE_SUITE). Each trial draws episodes that the policy never learnt from, and
adds a gain to one arm's returns.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

import reverie
from benchmarks.runs import arguments, publish
from benchmarks.suite_businesses import BUSINESSES
from benchmarks.trials import Trial
from reverie.ope.adjusting import adjusted, covariates
from reverie.serving.trial import bound, episodes_per_arm, measure

SEED, TRIALS, READINGS, GAIN, POWER = 100, 2000, 26, 20.0, 0.8
MINUTES = 2
"""Only the policy's forecast of a return is used, and that is soon learnt."""


def returns(name: str, seed: int) -> dict[str, Any]:
    """Of another year's finished episodes, as they were and less what could be foreseen."""
    business = BUSINESSES[name]
    old, new = (
        reverie.read_logs(business.tables(x), **business.settings) for x in (seed, seed + 1)
    )
    episodes = new.episodes
    known = covariates(reverie.fit(old, seed, MINUTES).agent, episodes)[episodes.terminated]
    plain = np.add.reduceat(np.nan_to_num(episodes.reward), episodes.starts)[episodes.terminated]
    left = adjusted(plain.astype(float), known, np.zeros(len(plain), bool))
    return {"plain": plain.tolist(), "adjusted": left.tolist()}


def share_of_yes(pool: np.ndarray, size: int, gain: float, readings: int, errors: Any) -> float:
    """`errors` gives the bound, from the episodes so far and in all."""
    rng, said = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        ours, theirs = rng.choice(pool, (2, size))
        said += any(
            measure(ours[:count] + gain, theirs[:count], errors(2 * count, 2 * size)).low > 0
            for count in size * np.arange(1, readings + 1) // readings
        )
    return said / TRIALS


def main() -> None:
    arguments(__doc__)
    pools, rows = Trial(returns, "Collections", SEED).result(), []
    for label, kind, errors in (
        ("plain returns, and a fixed 95% interval", "plain", lambda *_: ndtri(0.975)),
        ("Reverie", "adjusted", bound),
    ):
        pool = np.array(pools[kind])
        size = episodes_per_arm(GAIN, (pool.std(), pool.std()), POWER)
        power = share_of_yes(pool, size, GAIN, 1, errors)
        false = share_of_yes(pool, size, 0, READINGS, errors)
        rows.append([label, f"{2 * size:,}", f"{power:.0%}", f"{false:.1%}"])
    header = ["", f"episodes for a gain of {GAIN:g}", "found at the end", 'ever "yes" with no gain']
    publish("trials.md", "trials", header, rows)


if __name__ == "__main__":
    main()
