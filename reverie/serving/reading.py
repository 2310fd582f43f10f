"""New logs, read as the policy's own were, and held in its terms.

Nothing is inferred from them: a week's export may lack levels and actions that the policy knows.
"""

from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from reverie.dataset.arithmetic import operands
from reverie.dataset.columns import in_chunks
from reverie.dataset.durations import days_of
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions, DiscreteActions, Spec
from reverie.dataset.values import to_label
from reverie.logs.formats import read_batches
from reverie.logs.formats.files import Source
from reverie.logs.names import matching, role_of, squeezed
from reverie.logs.params import LogsParams
from reverie.logs.reading.actions import NOT_A_NAME
from reverie.logs.reading.assembly import gaps_of
from reverie.logs.reading.encoding import Encoding
from reverie.logs.reading.grouping import Groups, group_rows
from reverie.logs.reading.layout import Layout
from reverie.logs.reading.reader import read_table
from reverie.logs.reading.table import Table
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import parse
from reverie.serving.keys import read_keys
from reverie.simulator.statistics import distinct_rows
from reverie.timeline.snapshot import Timeline, Use

UNUSED = {"propensity": "", "next_legal": "", "next_observation": (), "weight": ""}


class Fresh(NamedTuple):
    episodes: Episodes
    """An open one's closing position is the row to decide on. A reward that is blank is NaN."""
    waiting: np.ndarray
    """Whether each is open: its last row has a blank action, and no flag ends it."""
    keys: dict[str, np.ndarray]
    """The columns that name each episode."""
    table: Table
    layout: Layout
    """Which of the table's rows stands at each position of `episodes`."""
    timeline: Timeline | None = None
    """If they come from a warehouse."""
    latest: np.ndarray | None = None
    """On a schedule, each episode's observation now, which may be well into its period."""

    @property
    def of_warehouse(self) -> bool:
        return self.timeline is not None

    @property
    def is_scheduled(self) -> bool:
        """Every episode then has rows, whether or not anything was done in it."""
        return self.timeline is not None and bool(self.timeline.params.every)

    def recent_uses(self) -> list[tuple[Use, int]]:
        """Of a warehouse, each with its action's place. One that the policy lacks is left out."""
        actions, places = self.episodes.spec.actions, {}
        assert self.timeline is not None and isinstance(actions, DiscreteActions)
        parts = list(self.timeline.params.columns.action or ())
        for logged in {use.action for use in self.timeline.uses}:
            with suppress(ReverieError):
                places[logged] = _action(actions, [*map(to_label, logged)], parts)
        return [(use, places[use.action]) for use in self.timeline.uses if use.action in places]

    def used_today(self, scarce: Collection[int]) -> list[tuple[Any, int]]:
        """Each use's episode, and its action's place. In flat logs, today is the day of the latest
        row to decide."""
        if self.timeline is not None:
            uses = [(use, place) for use, place in self.recent_uses() if place in scarce]
            if unsure := sum(use.today is None for use, _ in uses):
                raise ReverieError(
                    f"The tables end at {self.timeline.params.until}, on a day that has used "
                    f"{unsure:,} of its capacity. Give the time to decide at (--at), to say "
                    "whether this list is for that day or a later one."
                )
            return [("|".join(use.episode), place) for use, place in uses if use.today]
        episodes = self.episodes
        reading = self.table.params.model_dump(include={"time_unit", "timezone"})
        if episodes.time is None or (days := days_of(episodes.time, reading)) is None:
            return []
        steps, today = episodes.steps(), np.fmax.reduce(days[episodes.ends[self.waiting]])
        steps = steps[days[steps] == today]
        return [*zip(episodes.ids[episodes.episode_at(steps)], episodes.action[steps], strict=True)]

    @property
    def counts_steps(self) -> bool:
        """Whether a column numbers each episode's steps from its start. A `week` may not, nor a
        `step` that runs on through all the episodes."""
        if "step" not in squeezed(self.table.roles.get("step") or ""):
            return False
        step, lengths = self.table.columns["step"], self.episodes.lengths
        return len(lengths) == 1 or not lengths.any() or len(np.unique(step)) < len(step)


