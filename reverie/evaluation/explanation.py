"""What a policy does that the logs did not: where it differs, what it goes by, and who gains."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import fences
from reverie.dataset.spec import Feature
from reverie.evaluation.actions import spelled
from reverie.evaluation.small_trees import Grower, in_words, sentence, with_counts
from reverie.memory.summaries import Entry
from reverie.ope.evidence import Breakdown
from reverie.policy.actor import Actor
from reverie.policy.agent import Agent

Rows = list[dict[str, Any]]

MOST_SWITCHES, MOST_FEATURES, SEGMENTS, SMALLEST_SEGMENT = 8, 40, 4, 0.08
EXAMPLES, EXAMPLE_STEPS, EXAMPLE_FEATURES = 3, 10, 4
NOTICEABLE = 0.05
"""A change of an amount, as a share of its range."""


def switches(episodes: Episodes, decisions: np.ndarray) -> Rows:
    """The commonest changes from the logged action, as shares of all the steps."""
    steps, actions = episodes.steps(), episodes.spec.actions
    logged, ours = episodes.action[steps], decisions[steps]
    if actions.kind == "continuous":
        change = (actions.to_unit(ours) - actions.to_unit(logged)) / 2
        names = [p.name + f" {x}" * bool(p.labels) for p in actions.parts for x in p.labels or [""]]
        names = names or [f"action[{axis}]" for axis in range(actions.size)]
        found = [
            (float((sign * change[:, axis] > NOTICEABLE).mean()), name, way)
            for axis, name in enumerate(names)
            for sign, way in ((1, "more"), (-1, "less"))
        ]
    else:
        found = []
        for action in np.argsort(-np.bincount(logged))[: 2 * MOST_SWITCHES]:
            shares = (
                ours[logged == action].sum(0) * (np.arange(ours.shape[1]) != action) / len(steps)
            )
            likeliest = np.argsort(-shares)[:MOST_SWITCHES]
            found += [
                (shares[to], spelled(actions, action), spelled(actions, to)) for to in likeliest
            ]
    commonest = sorted(found, key=lambda each: -each[0])[:MOST_SWITCHES]
    return [{"logged": a, "policy": b, "share": share} for share, a, b in commonest if share > 1e-3]


def exploration(actor: Actor, episodes: Episodes, decisions: np.ndarray) -> dict[str, Any] | None:
    """The action that it would teach most to try more often, where the policy wants it.

    A gain's variance goes as the inverse of how often the logs took the policy's action. So a
    random try does most for the action that they took least, among those that the policy leans on.
    """
    steps, actions = episodes.steps(), episodes.spec.actions
    if actions.kind != "discrete":
        return None
    logged, wanted = episodes.action[steps], decisions[steps].argmax(1)
    counts = np.bincount(wanted, minlength=actions.size)
    tried = np.bincount(wanted, wanted == logged, actions.size) / counts.clip(1)
    leant_on = np.flatnonzero((counts * (1 - tried) >= NOTICEABLE / 2 * len(steps)) & (tried < 0.5))
    if not len(leant_on):
        return None
    action = leant_on[tried[leant_on].argmin()]
    found = {
        "action": spelled(actions, action),
        "share": counts[action] / len(steps),
        "tried": tried[action],
    }
    if isinstance(actor, Agent) and actor.advantages:
        with torch.no_grad():
            at = steps[(wanted == action) & (logged != action)]
            worth = actor.advantages.worth(actor.memory.embed(episodes)[at]).numpy()
        found["each"] = (worth[:, action] - worth[np.arange(len(at)), episodes.action[at]]).mean()
    return found


def importance(actor: Actor, episodes: Episodes, rng: np.random.Generator) -> dict[str, float]:
    """The share of decisions that change when a feature's history is another episode's.

    For amounts, the mean change as a share of their range. Of many features, only those that go
    most with the decisions are tried.
    """
    steps, actions, features = episodes.steps(), episodes.spec.actions, episodes.spec.features

    def decide(observation: np.ndarray) -> np.ndarray:
        decided = actor.decisions(replace(episodes, observation=observation))[steps]
        return actions.to_unit(decided) / actions.size if actions.kind == "continuous" else decided

    intact, tried = decide(episodes.observation), np.arange(len(features))
    if len(features) > MOST_FEATURES:
        seen = np.nan_to_num(episodes.observation[steps])
        together = ((seen - seen.mean(0)) / (seen.std(0) + 1e-12)).T @ intact
        tried = np.argsort(-np.square(together).sum(1))[:MOST_FEATURES]
    donated, changed = _donated(episodes, rng), {}
    for index in tried:
        observation = episodes.observation.copy()
        observation[:, index] = observation[donated, index]
        changed[features[index].name] = float(abs(decide(observation) - intact).sum(1).mean() / 2)
    return dict(sorted(changed.items(), key=lambda item: -item[1]))


def _donated(episodes: Episodes, rng: np.random.Generator) -> np.ndarray:
    """For each position, one in a stretch of another episode that is at least as long."""
    order = np.argsort(episodes.lengths, kind="stable")
    donor = order[
        rng.integers(np.searchsorted(episodes.lengths[order], episodes.lengths), len(order))
    ]
    shift = rng.integers(episodes.lengths[donor] - episodes.lengths + 1)
    return episodes.spread(episodes.starts[donor] + shift) + episodes.step_numbers()


def segments(episodes: Episodes, breakdown: Breakdown, gain: float) -> Rows:
    """The gain by how episodes start, with intervals, moved to add up to the verdict's."""
    columns = episodes.spec.features, breakdown.starts.T, episodes.observation[episodes.starts].T
    described = [each for column in zip(*columns, strict=True) for each in _entries(*column)]
    if not described:
        return []
    entries, values = zip(*described, strict=True)
    inputs, gains, weights = np.stack(values, 1), breakdown.predicted, breakdown.weights
    shift = gain - np.average(breakdown.scores, weights=weights)
    said = with_counts(entries, inputs := inputs.astype(np.float32))
    grower = Grower(inputs, gains[:, None], weights, said, SMALLEST_SEGMENT)
    root, rows = grower.grow(SEGMENTS, max(0.002, 20 / len(gains))), []
    for leaf in root.leaves() if root.children else ():
        figures = np.add(breakdown.within(leaf.rows).bounded, shift)
        if np.isfinite(figures).all():
            who, share = (
                sentence(in_words(leaf.path, said)),
                weights[leaf.rows].sum() / weights.sum(),
            )
            named = zip(("gain", "ci_low", "ci_high"), figures.tolist(), strict=True)
            rows.append({"who": who, "share": share, **dict(named)})
    return sorted(rows, key=lambda row: -row["gain"])


