"""What a report says, whichever way it is written out."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reverie.reporting.change import Bar, Change, compare, moved_outcomes
from reverie.reporting.pairing import centre
from reverie.reporting.results import OPTIONAL_STAGES, Results

MOST_ACTIONS = 10

Table = dict[str, list[str | None]]
"""Each row's name, and its cell for each run."""


@dataclass(frozen=True)
class Comparison:
    """The first run is the one that the others are judged against."""

    runs: list[Results]
    bar: Bar

    @cached_property
    def verdicts(self) -> list[tuple[Results, Change]]:
        return [(run, compare(self.runs[0], run, self.bar)) for run in self.runs[1:]]

    @property
    def moved(self) -> list[tuple[Results, str]]:
        """The outcomes that have moved beyond their noise."""
        return [(run, said) for run in self.runs[1:] for said in moved_outcomes(self.runs[0], run)]

    @property
    def changed_data(self) -> Table:
        if not all(run.metrics["collect"] for run in self.runs):
            return {}
        table = _side_by_side([dict(_data(run)) for run in self.runs])
        return {key: row for key, row in table.items() if len({*row}) > 1}

    @property
    def actions(self) -> Table:
        """The share of steps that each policy gives an action, for those that moved most."""
        table = _side_by_side([dict(_shares(run)) for run in self.runs])
        shares = {name: [each or 0 for each in row] for name, row in table.items()}
        moved = {name: max(row) - min(row) for name, row in shares.items()}
        most = sorted(shares, key=lambda name: -moved[name])[:MOST_ACTIONS]
        return {name: [f"{x:.0%}" for x in shares[name]] for name in most if moved[name] >= 0.01}

    @property
    def changed_params(self) -> Table:
        """A revision with no params.yaml has nothing to differ from."""
        table = _side_by_side([run.params for run in self.runs])
        known = [index for index, run in enumerate(self.runs) if run.params]
        return {
            key: [each if isinstance(each, str) else json.dumps(each, default=str) for each in row]
            for key, row in table.items()
            if any(row[index] != row[known[0]] for index in known)
        }

    @property
    def headlines(self) -> Table:
        return _side_by_side([dict(_headlines(run)) for run in self.runs])

    @property
    def answers(self) -> list[tuple[Results, str]]:
        """Each later run's verdict against its logs, as `evaluate` gave it."""
        return [(run, said) for run in self.runs[1:] if (said := _answer(run))]

    @property
    def warnings(self) -> list[tuple[Results, str]]:
        return [(run, warning) for run in self.runs[1:] for warning in _warnings(run)]


def _side_by_side(columns: list[dict[str, Any]]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for column in reversed(columns) for key in column)
    return {key: [column.get(key) for column in columns] for key in keys}


def _data(run: Results) -> Iterator[tuple[str, str]]:
    collected = run.metrics["collect"]
    yield "hash of the logs", (run.inputs.logs or "")[:8]
    yield from ((key, f"{collected[key]:,}") for key in ("episodes", "transitions"))
    yield "mean return", f"{collected['return']['mean']:.4g}"
    for row in run.table("collect/features"):
        yield f"feature {row['feature']}", row["kind"]


def _shares(run: Results) -> Iterator[tuple[str, float]]:
    for row in run.table("evaluate/actions"):
        yield f"{row['group']} {row['action']}".removeprefix("action "), float(row["policy"])


def _answer(run: Results) -> str | None:
    evaluated = run.metrics["evaluate"]
    if "gain" not in evaluated:
        return None
    measured = ", as the simulator measures it" * ("return" in evaluated)
    said = (
        f"Better than the logs? {evaluated['better_than_logs'].capitalize()}{measured}. From the "
        f"logs alone, the gain is {_span(evaluated['gain'])}{run.discount.words}."
    )
    if current := evaluated["gain"].get("over_current"):
        answer = current["answer"].capitalize()
        said += f" Better than the version in use? {answer}: {_span(current)}."
    if answer := evaluated.get("replace_baseline"):
        said += f" Replace the live policy? {answer.capitalize()}."
    if strength := evaluated["gain"].get("confounding"):
        said += (
            " To undo that, something unlogged would have to make both the policy's actions and a "
            f"high return {strength:.1f} times likelier."
        )
    return said


def _headlines(run: Results) -> Iterator[tuple[str, str]]:
    evaluated = run.metrics["evaluate"]
    if played := evaluated.get("return"):
        yield "return", _span(played)
        for key in ("worst_seed", "shipped", "logged"):
            yield f"return.{key}", f"{played[key]:.4g}"
    if gain := evaluated.get("gain"):
        yield "gain", _span(gain) + run.discount.words
    if estimate := evaluated.get("estimate"):
        yield "estimate", _span(estimate) + ", unreliable" * (not estimate["reliable"])
        yield "estimate.logged", f"{estimate['logged']:.4g}"
    for name, outcome in evaluated.get("outcomes", {}).items():
        yield f"outcomes.{name}", _span(outcome)
    if baseline := evaluated.get("baseline"):
        yield "baseline.gain", _span(baseline["gain"]) + run.discount.words
    if answer := evaluated.get("better_than_logs"):
        yield "better_than_logs", answer
    for stage in OPTIONAL_STAGES:
        if played := run.metrics[stage].get("return"):
            yield f"{stage}.return", _span(played)


def _warnings(run: Results) -> Iterator[str]:
    evaluated = run.metrics["evaluate"]
    for stage in ("collect", "evaluate"):
        yield from run.metrics[stage].get("warnings", {}).values()
    if reason := evaluated.get("estimate", {}).get("reason"):
        yield f"the estimate is not reliable: {reason}."


def _span(figures: Mapping[str, Any]) -> str:
    if not figures.keys() & {"mean", "value"}:
        return "unknown"
    if "ci_low" not in figures:
        return f"{centre(figures):.4g}"
    return f"{centre(figures):.4g} ({figures['ci_low']:.4g} to {figures['ci_high']:.4g})"
