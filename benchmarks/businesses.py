"""From a business's raw tables to its work lists, played day by day within its rules and capacity.

It needs the suite (REVERIE_SUITE). Settings were chosen on seeds below 107.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor

import reverie
from benchmarks.runs import arguments, publish
from benchmarks.suite_businesses import BUSINESSES
from benchmarks.trials import Trial
from reverie.choosing.advising import advised

SEEDS, SHARES = range(107, 110), {"Coffee": (1, 0.5), "Collections": (1,)}
PLAYED = 10**6


class Operator:
    def __init__(self, policy: reverie.Policy) -> None:
        self._policy = policy

    def decide(self, tables: dict, at: pd.Timestamp, ids: list, capacity: dict) -> pd.Series:
        return reverie.decide(self._policy, tables, at=at, episodes=ids, capacity=capacity).action


def priced(name: str, logs: reverie.Logs, seed: int) -> list[reverie.Policy]:
    """One for each share of the capacity. Only the last step of `fit` turns on that, so only that
    step is repeated."""
    business, agents = BUSINESSES[name], []

    def for_each_share(trained, held_out, scarce):
        for share in SHARES[name]:
            less = {k: x._replace(capacity=int(share * x.capacity)) for k, x in scarce.items()}
            agents.append(advised(trained, held_out, less).agent)
        return replace(trained, advantages=agents[0].advantages)

    with patch("reverie.choosing.fitting.advised", for_each_share):
        policy = reverie.fit(logs, seed, guardrails=business.guardrails, capacity=business.capacity)
    return [reverie.Policy(agent, provenance=policy.provenance) for agent in agents]


def operated(name: str, seed: int) -> list[dict[str, float]]:
    """Gains are over the logging policy at its full capacity, on the same episodes."""
    business, found = BUSINESSES[name], []
    logs = reverie.read_logs(business.tables(seed), **business.settings)
    logged = business.play(None, PLAYED + seed)["return"]
    for share, policy in zip(SHARES[name], priced(name, logs, seed), strict=True):
        verdict = reverie.evaluate(policy, logs)
        played = business.play(Operator(policy), PLAYED + seed, capped=share)
        gains = played["return"] - logged
        refused = int(played.broke_guardrail.sum() + played.over_capacity.sum())
        found.append(
            {"gain": gains.mean(), "error": gains.sem(), "refused": refused}
            | {"low": verdict.low, "high": verdict.high, "estimate": verdict.gain}
        )
    return found


def main() -> None:
    given, rows = arguments(__doc__, seeded=True), []
    trials = [
        Trial(operated, x, seed) for x in given.only or SHARES for seed in given.seeds or SEEDS
    ]
    found = [*get_reusable_executor().map(Trial.result, trials)]
    for name in given.only or SHARES:
        own = [each for trial, each in zip(trials, found, strict=True) if trial.task == name]
        for share, seeds in zip(SHARES[name], zip(*own, strict=True), strict=True):
            error = np.linalg.norm([x["error"] for x in seeds]) / len(seeds)
            rows.append(
                [
                    name,
                    f"{share:.0%}",
                    f"{np.mean([x['gain'] for x in seeds]):.1f} ± {error:.1f}",
                    "; ".join("{gain:.0f} ({low:.0f} to {high:.0f})".format(**x) for x in seeds),
                    str(sum(x["refused"] for x in seeds)),
                ]
            )
    header = [
        "business",
        "capacity",
        "true gain",
        "by seed, with the verdict's interval",
        "refused",
    ]
    publish("results.md", "businesses", header, rows)


if __name__ == "__main__":
    main()
