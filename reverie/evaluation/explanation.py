"""What a policy does that the logs did not: where it differs, what it goes by, and who gains."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import fences
from reverie.dataset.spec import Feature
from reverie.evaluation.actions import spelled
from reverie.evaluation.distilling import phrase
from reverie.memory.summaries import Entry
from reverie.ope.evidence import Breakdown
from reverie.policy.actor import Actor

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
    from sklearn.tree import DecisionTreeRegressor

    columns = episodes.spec.features, breakdown.starts.T, episodes.observation[episodes.starts].T
    described = [each for column in zip(*columns, strict=True) for each in _entries(*column)]
    if not described:
        return []
    entries, values = zip(*described, strict=True)
    inputs, gains, weights = np.stack(values, 1), breakdown.predicted, breakdown.weights
    shift = gain - np.average(breakdown.scores, weights=weights)
    model = DecisionTreeRegressor(
        max_leaf_nodes=SEGMENTS,
        min_weight_fraction_leaf=SMALLEST_SEGMENT,
        min_impurity_decrease=gains.var() * max(0.002, 20 / len(gains)),
        random_state=0,
    )
    nodes = model.fit(inputs, gains, weights).tree_

    def walk(node: int, path: dict[tuple[int, bool], str]) -> Iterator[dict[str, Any]]:
        if nodes.children_left[node] < 0:
            own = model.apply(inputs) == node
            figures = np.add(breakdown.within(own).bounded, shift)
            if np.isfinite(figures).all():
                row = {
                    "who": " and ".join(path.values()),
                    "share": weights[own].sum() / weights.sum(),
                }
                yield row | dict(zip(("gain", "ci_low", "ci_high"), figures.tolist(), strict=True))
            return
        for above, side in ((False, nodes.children_left), (True, nodes.children_right)):
            entry = nodes.feature[node]
            said = phrase(entries[entry], nodes.threshold[node], above)
            yield from walk(side[node], path | {(entry, above): said})

    return sorted(walk(0, {}), key=lambda row: -row["gain"]) if nodes.node_count > 1 else []


def _entries(
    feature: Feature, values: np.ndarray, logged: np.ndarray
) -> Iterator[tuple[Entry, np.ndarray]]:
    """Numbers are clipped by the `logged` ones, so that no threshold lies beside an outlier."""
    if feature.kind != "numeric":
        for code, level in enumerate(feature.levels or ("no", "yes")):
            yield Entry(f"{feature.name} is {level}", feature.name, "flag"), values == code
    elif not np.isnan(values := values.clip(*fences(logged))).all():
        mean, scale = float(np.nanmean(values)), float(np.nanstd(values)) or 1.0
        name, offset = feature.name, mean + feature.offset
        entry = Entry(name, name, offset=offset, scale=scale, optional=feature.optional)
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
