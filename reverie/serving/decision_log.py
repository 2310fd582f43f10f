"""Requests as rows of a log, each value in one form, so that no request can spoil its import."""

import json
import re
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path
from typing import Any

from reverie.dataset.rows import RowReader
from reverie.dataset.spec import ContinuousActions, DiscreteActions, Spec
from reverie.dataset.values import MISSING, name_key
from reverie.logs import served
from reverie.logs.names import USUAL, squeezed
from reverie.policy import Policy
from reverie.policy.arguments import WrongArgument, checking, options
from reverie.serving.journal import Journal, Row
from reverie.serving.messages import Arrival, Ending, Question, Token

COLUMNS = {
    "episode": "episode",
    "step": "step",
    "time": "timestamp",
    "reward": "late_reward",  # It comes with the next request, so it stands a row late.
    "terminated": "terminated",
    "truncated": "truncated",
    "propensity": "propensity",
    "action": "action",
}
"""By role. Where a feature has the name, the column gets a prefix."""
OPTIONAL = {"legal": ("legal", "legal_actions"), "candidates": ("candidates", "action_candidates")}
"""Not every log has these, so an import finds them by their usual names."""
ROLES = {name for names in USUAL.values() for name in names}
MOST_OUTCOMES = 100


class Conflict(WrongArgument):
    """The log holds another request for the same step."""

    def __init__(self, index: int, token: Token) -> None:
        self.index, self.argument = index, "memory" if token.step else "episode"
        remedy = "Send each memory once" if token.step else "Give each episode an id of its own"
        super().__init__(
            f"The log holds a different request for step {token.step} of this episode. "
            f"{remedy}, and change nothing in a request that you retry."
        )


class DecisionLog:
    def __init__(self, path: Path, policy: Policy) -> None:
        self._policy, self._reader = policy, RowReader(policy.spec)
        self._features = [feature.name for feature in policy.spec.features]
        self._parts = _parts(policy.spec)
        taken = {*map(name_key, self._features + self._parts)}
        self._names = {role: "served_" * (x in taken) + x for role, x in COLUMNS.items()}
        self._action = self._parts or [self._names["action"]]
        columns = self._names | {"observation": self._features, "action": self._action}
        own = [name for role, name in self._names.items() if role != "action"]
        first = dict.fromkeys([*self._features, *own, *self._action])
        self._names |= {role: usual[usual[0] in taken] for role, usual in OPTIONAL.items()}
        self._reserved = taken | {*self._names.values(), served.KEY}
        self._most_columns = len(self._reserved) + MOST_OUTCOMES
        settings = _kinds(policy.spec) | {"late_rewards": True, "columns": columns}
        key = self._names["episode"], self._names["step"]
        self._journal = Journal(path, served.heading(settings) | first, key)
        self.probe = self._journal.probe

    def asked(self, question: Question, token: Token) -> Row:
        """The part of a row that the caller gave."""
        with checking("taken"):
            if question.taken is not None:
                raise ValueError("the log already holds the policy's action for that step")
        with checking("observation"):
            seen = dict(zip(self._features, self._reader.tidied(question.observation), strict=True))
            json.dumps(seen, ensure_ascii=False).encode()  # which refuses half a character
        return seen | self._arrived(question, token) | self._options(question)

    def decided(
        self, tokens: list[Token], asked: list[Row], drawn: list[tuple[Any, float]]
    ) -> list[tuple[Any, float]]:
        """Each step's action and propensity: as drawn, or for a retry as they first were."""
        propensity, parts = self._names["propensity"], self._parts
        rows = [
            row | (action if parts else {self._action[0]: action}) | {propensity: chance}
            for row, (action, chance) in zip(asked, drawn, strict=True)
        ]
        return [
            ({name: row[name] for name in parts} or row[self._action[0]], row[propensity])
            for row in self._add(tokens, rows)
        ]

    def ended(self, ending: Ending, token: Token) -> None:
        with checking("memory"):
            if not token.step:
                raise ValueError("it came from a service that keeps no log")
        flags = {"terminated": ending.terminated, "truncated": not ending.terminated}
        self._add([token], [self._arrived(ending, token) | self._named(flags)])

    def _add(self, tokens: list[Token], rows: list[Row]) -> list[Row]:
        answered = {served.KEY, self._names["time"], self._names["propensity"], *self._action}

        def request(row: Row) -> Row:
            return {name: x for name, x in row.items() if x is not None and name not in answered}

        def check(index: int, standing: Row) -> None:
            if request(standing) != request(rows[index]):
                raise Conflict(index, tokens[index])

        with checking("outcomes"):
            if len(self._journal.columns.union(*rows)) > self._most_columns:
                raise ValueError(f"a log takes about {MOST_OUTCOMES} different names, and no more")
        return self._journal.add(rows, check)

    def _arrived(self, arrival: Arrival, token: Token) -> Row:
        with checking("memory" if token.step else "episode"):
            # An import takes " 7" and "7.0" for 7, and "null" for no id at all.
            unsafe = re.fullmatch(r" .*|.* |-?\d+[.,]0+|None", token.episode)
            if unsafe or token.episode.lower() in MISSING or not token.episode.isprintable():
                raise ValueError("the log could not tell this id from another, or from none")
        with checking("reward"):
            if token.step and arrival.reward is None:
                raise ValueError("the log needs what the last action earned")
        with checking("outcomes"):
            for name in arrival.outcomes:
                is_taken = name_key(name) in self._reserved or squeezed(name) in ROLES
                if is_taken or not (name.isprintable() and re.fullmatch(r"\S(.*\S)?", name)):
                    raise ValueError(f"the log cannot tell {name!r} from another column. Rename it")
        place = {
            "episode": token.episode,
            "step": token.step,
            "time": datetime.now(UTC).isoformat(),
        }
        flags = {"reward": arrival.reward, "terminated": False, "truncated": False}
        return arrival.outcomes | self._named(place | flags)

    def _options(self, question: Question) -> Row:
        actions, needed = self._policy.spec.actions, self._policy.needs_legal
        if question.candidates is not None:
            with checking("legal"):
                if question.legal not in (None, "all"):
                    raise ValueError("the log takes every candidate for legal. Send only those")
            return self._named({"candidates": question.candidates})
        if not isinstance(actions, DiscreteActions):
            return {}
        _, masks = options(actions, 1, [question.legal], None, needed)
        if masks is None and not needed:
            return {}
        mask = [True] * actions.size if masks is None else masks[0].tolist()
        are_flags = isinstance(actions.labels[0], bool)  # whose list would be read as a mask
        return self._named({"legal": mask if are_flags else [*compress(actions.labels, mask)]})

    def _named(self, by_role: Row) -> Row:
        return {self._names[role]: value for role, value in by_role.items()}


def _parts(spec: Spec) -> list[str]:
    """The columns of an action that is a dict."""
    actions = spec.actions
    if isinstance(actions, DiscreteActions) and actions.combinations:
        return [*actions.combinations[0]]
    if isinstance(actions, ContinuousActions) and actions.has_choices:
        return [part.name for part in actions.parts]
    return []


def _kinds(spec: Spec) -> dict[str, Any]:
    """What an import could guess wrongly, since both amounts and labels may be numbers."""
    coded = [f.name for f in spec.features if any(type(x) in (int, float) for x in f.levels)]
    is_plain = spec.actions.kind != "parametric" and not _parts(spec)
    return {"categorical": coded, "actions": spec.actions.kind if is_plain else None}
