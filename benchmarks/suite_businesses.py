"""The suite's businesses, read from their experts' timelines, and their true gains."""

from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd

import reverie
from benchmarks import suite_tasks  # noqa: F401 (it puts the suite on the path)

BUSINESSES = {
    "Collections": import_module("warehouse").Collections,
    "Coffee": import_module("coffee").Coffee,
}
TRUE_SEEDS = range(10**6, 10**6 + 4)


def legal_rules(name: str) -> dict:
    """Where a rule asks for an action that is not legal, the business takes its fallback."""
    business = BUSINESSES[name]
    (scarce,) = business.capacity

    def kept_legal(rule):
        def decide(rows):
            wanted = np.asarray(rule(rows))
            refused = (wanted == scarce) & ~rows[f"legal.{scarce}"]
            return np.where(refused, business.fallback, wanted)

        return decide

    return {label: kept_legal(rule) for label, rule in business.rules.items()}


class Deployed:
    """A policy as a business runs it: each open episode keeps its memory between reviews."""

    def __init__(self, policy: reverie.Policy, key: str) -> None:
        self._policy, self._key, self._memories = policy, key, {}

    def step(self, rows: pd.DataFrame) -> list[str]:
        ids, names = rows[self._key].tolist(), [each.name for each in self._policy.spec.features]
        memories = [self._memories.get(each) for each in ids]
        actions, _, memories = self._policy.decide(
            rows[names].to_dict("records"),
            memories,
            [None if m is None else r for m, r in zip(memories, rows.previous_reward, strict=True)],
            legal=rows.legal.str.split("|").tolist(),
        )
        self._memories.update(zip(ids, memories, strict=True))
        return actions


def true_gain(name: str, actor) -> tuple[float, float]:
    """Of a policy or one of the business's own rules, with no cap, and its standard error."""
    business, gains = BUSINESSES[name], []
    for seed in TRUE_SEEDS:
        acting = actor if callable(actor) else Deployed(actor, business.settings["episode"])
        gains.append(business.play(acting, seed, capped=False)["return"] - _logged(name, seed))
    return float(np.concatenate(gains).mean()), float(pd.concat(gains).sem())


@cache
def _logged(name: str, seed: int) -> pd.Series:
    return BUSINESSES[name].play(None, seed, capped=False)["return"]
