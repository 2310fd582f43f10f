"""The verdict against known gains: how often its interval holds, and how wide it is.

It needs what benchmarks/worlds.py does. Settings were chosen on seeds below 120.
"""

import math
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

import reverie
from benchmarks import three_lines
from benchmarks.runs import SCRATCH, arguments, number, publish
from benchmarks.suite_tasks import problems
from benchmarks.trials import (
    ALL_RULES,
    ALL_TASKS,
    PLACEBOS,
    POLICY_SEEDS,
    Trial,
    fitted,
    read,
    results,
    shipped,
    true_rule_gains,
)
from reverie import api
from reverie.envs.tasks.shop import write_logs
from reverie.simulator.params import SimulatorParams

FIVE_SEEDS, PLACEBO_SEEDS, SMALL_SEEDS = range(140, 145), range(120, 140), range(140, 200)
SMALL_POLICIES, SMALL_HELD_OUT = 4, 60
TICKETS = "call about tickets"

Case = dict[str, Any]


def case(verdict: reverie.Verdict, true: float) -> Case:
    figures = {"gain": verdict.gain, "low": verdict.low, "high": verdict.high, "true": true}
    if simulation := verdict.evidence.gains[0].simulation:
        figures["simulated"] = float(simulation.gains.mean())
    found = {"answer": verdict.answer, "doubts": verdict.doubts}
    return figures | found | {"unsupported": verdict.evidence.unsupported}


def policy_verdict(task: str, seed: int) -> Case:
    (logs, gamma), true = read(task, seed), Trial(shipped, task, seed).result()["gain"]
    return case(reverie.evaluate(fitted(task, seed), logs, gamma=gamma, seed=seed), true)


def rule_verdicts(task: str, seed: int) -> dict[str, Case]:
    return _judged_rules(task, seed, *read(task, seed))


def _judged_rules(task: str, seed: int, logs: reverie.Logs, gamma: float) -> dict[str, Case]:
    return {
        name: case(
            reverie.evaluate(rule, logs, gamma=gamma, seed=seed), true_rule_gains(task)[name]
        )
        for name, rule in ALL_RULES[task].items()
    }


def tenth_verdicts(task: str, seed: int) -> dict[str, Case]:
    logs, gamma = read(task, seed)
    tenth = reverie.Logs(logs.episodes.take(np.arange(0, len(logs), 10)), (), ())
    return _judged_rules(task, seed, tenth, gamma)


def default_verdicts(task: str, seed: int) -> dict[str, Case]:
    """As the default preset has them: smaller worlds, on a tenth of the episodes."""
    # Through its module, since another process gets copies of this script's own globals.
    with patch.dict(api.AUTO["world_model"], simulator=SimulatorParams().model_dump()):
        return tenth_verdicts(task, seed)


def larger_verdict(task: str, seed: int) -> Case:
    """Of the ticket rule, on five times the episodes."""
    kind = problems.TASKS[task]
    with patch.object(kind, "episodes", 5 * kind.episodes):
        logs, gamma = read(task, seed)
    verdict = reverie.evaluate(ALL_RULES[task][TICKETS], logs, gamma=gamma, seed=seed)
    return case(verdict, true_rule_gains(task)[TICKETS])


def site_verdict(_: str, seed: int) -> Case:
    with TemporaryDirectory() as folder:
        trap = import_module("traps").randomised_by_site(Path(folder), np.random.default_rng(seed))
        return case(reverie.evaluate(trap.rule, reverie.read_logs(trap.path, **trap.settings)), 0)


def shop_logs(episodes: int, seed: int) -> reverie.Logs:
    with TemporaryDirectory() as folder:
        write_logs(file := Path(folder, "shop.csv"), episodes, seed)
        return reverie.read_logs(file, max_steps=28, outcomes="waste")


def small_policy(_: str, seed: int) -> float:
    """Fits and saves it, and gives its true return."""
    policy = reverie.fit(shop_logs(three_lines.EPISODES, seed))
    policy.save(SCRATCH / f"policies/shop-{seed}")
    return three_lines.true_return(policy)


def small_verdict(task: str, seed: int) -> Case:
    """With the policy's true return in place of its true gain."""
    own = three_lines.SEEDS[seed % SMALL_POLICIES]
    earned = Trial(small_policy, task, own).result()
    policy = reverie.Policy.load(SCRATCH / f"policies/shop-{own}")
    return case(reverie.evaluate(policy, shop_logs(SMALL_HELD_OUT, seed), unseen=True), earned)


def summed_up(cases: Sequence[Case]) -> list[str]:
    given = [each for each in cases if not each["doubts"]]
    errors = [abs(each["gain"] - each["true"]) for each in given]
    widths = [(each["high"] - each["low"]) / 2 for each in given]
    wrong = sum(each["answer"] == ("no" if each["true"] > 0 else "yes") for each in cases)
    held = sum(each["low"] <= each["true"] <= each["high"] for each in given)
    means = (number(np.mean(each)) if given else "" for each in (errors, widths))
    return [str(len(cases) - len(given)), f"{held} of {len(given)}", *means, str(wrong)]