def read_fresh(
    sources: list[Source],
    settings: Mapping[str, Any],
    spec: Spec,
    one_step: bool,
    insisted: Collection[str] = (),
) -> Fresh:
    """A column that `settings` name may be absent, unless its role is `insisted` on."""
    if spec.image:
        raise ReverieError("This policy sees images, which cannot be read from logs.")
    params, absent = _params(sources, settings, spec, one_step, insisted)
    table = read_table(sources, params, None, undecided=True, blank=absent)
    acted, columns, every = table.actions.taken(), table.columns, np.arange(len(table))
    if one_step and "episode" not in columns:
        groups = Groups(every, np.ones_like(every), every + 1)
    else:
        groups = group_rows(table, acted, table.params.max_steps)
    stops = np.cumsum(groups.sizes)
    last, before = groups.rows[stops - 1], groups.rows[stops - 1 - (groups.sizes > 1)]
    closed = ~acted[last]
    flags = [
        columns[role] for role in columns.keys() & {"terminated", "truncated", "done", "closing"}
    ]
    ended = np.any(
        [np.zeros(len(last), bool), *(each[last] | each[before] & closed for each in flags)], 0
    )
    rows = np.insert(groups.rows, stops[~closed], last[~closed])
    layout = Layout(rows, groups.ids, groups.sizes - closed, closed, ended)
    if (idle := ~acted[layout.steps]).any():
        problem = "the action is blank, which only an episode's last row may be."
        raise table.fault(layout.steps[idle.argmax()], "action", problem)
    earning = rows[1:][layout.is_step[:-1]] if table.params.late_rewards else layout.steps
    unrewarded = not table.roles.get("reward") and settings.get("columns", {}).get("reward") != ""
    # A late reward comes in the next row, which the last step of an unclosed episode lacks.
    pending = table.params.late_rewards & (earning == layout.steps)
    legal, candidates = _options(table, layout, spec)
    clocked = "time" in columns or not table.params.time_unit
    episodes = Episodes(
        spec=spec,
        ids=layout.ids,
        lengths=layout.lengths,
        terminated=ended,
        final_known=closed,
        observation=_observations(table, rows, spec),
        action=layout.place(_actions(table, layout.steps, spec)),
        reward=layout.place(np.where(unrewarded | pending, np.nan, columns["reward"][earning])),
        legal=legal,
        gap=gaps_of(table, layout) if clocked else None,
        time=columns["time"][rows] if "time" in columns else None,
        candidates=candidates,
        reading={"time_unit": table.params.time_unit},
        policy_id=_first_policies(table, groups) if "policy_id" in columns else None,
    )
    keys = read_keys(sources, table, last, spec)
    if not table.roles.episode:  # Episodes are then numbered, and single decisions by their rows.
        keys = keys | {"episode": keys.get("episode", layout.ids)}
    return Fresh(episodes, closed & ~ended, keys, table, layout)


def _first_policies(table: Table, groups: Groups) -> np.ndarray:
    """The first that each episode's rows name, or ""."""
    codes = np.append(table.columns["policy_id"][groups.rows], -1)
    named = np.where(codes >= 0, np.arange(len(codes)), len(codes) - 1)
    first = np.minimum.reduceat(named, np.cumsum(groups.sizes) - groups.sizes)
    return np.array([*map(str, table.names["policy_id"].tolist()), ""], object)[codes[first]]


def _params(
    sources: list[Source],
    settings: Mapping[str, Any],
    spec: Spec,
    one_step: bool,
    insisted: Collection[str],
) -> tuple[LogsParams, tuple[str, ...]]:
    """Only the id and the features need be there. With the action's columns, if they are not."""
    given: LogsParams = parse(LogsParams, settings, "logs")
    with closing(read_batches(sources, given)) as batches:
        present = first.columns if (first := next(batches, None)) else {}

    def is_there(value: Any) -> bool:
        names = [value] if isinstance(value, str) else value or ()
        return all(matching([x, x.partition(".")[0]], present) for x in names if x)

    columns = {
        role: x
        for role, x in given.columns
        if role in ("action", "episode", *insisted) or is_there(x)
    }
    if (reward := given.columns.reward) and "reward" not in columns:
        columns["reward"] = reward if is_there(operands(reward)) else ""
    roots = (
        f.path[0] if isinstance(f.path[0], str) else f.name.partition("[")[0] for f in spec.features
    )
    kinds = {
        kind: [feature.name for feature in spec.features if feature.kind == kind]
        for kind in ("categorical", "numeric")
    }
    columns |= UNUSED | {"observation": [*dict.fromkeys(roots)]}
    columns["cluster"] = columns.get("cluster") or ""
    changes: dict[str, Any] = {
        "columns": columns,
        "outcomes": [],
        "ignore": [],
        "decimal": given.decimal or spec.decimal,
        **kinds,
    }
    action = given.columns.action or [x for x in present if role_of(x, given) == "action"]
    needed = given.stages or "action" in insisted or any(map(is_there, action))
    absent = () if needed else given.columns.action or ("action",)
    if absent or (one_step and columns.get("reward") == "" != reward):
        changes["empty_action"] = None  # Nothing has been earned yet, so nothing has been done.
    return parse(LogsParams, {**settings, **changes}, "logs"), absent


