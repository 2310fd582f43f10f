"""How often a policy would take each action in the logged states, beside how often the logs did."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import bin_edges
from reverie.dataset.spec import ActionPart, Actions

BINS, MOST_DIMENSIONS = 8, 6


def action_shares(episodes: Episodes, decisions: np.ndarray) -> list[dict[str, Any]]:
    """`decisions` has a row for each position: probabilities, or the continuous action."""
    steps = episodes.steps()
    return [
        {"group": group, "action": label, "logged": logged, "policy": policy}
        for group, *columns in _groups(episodes, episodes.action[steps], decisions[steps])
        for label, logged, policy in zip(*columns, strict=True)
    ]


def spelled(actions: Actions, action: Any) -> str:
    """One action, held as a table holds it, in the user's words."""
    if actions.kind == "discrete" and actions.names:
        return actions.names[action]
    label = actions.label(action)
    named = label if isinstance(label, dict) else dict(enumerate(np.ravel(label).tolist()))
    return ", ".join(
        f"{name} " * isinstance(name, str) + (f"{x:.4g}" if isinstance(x, float) else str(x))
        for name, x in named.items()
    )


def _groups(
    episodes: Episodes, logged: np.ndarray, decided: np.ndarray
) -> Iterator[tuple[str, list[str], np.ndarray, np.ndarray]]:
    actions = episodes.spec.actions
    if actions.kind != "continuous":
        names: tuple[Any, ...] = ()
        if actions.kind == "discrete":
            names = actions.labels if actions.combinations else actions.names
        labels = [str(actions.label(index)) for index in range(decided.shape[1])]
        yield (
            "place among the candidates" if actions.kind == "parametric" else "action",
            list(names) if len(names) == len(labels) else labels,
            np.bincount(logged, minlength=len(labels)) / len(logged),
            decided.mean(0),
        )
        return
    episode = episodes.episode_at(episodes.steps())
    unnamed = [(ActionPart(name=f"action[{i}]"), slice(i, i + 1)) for i in range(actions.size)]
    for part, at in ([*actions.places()] or unnamed)[:MOST_DIMENSIONS]:
        if part.labels:
            yield part.name, [*map(str, part.labels)], logged[:, at].mean(0), decided[:, at].mean(0)
            continue
        edges = bin_edges(logged[:, at.start], BINS, episode)[1:-1]
        ours, theirs = (
            np.bincount(np.searchsorted(edges, each[:, at.start]), minlength=BINS)
            for each in (decided, logged)
        )
        between = (f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges))
        labels = [f"up to {edges[0]:.4g}", *between, f"over {edges[-1]:.4g}"]
        yield part.name, labels, theirs / len(logged), ours / len(logged)
