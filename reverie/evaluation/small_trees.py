"""Regression trees whose conditions a person would say.

A threshold is a round number, and a branch asks about a column only once. Where it splits one entry
again at once, that reads as a single question with ranges for answers.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from reverie.algos.tree import Condition
from reverie.memory.summaries import Entry

MOST_MOVED = 0.02
"""The share of a node's rows that rounding its threshold may move to the other side."""


@dataclass(eq=False)
class Node:
    path: tuple[Condition, ...]
    rows: np.ndarray
    value: np.ndarray
    error: float
    children: list["Node"] = field(default_factory=list)
    split_as: int = 0
    """How many leaves the tree had once this node was split."""

    def leaves(self) -> Iterator["Node"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()

    def cut_to(self, leaves: int) -> "Node":
        """The tree as it was with so many."""
        kept = self.children if self.split_as <= leaves else []
        return replace(self, children=[child.cut_to(leaves) for child in kept])


@dataclass(frozen=True, eq=False)
class Grower:
    states: np.ndarray  # [rows, entries]
    wanted: np.ndarray  # [rows, outputs]
    weight: np.ndarray
    entries: Sequence[Entry]
    smallest: float
    """The least share of the weight in a leaf."""

    def grow(self, leaves: int, least_gain: float = 0.0) -> Node:
        """The best split first. `least_gain` is a share of the root's error."""
        root = self._node((), np.arange(len(self.states)))
        splits = cache(self._split)

        def gain(node: Node) -> float:
            return node.error - sum(x.error for x in splits(node)) if splits(node) else 0.0

        for count in range(2, leaves + 1):
            if gain(best := max(root.leaves(), key=gain)) <= root.error * (least_gain + 1e-9):
                break
            best.children, best.split_as = splits(best), count
        return root

    def _node(self, path: tuple[Condition, ...], rows: np.ndarray) -> Node:
        wanted, weight = self.wanted[rows], self.weight[rows]
        value = np.average(wanted, 0, weight + 1e-300)
        return Node(path, rows, value, float(weight @ np.square(wanted - value).sum(1)))

    def _split(self, node: Node) -> list[Node]:
        from sklearn.tree import DecisionTreeRegressor

        asked, last = {self.entries[x.entry].source for x in node.path}, node.path[-1:]
        free = [i for i, entry in enumerate(self.entries) if entry.source not in asked]
        free += [x.entry for x in last if self.entries[x.entry].kind != "flag"]
        weight = self.weight[node.rows]
        share = self.smallest * self.weight.sum() / (weight.sum() + 1e-300)
        if not free or share > 0.5:
            return []
        stump = DecisionTreeRegressor(max_depth=1, min_weight_fraction_leaf=share, random_state=0)
        found = stump.fit(
            self.states[node.rows[:, None], free], self.wanted[node.rows], weight
        ).tree_
        if found.node_count == 1:
            return []
        entry = free[found.feature[0]]
        values = self.states[node.rows, entry]
        threshold = _rounded(self.entries[entry], float(found.threshold[0]), values)
        return [
            self._node((*node.path, Condition(entry=entry, threshold=threshold, above=above)), rows)
            for above, rows in (
                (False, node.rows[values <= threshold]),
                (True, node.rows[values > threshold]),
            )
        ]


def in_words(
    path: Sequence[Condition], entries: Sequence[Entry], longest: float = np.inf
) -> list[dict[str, Any]]:
    """A question for each entry along a branch, with this branch's answer to it."""
    steps = []
    for place in dict.fromkeys(each.entry for each in path):
        # Of two bounds on one side of an entry, the later is the tighter.
        bounds = {each.above: each.threshold for each in path if each.entry == place}
        asks, answer = _asked(entries[place], bounds.get(True), bounds.get(False), longest)
        steps.append({"asks": asks, "answer": answer})
    return steps


def sentence(steps: Sequence[dict[str, Any]]) -> str:
    return " and ".join("{asks} is {answer}".format(**each) for each in steps) or "always"


def with_counts(entries: Sequence[Entry], states: np.ndarray) -> list[Entry]:
    """Numbers that are always whole are counts. A missing one stands at 0, and has no say."""

    def is_whole(entry: Entry, values: np.ndarray) -> bool:
        shown = entry.offset + entry.scale * values[values != 0].astype(float)
        return entry.scale < 100 and len(shown) > 0 and abs(shown - shown.round()).max() < 0.01

    return [
        entry._replace(kind="count")
        if entry.kind == "number" and is_whole(entry, values)
        else entry
        for entry, values in zip(entries, states.T, strict=True)
    ]


def _rounded(entry: Entry, threshold: float, values: np.ndarray) -> float:
    """To the fewest digits that part the rows much as it does."""
    if entry.kind == "flag":
        return threshold
    exact, above = entry.offset + entry.scale * threshold, values > threshold
    most = MOST_MOVED * len(values) if min(above.mean(), 1 - above.mean()) > 2 * MOST_MOVED else 0
    for digits in range(1, 13):
        bound = float(f"{exact:.{digits}g}")
        # Clear of the round number itself, which many rows may hold.
        bound = np.ceil(bound) - 0.5 if entry.kind == "count" else bound + 1e-5 * entry.scale
        rounded = (bound - entry.offset) / entry.scale
        if ((values > rounded) != above).sum() <= most:
            return float(rounded)
    return threshold


def _asked(entry: Entry, low: float | None, high: float | None, longest: float) -> tuple[str, str]:
    if entry.kind == "flag":
        subject, _, level = entry.name.rpartition(" is ")
        return subject, {"yes": "no", "no": "yes"}.get(
            level, f"not {level}"
        ) if low is None else level
    missing = entry.optional and (low is None or low < 0) and (high is None or high >= 0)
    if entry.since is not None and (low or 0) > longest:
        return entry.name, "none, as it never was"
    least, most = (None if x is None else entry.offset + entry.scale * x for x in (low, high))
    if entry.kind == "count":
        least = None if least is None else np.floor(least) + 1
        most = None if most is None else np.floor(most)
        said = "{0} or more" if most is None else "{1} or less" if least is None else "{0} to {1}"
        said = "{1}" if most == (least or 0) and entry.offset >= 0 else said
    else:
        said = "over {0}" if most is None else "at most {1}" if least is None else "{0} to {1}"
    return entry.name, said.format(
        *(_shown(x or 0, entry) for x in (least, most))
    ) + " (or missing)" * missing


def _shown(bound: float, entry: Entry) -> str:
    """To a hundredth of a deviation. More digits could name a row."""
    places = 0 if entry.kind == "count" else max(0, int(np.ceil(2 - np.log10(entry.scale))))
    return re.sub(r"\.0*$|(\.\d*?[1-9])0+$", r"\1", f"{round(bound, places) + 0.0:,.{places}f}")