def _entries(
    feature: Feature, values: np.ndarray, logged: np.ndarray
) -> Iterator[tuple[Entry, np.ndarray]]:
    """Numbers are clipped by the `logged` ones, so that no threshold lies beside an outlier."""
    if feature.made and feature.made.how == "since":
        return  # Before the first event it is only the episode's age under another name.
    if feature.kind != "numeric":
        for code, level in enumerate(feature.levels or ("no", "yes")):
            yield Entry(f"{feature.spoken} is {level}", feature.name, "flag"), values == code
    elif not np.isnan(values := values.clip(*fences(logged))).all():
        mean, scale = float(np.nanmean(values)), float(np.nanstd(values)) or 1.0
        name, offset = feature.name, mean + feature.offset
        entry = Entry(feature.spoken, name, offset=offset, scale=scale, optional=feature.optional)
        yield entry, np.nan_to_num(values - mean) / scale


def examples(episodes: Episodes, decisions: np.ndarray, shown: list[str]) -> Rows:
    """The first steps of a poor, a middling and a good episode, with the policy's choices."""
    spec, returns = episodes.spec, episodes.returns()
    columns = {f.name: (f, index) for index, f in enumerate(spec.features)}
    ranks = (np.linspace(0.2, 0.8, EXAMPLES) * len(returns)).astype(int)
    chosen = decisions if spec.actions.kind == "continuous" else decisions.argmax(1)

    def step(at: int) -> dict[str, Any]:
        seen = {
            name: _value(feature, float(episodes.observation[at, index]))
            for name in shown[:EXAMPLE_FEATURES]
            for feature, index in [columns[name]]
        }
        logged, ours = (spelled(spec.actions, each[at]) for each in (episodes.action, chosen))
        return {"seen": seen, "logged": logged, "policy": ours, "reward": episodes.reward[at]}

    return [
        {
            "id": str(episodes.ids[index]),
            "length": episodes.lengths[index],
            "return": returns[index],
            "steps": [
                *map(
                    step,
                    episodes.starts[index] + np.arange(episodes.lengths[index])[:EXAMPLE_STEPS],
                )
            ],
        }
        for index in dict.fromkeys(np.argsort(returns, kind="stable")[ranks])
    ]


def _value(feature: Feature, value: float) -> str:
    if np.isnan(value) or feature.kind == "numeric":
        return (
            "" if np.isnan(value) else f"{value + feature.offset:.{12 if feature.offset else 4}g}"
        )
    return str([*(feature.levels or ("no", "yes")), "another"][int(value)])