def _observations(table: Table, rows: np.ndarray, spec: Spec) -> np.ndarray:
    leaves = {leaf.name: leaf for leaf in table.features.leaves.values()}
    named = [next(iter(matching([feature.name], leaves)), None) for feature in spec.features]
    for name, feature in zip(named, spec.features, strict=True):
        if name is None and not feature.optional:
            raise ReverieError(f"{table.params.path} has no values of the feature {feature.name}.")
    known = [index for index, name in enumerate(named) if name]
    encode = Encoding([(leaves[str(named[index])], spec.features[index]) for index in known])

    def block(part: slice) -> np.ndarray:
        observation = np.full((len(rows[part]), len(named)), np.nan, np.float32)
        observation[:, known] = encode(table.now[rows[part]])
        return observation

    return in_chunks(block, len(rows))


def _actions(table: Table, steps: np.ndarray, spec: Spec) -> np.ndarray:
    logged, actions = table.actions, spec.actions
    numbers, codes = logged.numbers[steps], logged.codes[steps]
    continuous = isinstance(actions, ContinuousActions)
    if not len(steps):
        return np.zeros((0, actions.size), np.float32) if continuous else np.zeros(0, np.int64)
    if actions.kind == "parametric":
        return numbers[:, 0].astype(np.int64)
    if isinstance(actions, ContinuousActions) and not actions.has_choices:
        if numbers.shape[1] != actions.size or np.isnan(numbers).any():
            raise ReverieError(f"{table.params.path}: an action must be {actions.size} number(s).")
        return numbers.astype(np.float32)
    _, index = distinct_rows(np.where(codes == NOT_A_NAME, numbers, -1e15 - codes))
    found = []
    for first in np.unique(index, return_index=True)[1]:
        pairs = zip(codes[first], numbers[first].tolist(), strict=True)
        values = [logged.names[c] if c != NOT_A_NAME else to_label(x) for c, x in pairs]
        try:
            found.append(_action(actions, values, logged.parts))
        except ReverieError as error:
            raise table.fault(steps[first], "action", str(error)) from None
    return np.array(found, np.float32 if continuous else np.int64)[index]


def _action(
    actions: DiscreteActions | ContinuousActions, values: list[Any], parts: list[str]
) -> Any:
    if isinstance(actions, ContinuousActions):
        return actions.vector(dict(zip(parts, values, strict=True)))
    if actions.combinations:
        return actions.index(dict(zip(parts or actions.combinations[0], values, strict=True)))
    if len(values) == 1 or actions.grid:
        return actions.index(values if len(values) > 1 else values[0])
    return actions.index(int(np.argmax(values)))  # one-hot


def _options(
    table: Table, layout: Layout, spec: Spec
) -> tuple[np.ndarray | None, np.ndarray | None]:
    actions = spec.actions
    if actions.kind == "parametric":
        if table.candidates is None or table.candidates.features != actions.features:
            raise ReverieError(f"The policy needs candidates with {', '.join(actions.features)}.")
        counts = table.candidates.counts[layout.rows]
        legal = np.arange(counts.max()) < counts[:, None]
        return legal, table.candidates.padded(layout.rows, legal)
    if "legal" not in table.columns or actions.kind != "discrete":
        return None, None
    width = table.legal.mask_width(numbered=any(label in (0, 1) for label in actions.labels))
    if width not in (None, actions.size):
        raise table.fault(0, "legal", f"the mask has {width} values for {actions.size} actions.")
    labels = [x if (label := to_label(x)) is None else label for x in actions.labels]
    return table.legal.masks(labels, width is not None)[table.columns["legal"][layout.rows]], None