def policies(seeds: Sequence[int]) -> None:
    rows = [
        [task, *(f"{_interval(x)}: {x['answer']}" for x in found)]
        for task, found in results(policy_verdict, ALL_TASKS, seeds).items()
    ]
    publish("results.md", "policies", ["task", *(f"seed {seed}" for seed in seeds)], rows)


def coverage(seeds: Sequence[int]) -> None:
    ruled, *tenths = (
        results(each, [*ALL_RULES], seeds[:1])
        for each in (rule_verdicts, tenth_verdicts, default_verdicts)
    )
    cases = results(policy_verdict, ALL_TASKS, seeds)
    for task, found in ruled.items():
        cases[task] = cases.get(task, []) + [x for each in found for x in each.values()]
    rows = [[task, *summed_up(found)] for task, found in cases.items() if task in ruled]
    totals = {"these, with Supply, Insulin and Lander": [x for y in cases.values() for x in y]}
    for preset, found in zip(("auto", "default"), tenths, strict=True):
        verdicts = [x for (own,) in found.values() for x in own.values()]
        totals[f"rules on a tenth of the logs, `{preset}`"] = verdicts
    for label, found in totals.items():
        doubted, held, _, _, wrong = summed_up(found)
        rows.append([label, doubted, held, "", "", wrong])
    header = ["task", "doubted", "interval holds", "error", "half-width", "wrong answers"]
    publish("results.md", "coverage", header, rows)


def widths(seeds: Sequence[int]) -> None:
    def row(label: str, cases: list[Case]) -> list[str]:
        true, gain, low, high = (
            np.mean([x[k] for x in cases]) for k in ("true", "gain", "low", "high")
        )
        yes = sum(each["answer"] == "yes" for each in cases)
        return [label, *map(number, (true, gain, (high - low) / 2)), f"{yes} of {len(cases)}"]

    rules = results(rule_verdicts, ["Retention"], seeds)["Retention"]
    rows = [
        row("Retention, the ticket rule", [each[TICKETS] for each in rules]),
        row(
            "the same on 30,000 episodes",
            results(larger_verdict, ["Retention"], seeds[:1])["Retention"],
        ),
        row(
            "Retention, the shipped policy",
            results(policy_verdict, ["Retention"], seeds)["Retention"],
        ),
    ] + [
        row(f"{task}, `best`", [each["best"] for each in found])
        for task, found in results(rule_verdicts, ["Coffee", "Collections"], seeds[:3]).items()
    ]
    publish("results.md", "widths", ["", "true gain", "estimate", "half-width", '"yes"'], rows)


def placebos(seeds: Sequence[int]) -> None:
    found = results(site_verdict, ["randomised_by_site"], seeds)
    found |= results(policy_verdict, PLACEBOS, seeds)
    rows = [
        [task, f"{sum(x['answer'] == 'yes' for x in cases)} of {len(cases)}", summed_up(cases)[1]]
        for task, cases in found.items()
    ]
    publish("results.md", "placebos", ["logs", '"yes"', "interval holds 0"], rows)


def small(seeds: Sequence[int]) -> None:
    results(small_policy, ["shop"], three_lines.SEEDS[:SMALL_POLICIES])
    found, logged = results(small_verdict, ["shop"], seeds)["shop"], three_lines.logged_return()
    cases = [each | {"true": each["true"] - logged} for each in found]
    true, gain = (number(np.nanmean([each[key] for each in cases])) for key in ("true", "gain"))
    yes = sum(each["answer"] == "yes" for each in cases)
    row = [true, gain, *summed_up(cases)[:4], f"{yes} of {len(cases)}"]
    header = ["true gain", "estimate", "doubted", "interval holds", "error", "half-width", '"yes"']
    publish("results.md", "small", header, [row])


def _interval(found: Case) -> str:
    if math.isnan(found["gain"]):
        return "no figure"
    shown = "{} ({} to {})".format(*(number(found[key]) for key in ("gain", "low", "high")))
    return shown if found["low"] <= found["true"] <= found["high"] else rf"{shown}\*"


def main() -> None:
    given = arguments(__doc__, seeded=True)
    usual = {
        policies: POLICY_SEEDS,
        coverage: POLICY_SEEDS,
        widths: FIVE_SEEDS,
        placebos: PLACEBO_SEEDS,
        small: SMALL_SEEDS,
    }
    tables = {each.__name__: partial(each, given.seeds or seeds) for each, seeds in usual.items()}
    for name in given.only or tables:
        tables[name]()


if __name__ == "__main__":
    main()
