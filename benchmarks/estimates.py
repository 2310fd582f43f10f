"""Estimates from the logs alone, against the truth, for policies of every quality."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import spearmanr

from benchmarks.runs import Run, arguments, publish, run
from reverie.agent import Agent
from reverie.algos.learner import Member
from reverie.algos.storage import load_learner
from reverie.dataset.parquet import read_episodes
from reverie.dataset.split import Part
from reverie.envs.simulator import EnvParams, Simulator
from reverie.envs.translation import Translation
from reverie.evaluation.estimator import Estimator, Findings
from reverie.evaluation.headline import Headline, headline
from reverie.evaluation.returns import play_episodes
from reverie.imitator.forest import Forest
from reverie.memory.storage import EMBEDDED_MEMORY, load_memory, load_world_model

GAMMA, TRUE_EPISODES, CLOSE = 0.99, 200, 0.15
EPSILONS = (0.1, 0.25, 0.5, 0.75, 1.0)
BRIEFLY = [{"train.updates_per_epoch": updates} for updates in (10, 40, 150, 500, 2500)]
TASKS: dict[str, tuple[str, dict[str, Any], list[dict[str, Any]]]] = {
    "BlindCartPole": ("default", {}, BRIEFLY),
    "StringGame": ("string-game", {}, BRIEFLY),
    "RepeatPreviousEasy": ("repeat-previous", {}, BRIEFLY),
    "Pendulum": (
        "pendulum",
        {"memory": "mdn_rnn", "algo.name": "td3_bc"},
        [
            {"algo.bc_weight": weight, "train.updates_per_epoch": updates}
            for weight in (0, 0.02, 0.04, 0.08, 0.4)
            for updates in (1000, 2500)
        ],
    ),
}


class Trial(NamedTuple):
    true: float
    headline: Headline
    findings: Findings


def learners(runs: list[Run]) -> Iterator[Any]:
    """Each trained learner and, for discrete actions, the last with more and more random ones."""
    for each in runs:
        yield (learner := load_learner(each.folder / "data/train"))
    for epsilon in () if learner.continuous else EPSILONS:
        settings = learner.settings.model_copy(update={"acting": "epsilon", "epsilon": epsilon})
        yield type(learner)(replace(learner.setup, members=[Member(0, settings)])).load(
            learner.state()
        )


def trials(task: str) -> tuple[list[Trial], float]:
    """With the distance between the values of a random policy and the best one."""
    preset, shared, variations = TASKS[task]
    brief = {"train.seeds": 1, "train.epochs": 1, "train.validation_episodes": 1}
    runs = [run(preset, shared | brief | each, until="train") for each in variations]
    data = runs[0].folder / "data"
    logs, imitator = read_episodes(data / "collect"), Forest.load(data / "imitator")
    memory, model = (
        load_memory(data / "embed" / EMBEDDED_MEMORY),
        load_world_model(data / "world_model"),
    )
    estimator = Estimator(logs, Part.TEST, memory, imitator, model, GAMMA, seed=0)
    view, found = Translation(Simulator(EnvParams(id=runs[0].params["env.id"])), logs.spec), []
    for learner in learners(runs):
        agent = Agent(memory, imitator, learner)
        true = play_episodes(agent, view, TRUE_EPISODES, 0, "truth").returns(GAMMA).mean()
        findings = estimator.examine(agent)
        found.append(Trial(true, headline(estimator, findings), findings))
    return found, max(trial.true for trial in found) - logs.returns(GAMMA).mean()


def main() -> None:
    arguments(__doc__)
    summary, detail = [], []
    for task in TASKS:
        found, distance = trials(task)
        errors = np.array([abs(t.headline.value - t.true) / distance for t in found])
        reliable = np.array([trial.headline.reliable for trial in found])
        correlation = spearmanr([t.true for t in found], [t.headline.value for t in found])[0]
        close = f"{(errors[reliable] <= CLOSE).sum()} of {reliable.sum()}"
        summary.append([task, str(len(found)), f"{correlation:.2f}", close, f"{errors.max():.0%}"])
        for index in np.argsort([trial.true for trial in found]):
            true, top, _ = found[index]
            if not top.reliable or errors[index] > CLOSE:
                verdict = (
                    top.doubts[0].split(" (")[0].split(":")[0]
                    if top.doubts
                    else "**marked reliable**"
                )
                detail.append(
                    [task, f"{true:.3g}", f"{top.value:.3g}", f"{errors[index]:.0%}", verdict]
                )
    header = ["task", "policies", "rank correlation", "reliable and within 15%", "largest error"]
    publish("estimates.md", "accuracy", header, summary)
    publish(
        "estimates.md",
        "failures",
        ["task", "true", "estimate", "error", "what Reverie said"],
        detail,
    )


if __name__ == "__main__":
    main()
