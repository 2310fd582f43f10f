"""The learned simulator and the policies that `auto` ships, against known truths.

It needs the suite (REVERIE_SUITE), `pip install icu-sepsis popgym`, and what the suite's outside.py
names. Settings were chosen on seeds below 120.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import reverie
from benchmarks.runs import arguments, number, publish
from benchmarks.states import agents
from benchmarks.trials import (
    ALL_RULES,
    ALL_TASKS,
    POLICY_SEEDS,
    read,
    results,
    shipped,
    true_gain,
    true_rule_gains,
)
from benchmarks.verdicts import rule_verdicts
from reverie.api import AUTO
from reverie.dataset.aim import Aim
from reverie.envs.adapter import EnvAdapter
from reverie.envs.collection import collect
from reverie.envs.simulator import EnvParams, Simulator
from reverie.ope.checks import MOST_UNSUPPORTED
from reverie.simulator.fitting import fit_worlds
from reverie.simulator.rollouts import draw_starts, imagine

SEEDS, RULED = range(120, 123), ["Collections", "Coffee", "Retention"]
RECALLED = {
    # The environment, how many steps are logged, and the best action given the observations so far.
    "RepeatPreviousEasy": ("popgym:popgym-RepeatPreviousEasy-v0", 30_000, lambda x: x[-4:][0]),
    "StringGame": ("reverie/StringGame-v0", 3000, lambda x: 0 * x[0] + (len(x) % 3 != 1)),
}
BEST_RETURNS = {"RepeatPreviousEasy": 1, "StringGame": 10}


def stated(task: str, seed: int) -> dict[str, float]:
    found = agents(*read(task, seed), seed)
    return {name: true_gain(task, reverie.Policy(agent))[0] for name, agent in found.items()}


def judges(episodes: Any, seed: int) -> Any:
    simulator = AUTO["world_model"]["simulator"]
    return fit_worlds(episodes, simulator["judges"], simulator["updates"], seed, bootstrap=True)


def recalled(task: str, seed: int) -> tuple[float, float]:
    """The best policy's gain over random play: in the worlds, and truly."""
    name, steps, best = RECALLED[task]
    simulator = Simulator(EnvParams(id=name))
    episodes, seen = collect(EnvAdapter(simulator, simulator.spec), steps, seed), []
    worlds, horizon = judges(episodes, seed), int(episodes.lengths.max())

    def act(belief):
        seen.append(belief.row[..., 0].long())
        return best(seen)

    starts = draw_starts(worlds, 200, seed)
    ours, theirs = (imagine(worlds, starts, x, horizon, Aim(), seed).signals for x in (act, None))
    return float((ours - theirs).mean()), BEST_RETURNS[task] - float(episodes.returns().mean())


def policies(seeds: Sequence[int]) -> None:
    rows = [
        [
            task,
            number(np.mean([each["gain"] for each in found])),
            ", ".join(number(each["gain"]) for each in found),
            f"{max(each['error'] for each in found):.2g}",
            ", ".join(each["learner"]["name"] for each in found),
        ]
        for task, found in results(shipped, ALL_TASKS, seeds).items()
    ]
    header = ["task", "true gain", "by seed", "its standard error", "shipped"]
    publish("results.md", "gains", header, rows)


def rules(seeds: Sequence[int]) -> None:
    rows = []
    for task, found in results(rule_verdicts, RULED, seeds).items():
        for name in ALL_RULES[task]:
            gains, unsupported = (
                np.array([x[name][key] for x in found]) for key in ("simulated", "unsupported")
            )
            true = true_rule_gains(task)[name]
            within = "yes" if unsupported.mean() <= MOST_UNSUPPORTED else "no"
            figures = true, gains.mean(), abs(gains - true).mean()
            rows.append([task, name, *(f"{each:.0f}" for each in figures), within])
    header = ["task", "rule", "true gain", "in the worlds", "mean error", "within the logs"]
    publish("simulator.md", "rules", header, rows)


def memory(seeds: Sequence[int]) -> None:
    rows = [
        [task, *map(number, np.mean(found, 0)[::-1])]
        for task, found in results(recalled, [*RECALLED], seeds).items()
    ]
    publish("simulator.md", "memory", ["task", "true gain", "in the worlds"], rows)


def states(seeds: Sequence[int]) -> None:
    found = results(stated, [task for task in ALL_TASKS if task != "Placebo"], seeds[:1])
    rows = [[task, *map(number, gains.values())] for task, (gains,) in found.items()]
    publish("simulator.md", "states", ["task", "LSTM", "stack", "simulator"], rows)


def main() -> None:
    given = arguments(__doc__, seeded=True)
    usual = {policies: POLICY_SEEDS, rules: SEEDS, memory: SEEDS, states: SEEDS}
    tables = {each.__name__: partial(each, given.seeds or seeds) for each, seeds in usual.items()}
    for name in given.only or tables:
        tables[name]()


if __name__ == "__main__":
    main()
